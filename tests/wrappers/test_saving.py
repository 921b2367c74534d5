import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, SubgoalReward, VecSubgoalReward
from sb3_subgoals.envs.minigrid import make_minigrid
from sb3_subgoals.saving import SaveFileError
from tests.support import DOORS, roaming, wander


@pytest.fixture
def saved(tmp_path):
    env = VecSubgoalReward(roaming(), rebuild_freq=400)
    wander(env, 250)
    env.save(tmp_path / "saved.npz")
    return env, tmp_path / "saved.npz"


@pytest.mark.parametrize(
    ("make", "options", "steps"),
    [
        (roaming, {}, 700),
        (roaming, {"scheme": "paper", "max_states": 100}, 700),
        (lambda: make_vec_env("MountainCar-v0", 4), {}, 300),  # before the encoder corrects itself
        (lambda: make_vec_env("Pendulum-v1", 4), {"encoder": "projection"}, 700),
        (lambda: make_vec_env("CartPole-v1", 4), {"ignore": [0]}, 700),
    ],
)
def test_a_resumed_run_has_the_same_memory_subgoals_and_bonuses(tmp_path, make, options, steps):
    env = VecSubgoalReward(make(), rebuild_freq=500, exploration_bonus=0.01, subgoal_bonus=0.01, **options)
    wander(env, steps)
    env.save(tmp_path / "run")
    resumed = VecSubgoalReward.load(tmp_path / "run", make())
    for _ in range(2):
        assert np.array_equal(resumed.memory.states, env.memory.states)
        assert np.array_equal(resumed.memory.edges, env.memory.edges)
        assert np.array_equal(resumed.subgoals, env.subgoals) and resumed.memory.dropped == env.memory.dropped
        assert np.array_equal(wander(resumed, 400, seed=1)[0], wander(env, 400, seed=1)[0])


def test_either_wrapper_loads_the_file(saved):
    env, path = saved
    single = SubgoalReward.load(path, roaming(1).envs[0], evaluation=True)
    assert len(single.shaper.discovery.scores) == len(env.memory)
    assert np.array_equal(single.memory.keys, env.memory.keys) and single.shaper.options.evaluation


def test_a_file_of_format_1_opens_whole():
    """It holds 3,072 steps of guided PPO on MountainCar, with the stored routes' observations."""
    env = VecSubgoalReward.load(Path(__file__).parents[1] / "data/wrapper-v1.npz", make_vec_env("MountainCar-v0", 4))
    assert env.shaper.progress.steps == 3072 and len(env.memory) > 20
    callback = SubgoalCallback()
    PPO("MlpPolicy", env).learn(0, callback=callback)
    latest = callback.guide.to_groups()["exploring"]["observation"][-20:]
    # Today's encoder must give these observations the keys that the file's memory has for them.
    assert len(latest) == 20 and (env.memory.index(env.encoder.encode(latest)) >= 0).all()


def test_a_file_of_format_1_keeps_its_evidence_and_trains_on(tmp_path):
    """It holds 4,096 steps of guided PPO on slippery FrozenLake."""
    path = Path(__file__).parents[1] / "data/wrapper-v1-ice.npz"
    VecSubgoalReward.load(path, make_vec_env("FrozenLake-v1", 4)).save(tmp_path / "again")
    env, callback = VecSubgoalReward.load(tmp_path / "again", make_vec_env("FrozenLake-v1", 4)), SubgoalCallback()
    model = PPO("MlpPolicy", env, n_steps=128, learning_rate=0, n_epochs=1, seed=0).learn(0, callback)
    with np.load(path) as old:
        groups, totals = callback.guide.to_groups(), json.loads(old["header"].item())["rewards"]
        assert np.array_equal(env.memory.edges["count"], old["discovery/counts"])
        assert np.array_equal(groups["graph"]["outcomes"][:3, : old["guide/outcomes"].shape[1]], old["guide/outcomes"])
        assert np.array_equal(groups["guide"]["depths"], old["guide/depths"])
        for name in "observation", "action", "weight":
            assert len(old[f"rewarded/{name}"]) and np.array_equal(groups["rewarded"][name], old[f"rewarded/{name}"])
    assert (env.shaper.rewards.gains, env.shaper.progress.goals) == (totals["gains"], totals["successes"])
    model.learn(12_000, callback)
    assert evaluate_policy(model, make_vec_env("FrozenLake-v1", 20, seed=0), 200)[0] > 0.5


