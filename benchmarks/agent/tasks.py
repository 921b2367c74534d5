"""The envs of the agent's benchmarks, and a wrapper that keeps their score."""

import time

import gymnasium as gym

from sb3_subgoals.encoders import AtariRam, MiniGridPose
from sb3_subgoals.envs.minigrid import FlatView

FOUR_ROOMS = "sb3_subgoals/FourRooms-v0"


class Tally(gym.Wrapper):
    """Counts steps from outside the agent. ``records`` maps each new best score to the step that reached it."""

    def __init__(self, env):
        super().__init__(env)
        self.steps, self.best, self.records, self.seconds = 0, 0.0, {}, 0.0

    def reset(self, **arguments):
        self.score, started = 0.0, time.process_time()
        result = self.env.reset(**arguments)
        self.seconds += time.process_time() - started
        return result

    def step(self, action):
        started = time.process_time()
        result = self.env.step(action)
        self.seconds += time.process_time() - started
        self.steps += 1
        self.score += result[1]
        if self.score > self.best:
            self.best, self.records[self.score] = self.score, self.steps
        return result

    def steps_to(self, score):
        return min((steps for reached, steps in self.records.items() if reached >= score), default=float("inf"))


def fixed_minigrid(env_id, layout, keys="ahead"):
    """One layout. ``keys`` is "ahead" or "pose" for ``MiniGridPose``, "view" for the 7x7 view, or "grid" for it all."""
    from minigrid.wrappers import FullyObsWrapper, ReseedWrapper

    class OneLayout(ReseedWrapper):
        def reset(self, *, seed=None, options=None):
            return super().reset(options=options)

    env = OneLayout(gym.make(env_id), seeds=[layout])
    env = FlatView(FullyObsWrapper(env) if keys == "grid" else env)
    return MiniGridPose(env, door_ahead=keys == "ahead") if keys in ("ahead", "pose") else env


def montezuma(keys="ram", sticky=False, obs_type="ram"):
    """Frame skip 4. RAM keys are the room, x / 8, y / 16, the inventory and the room's items."""
    import ale_py

    gym.register_envs(ale_py)
    obs_type = obs_type if keys == "ram" else "grayscale"
    env = gym.make("ALE/MontezumaRevenge-v5", obs_type=obs_type, repeat_action_probability=0.25 * sticky)
    return AtariRam(env, addresses=[3, 42, 43, 65, 66], divisors=[1, 8, 16, 1, 1]) if keys == "ram" else env


def play(agent, env, seed=None):
    """The return and length of one episode of ``predict``."""
    (observation, _), state, over, score, steps = env.reset(seed=seed), None, False, 0.0, 0
    while not over:
        action, state = agent.predict(observation, state, [steps == 0], deterministic=True)
        observation, reward, terminated, truncated, _ = env.step(int(action))
        score, steps, over = score + reward, steps + 1, terminated or truncated
    return score, steps
