"""Generated small MDPs, and the exact value of any policy on them."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

KINDS = ("slips", "step costs", "lotteries", "several exits", "side rewards", "survival")


@dataclass
class MDP:
    """State 0 is the start. ``chances``, ``targets`` and ``rewards`` are (states, actions, outcomes)."""

    kind: str
    chances: np.ndarray
    targets: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    horizon: int
    features: np.ndarray | None  # what each state looks like; None shows its number

    def value(self, policy=None):
        """The expected return of a (states, actions) table of probabilities; by default, the best possible."""
        values = np.zeros(len(self.terminal))
        for _ in range(self.horizon):
            q = (self.chances * (self.rewards + values[self.targets])).sum(axis=2)
            values = (q.max(axis=1) if policy is None else (policy * q).sum(axis=1)) * ~self.terminal
        return values[0]

    def random_value(self):
        return self.value(np.full(self.chances.shape[:2], 1 / self.chances.shape[1]))

    def normalised_return(self, model):
        """0 for a random policy and 1 for the best, with the model acting deterministically."""
        observations = np.arange(len(self.terminal)) if self.features is None else self.features
        policy = np.eye(self.chances.shape[1])[model.predict(observations, deterministic=True)[0]]
        return (self.value(policy) - self.random_value()) / (self.value() - self.random_value())


class MDPEnv(gym.Env):
    def __init__(self, mdp):
        self.mdp, self.thresholds = mdp, mdp.chances.cumsum(axis=2)[..., :-1]
        self.action_space = gym.spaces.Discrete(mdp.chances.shape[1])
        self.observation_space = gym.spaces.Discrete(len(mdp.terminal))
        if mdp.features is not None:
            self.observation_space = gym.spaces.Box(0, mdp.features.max(), mdp.features.shape[1:])

    def observe(self):
        return self.state if self.mdp.features is None else self.mdp.features[self.state]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.time = 0
        return self.observe(), {}

    def step(self, action):
        outcome = self.state, action, self.thresholds[self.state, action].searchsorted(self.np_random.random())
        self.state, self.time = int(self.mdp.targets[outcome]), self.time + 1
        over = bool(self.mdp.terminal[self.state])
        return self.observe(), float(self.mdp.rewards[outcome]), over, self.time == self.mdp.horizon and not over, {}


def random_moves(rng):
    """A corridor, a grid with walls or a sparse directed graph: each action's next place, and any coordinates."""
    shape = rng.choice(["corridor", "grid", "graph"])
    if shape == "graph":
        size, actions = rng.integers(12, 40), rng.integers(2, 5)
        return (np.arange(size)[:, None] + rng.integers(-4, 4, (size, actions))).clip(0, size - 1), None
    sides = np.array([rng.integers(10, 26)] if shape == "corridor" else rng.integers(4, 9, 2))
    cells = rng.permutation(np.array(list(np.ndindex(*sides))))
    cells = cells[: len(cells) if shape == "corridor" else int(0.85 * len(cells))]
    numbers = {tuple(cell): number for number, cell in enumerate(cells)}
    steps = np.concatenate([np.eye(len(sides), dtype=int), -np.eye(len(sides), dtype=int)])
    return np.array(
        [[numbers.get(tuple(cell + step), numbers[tuple(cell)]) for step in steps] for cell in cells]
    ), cells


def draw(kind, rng):
    """An MDP that has the feature ``kind``, and each other one but survival with a chance of 0.3."""
    has = {name: name == kind or (name != "survival" and rng.random() < 0.3) for name in KINDS}
    moves, cells = random_moves(rng)
    places, actions = moves.shape
    slip = rng.uniform(0.05, 0.4) * (has["slips"] or has["survival"])

    # Arriving at a place pays the first prize with the chance ``odds``, and else the second.
    prizes, odds, terminal = np.zeros((places, 2)), np.ones(places), np.zeros(places, bool)
    spots = list(rng.permutation(np.arange(1, places)))
    if has["survival"]:
        holes = [spots.pop() for _ in range(max(2, places // 6))]
        terminal[holes] = True
        prizes[holes if rng.random() < 0.5 else ~terminal] = -1 if rng.random() < 0.5 else 0.02
    else:
        for _ in range(rng.integers(2, 5) if has["several exits"] or has["lotteries"] else 1):
            terminal[place := spots.pop()] = True
            prizes[place] = mean = rng.uniform(0.1, 1)
            if has["lotteries"] and rng.random() < 0.6:
                odds[place] = chance = rng.choice([0.05, 0.1, 0.3, 0.5])
                rare = rng.choice([-1, 1]) * rng.uniform(0.5, 1.5) / chance
                prizes[place] = (mean / chance, 0) if rare > 0 else (rare, 2 * mean)
        for _ in range(rng.integers(3) * (cells is not None and cells.shape[1] == 2)):
            terminal[place := spots.pop()] = True
            prizes[place] = rng.choice([0, -1])
    if has["step costs"]:
        prizes -= rng.choice([0.002, 0.01, 0.03]) * rng.choice([1, 1, 1, 3], (places, 1))

    # Outcomes are the action really taken, then the prize drawn.
    targets = np.broadcast_to(moves.repeat(2, axis=1)[:, None], (places, actions, 2 * actions))
    taken = ((1 - slip) * np.eye(actions) + slip / actions).repeat(2, axis=1)
    second = np.arange(2 * actions) % 2
    chances, rewards = taken * np.where(second, 1 - odds[targets], odds[targets]), prizes[targets, second]
    if has["side rewards"]:  # paid once, so a second copy of the places stands for having taken it
        tipped = targets == spots.pop()
        rewards = np.concatenate([rewards + rng.uniform(0.01, 0.2) * tipped, rewards])
        targets = np.concatenate([targets + places * tipped, targets + places])
        chances, terminal = np.tile(chances, (2, 1, 1)), np.tile(terminal, 2)
        cells = None if cells is None else np.c_[np.tile(cells, (2, 1)), np.arange(2).repeat(places)]
    features = cells.astype(np.float32) if cells is not None and rng.random() < 0.4 else None
    scale = rng.choice([1, 1, 10])
    return MDP(kind, chances, targets, scale * rewards, terminal, int(rng.choice([40, 60, 100])), features), scale


def generate(number):
    """The MDP of that number. Draws in which acting well hardly matters are passed over."""
    rng = np.random.default_rng(number)
    while True:
        mdp, scale = draw(KINDS[number % len(KINDS)], rng)
        if mdp.value() - mdp.random_value() > 0.2 * scale:
            return mdp
