from pathlib import Path

import numpy as np
import pytest

from benchmarks.agent.tasks import play
from sb3_subgoals import SubgoalAgent
from sb3_subgoals.agent import trajectories
from sb3_subgoals.saving import SaveFileError, read_file, write_file
from tests.agent.support import Coins, rooms

FIRST_RELEASE = Path(__file__).parent / "coins-0.1.zip"


def test_a_loaded_agent_knows_the_same_and_learns_on(tmp_path):
    agent = SubgoalAgent(rooms(slip=0.1), 0).learn(2500)
    agent.save(tmp_path / "agent")
    loaded = SubgoalAgent.load(tmp_path / "agent", rooms(slip=0.1))
    ours, theirs = agent.trainer.model, loaded.trainer.model
    assert all(np.array_equal(array, theirs.to_arrays()[name]) for name, array in ours.to_arrays().items())
    assert (agent.predict(agent.memory.keys)[0] == loaded.predict(agent.memory.keys)[0]).all()
    assert loaded.learn(500, reset_num_timesteps=False).num_timesteps == 3000


def test_an_agent_that_has_not_learned_can_be_saved(tmp_path):
    SubgoalAgent(rooms()).save(tmp_path / "agent")
    assert len(SubgoalAgent.load(tmp_path / "agent", rooms()).learn(10).memory) > 1


def test_a_file_from_the_first_release_still_plays():
    agent = SubgoalAgent.load(FIRST_RELEASE)
    assert play(agent, Coins(3))[0] == 2
    with pytest.raises(ValueError, match="no env"):
        agent.learn(1)


def test_an_encoder_function_must_be_given_again(tmp_path):
    SubgoalAgent(rooms(), 0, encoder=str).learn(50).save(tmp_path / "agent")
    with pytest.raises(SaveFileError, match="encoder"):
        SubgoalAgent.load(tmp_path / "agent")
    assert len(SubgoalAgent.load(tmp_path / "agent", encoder=str).memory) > 10


@pytest.mark.parametrize("name", ["actions", "entries", "goals"])
def test_indices_out_of_range_are_refused(tmp_path, name):
    header, groups = read_file(FIRST_RELEASE, "SubgoalAgent")
    groups["model"][name] += 1000
    write_file(tmp_path / "bad.zip", "SubgoalAgent", header, groups)
    with pytest.raises(SaveFileError, match="out of range"):
        SubgoalAgent.load(tmp_path / "bad.zip")


def test_the_archive_stays_within_its_cap(monkeypatch):
    monkeypatch.setattr(trajectories, "MAX_STORED_STEPS", 30)
    kept = SubgoalAgent(Coins(3), 0).learn(1000).trainer.archive
    assert sum(map(len, kept.trajectories.values())) <= 30 and set(kept.cells["trajectory"]) <= {0, *kept.trajectories}
