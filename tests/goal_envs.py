"""Small goal-conditioned envs."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

# The wall makes the straight line wrong for most goals on its other side.
HOOK = ("........", "........", "######..", "........", "........")


def goal_space(part, **others):
    return spaces.Dict({"observation": part, "achieved_goal": part, "desired_goal": part, **others})


class GoalGrid(gym.Env):
    """Moves up, down, left and right, or stays. "#" is a wall, and "x" ends the episode with nothing.

    With ``continuous``, an action is a move of up to half a cell on each axis. ``scale`` is the size of a cell.
    """

    def __init__(self, layout=HOOK, continuous=False, scale=1.0, continuing=False, start=None, goal=None, cost=0.0):
        self.cells = np.array([list(row) for row in layout])
        self.continuous, self.scale, self.continuing = continuous, scale, continuing
        self.start, self.fixed_goal, self.cost = start, goal, cost
        self.observation_space = goal_space(spaces.Box(-scale, scale * max(self.cells.shape), (2,), np.float32))
        self.action_space = spaces.Box(-1, 1, (2,)) if continuous else spaces.Discrete(5)
        self.max_steps = 2 * self.cells.size

    def observe(self):
        place, goal = np.float32(self.scale * self.place), np.float32(self.scale * self.goal)
        return {"observation": place, "achieved_goal": place.copy(), "desired_goal": goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        place, goal = self.np_random.choice(np.argwhere(self.cells == "."), 2, replace=False)
        self.place, self.goal, self.time = np.array(self.start or place, float), np.array(self.fixed_goal or goal), 0
        return self.observe(), {}

    def cell(self, place):
        row, column = np.rint(place).astype(int)
        return self.cells[row, column] if 0 <= row < len(self.cells) and 0 <= column < self.cells.shape[1] else "#"

    def step(self, action):
        move = 0.5 * action if self.continuous else np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)][action])
        for along in np.diag(move):
            self.place = self.place if self.cell(self.place + along) == "#" else self.place + along
        self.time += 1
        observation = self.observe()
        reward = float(self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {}))
        reached = reward > -self.cost
        over = (reached and not self.continuing) or self.cell(self.place) == "x"
        return observation, reward, bool(over), self.time >= self.max_steps, {"is_success": reached}

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < 0.6 * self.scale) - self.cost


def success_rate(model, env, episodes=40, normaliser=None):
    """Of the deterministic policy, on an env with no plugin."""
    successes = 0
    for number in range(episodes):
        observation, over = env.reset(seed=1000 + number)[0], False
        while not over:
            seen = normaliser.normalize_obs(observation) if normaliser else observation
            observation, _, terminated, truncated, info = env.step(model.predict(seen, deterministic=True)[0])
            over = terminated or truncated
        successes += info.get("is_success", info.get("success"))
    return successes / episodes
