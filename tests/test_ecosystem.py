"""rl_zoo3, networkx, merged runs and missing extras."""

import re
import sys
from pathlib import Path

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import NeighbourMemory, SubgoalAgent, VecSubgoalReward, find_subgoals, to_networkx
from tests.support import DOORS, FOUR_ROOMS, roaming, wander

YAML = Path(__file__).parent.parent / "examples" / "zoo_ppo.yml"


@pytest.mark.parametrize(
    ("env_id", "task_return"),
    [
        ("sb3_subgoals/FourRooms-v0", lambda length: float(length < 100)),
        ("MountainCar-v0", lambda length: -length),
        ("MiniGrid-DoorKey-8x8-v0", lambda length: (length < 640) * (1 - 0.9 * length / 640)),
    ],
)
def test_rl_zoo3_trains_and_evaluates_from_the_yaml_file(env_id, task_return, tmp_path, monkeypatch, capsys):
    from rl_zoo3.enjoy import enjoy
    from rl_zoo3.train import train

    def run(command, options):
        shared = f"zoo --algo ppo --env {env_id} --gym-packages sb3_subgoals --seed 1 {options}".split()
        monkeypatch.setattr(sys, "argv", [*shared, "-f", str(tmp_path), *["-conf", str(YAML)] * (command is train)])
        command()
        return capsys.readouterr().out

    assert "subgoals/" in run(train, "-n 2048 --eval-freq 2048 --eval-episodes 1")
    printed = re.findall(r"Episode Reward: (\S+)\nEpisode Length (\d+)", run(enjoy, "-n 700 --no-render --stochastic"))
    assert printed
    for reward, length in np.array(printed, float):
        assert reward == pytest.approx(task_return(length), abs=0.006)
    evaluated = np.load(next(tmp_path.rglob("evaluations.npz")))
    assert evaluated["results"].item() == pytest.approx(task_return(evaluated["ep_lengths"].item()))


@given(st.lists(st.lists(st.tuples(*[st.integers(-4, 4)] * 3), min_size=1), min_size=1, max_size=4), st.integers(1, 9))
def test_merged_memories_are_those_of_one_run(runs, cap):
    whole, merged, parts = NeighbourMemory(max_states=cap), NeighbourMemory(max_states=cap), []
    for run in runs:
        whole.add(*zip(*run, strict=True))
        parts.append(NeighbourMemory())
        parts[-1].add(*zip(*run, strict=True))
    merged.merge(*parts)
    assert np.array_equal(merged.states, whole.states) and np.array_equal(merged.edges, whole.edges)
    assert merged.dropped == whole.dropped


def test_saved_runs_merge_into_the_subgoals_of_one(tmp_path):
    whole = VecSubgoalReward(roaming(4))
    for seed in 0, 10, 20:
        wander(run := VecSubgoalReward(roaming(4)), 700, seed)
        wander(whole, 700, seed)
        run.save(tmp_path / f"{seed}.npz")
    merged, *others = (VecSubgoalReward.load(path, roaming(1)) for path in sorted(tmp_path.iterdir()))
    merged.merge(*others)
    assert np.array_equal(merged.memory.edges, whole.memory.edges)
    assert merged.subgoals.tolist() == find_subgoals(whole.memory).tolist() and set(merged.subgoals) == DOORS


@pytest.mark.parametrize(("options", "steps"), [({"encoder": "exact"}, 1), ({}, 600)])
def test_runs_with_different_keys_do_not_merge(options, steps):
    ours, theirs = (VecSubgoalReward(make_vec_env("Acrobot-v1", 4), **given) for given in ({}, options))
    ours.merge(VecSubgoalReward(make_vec_env("Acrobot-v1", 1)))
    wander(theirs, steps)
    with pytest.raises(ValueError, match="different keys"):
        ours.merge(theirs)
    assert len(ours.memory) == 0


def test_a_merged_memory_outlasts_the_encoders_trial_period():
    ours, theirs = (VecSubgoalReward(make_vec_env("Acrobot-v1", 4)) for _ in range(2))
    wander(theirs, 300)
    ours.merge(theirs)
    wander(ours, 600)
    assert ours.memory.edges["count"].sum() == 4 * 900


def test_graphs_export_to_networkx():
    agent = SubgoalAgent(gym.make(FOUR_ROOMS, goal_reward=0), seed=0).learn(3000)
    for source in agent, agent.memory:
        states, doors = to_networkx(source), to_networkx(source, level=1)
        assert len(states) == 173 and states.number_of_edges() == 4 * 172
        assert {key for key, subgoal in states.nodes(data="subgoal") if subgoal} == set(doors) == DOORS
        assert doors[4 * 16 + 8][8 * 16 + 4]["weight"] == nx.shortest_path_length(states, 4 * 16 + 8, 8 * 16 + 4) == 8
        assert doors.number_of_edges() == 8
    with pytest.raises(ValueError, match="no level 9"):
        to_networkx(agent, level=9)


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install networkx .*\[graphs\]"):
        to_networkx(NeighbourMemory())