def test_a_file_of_format_2_opens_whole_and_trains_on():
    """It holds 2,560 steps of guided PPO on Acrobot, with a grid that had corrected itself."""
    path = Path(__file__).parents[1] / "data/wrapper-v2.npz"
    env, callback = VecSubgoalReward.load(path, make_vec_env("Acrobot-v1", 4)), SubgoalCallback()
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(0, callback)
    assert (len(env.memory), len(env.memory.edges), callback.guide.updates) == (72, 192, 40)
    with np.load(path) as old:
        assert np.array_equal(callback.guide.to_groups()["graph"]["outcomes"], old["graph/outcomes"])
    model.learn(2560, callback)
    assert env.encoder.key([1, 0, 1, 0, 0.1, -0.2]) == 8983867652103429159 and len(env.memory) > 72


def test_a_file_of_format_3_opens_whole_and_trains_on():
    """It holds 3,072 steps of guided PPO on DoorKey, with an ignored column and subgoal events."""
    path, task = Path(__file__).parents[1] / "data/wrapper-v3.npz", "MiniGrid-DoorKey-5x5-v0"
    env, callback = VecSubgoalReward.load(path, make_vec_env(lambda: make_minigrid(task), 4)), SubgoalCallback()
    model = PPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0).learn(0, callback)
    assert (len(env.memory), len(env.memory.edges), len(env.subgoals), callback.guide.updates) == (114, 577, 30, 35)
    with np.load(path) as old:
        for group in "events", "eventful", "rewarded":
            arrays = callback.guide.to_groups()[group]
            assert all(np.array_equal(array, old[f"{group}/{name}"]) for name, array in arrays.items())
    model.learn(1024, callback)
    assert env.encoder.key(make_minigrid(task).reset(seed=0)[0]) == -3435381645436779129
    assert callback.guide.updates > 35


def test_damage_is_an_error_or_harmless(saved):
    env, path = saved
    whole, rng, errors = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(150):
        data, place = bytearray(whole), rng.integers(len(whole))
        data[place] ^= 1 << rng.integers(8)
        path.write_bytes(data if trial % 3 else whole[:place])
        try:
            loaded = VecSubgoalReward.load(path, env.venv)
        except SaveFileError as error:
            errors += str(path) in str(error)
        else:
            assert np.array_equal(loaded.memory.edges, env.memory.edges)
    assert errors > 120


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_runs_no_pickled_code(tmp_path):
    trap = Trap(tmp_path / "ran")
    (tmp_path / "pickled").write_bytes(pickle.dumps(trap))
    np.savez(tmp_path / "inside.npz", header=np.array(trap, object))
    for name in "pickled", "inside.npz":
        with pytest.raises(SaveFileError, match="not an sb3_subgoals save file"):
            VecSubgoalReward.load(tmp_path / name, roaming())
    assert not trap.path.exists()


def test_a_file_that_does_not_fit_is_named(saved):
    _, path = saved
    with pytest.raises(SaveFileError, match=r"Discrete\(256.*this env has Box"):
        VecSubgoalReward.load(path, make_vec_env("CartPole-v1"))
    with pytest.raises(SaveFileError, match="max_states"):
        VecSubgoalReward.load(path, roaming(), max_states=5)
    with pytest.raises(SaveFileError, match="cannot be replaced"):
        VecSubgoalReward.load(path, roaming(), encoder=str)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"header": json.dumps(json.loads(arrays["header"].item()) | {"version": 99})})
    with pytest.raises(SaveFileError, match="version 99"):
        VecSubgoalReward.load(path, roaming())


def test_a_function_encoder_must_be_given_again(tmp_path):
    env = VecSubgoalReward(roaming(), encoder=int)
    wander(env, 2048)
    env.save(tmp_path / "run")
    with pytest.raises(SaveFileError, match="encoder="):
        VecSubgoalReward.load(tmp_path / "run", roaming())
    assert set(VecSubgoalReward.load(tmp_path / "run", roaming(), encoder=int).subgoals) == DOORS


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    env, path = saved
    before = path.read_bytes()

    def fill_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(OSError, match="No space"):
        env.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
