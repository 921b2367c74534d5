"""How the default search sets its own scales: by holding each action for a while and watching."""

import numpy as np

from sb3_subgoals.planning.models import LIVE, RUNNING, Simulator
from sb3_subgoals.planning.sweep import Scales

LONGEST_REPEAT = 16
MOST_ACTIONS = 12
_GROWTH = 1.3


def calibrate(simulator: Simulator, behaviour_size: int, rng: np.random.Generator) -> Scales:
    """Take the median reward as the usual one, and double the repeat for as long as that moves the agent further."""
    actions = rng.permutation(simulator.n_actions)[:MOST_ACTIONS].tolist()
    tracks = np.zeros((len(actions), LONGEST_REPEAT + 1, behaviour_size))
    rewards, lifetimes = [], []
    for action, track in zip(actions, tracks, strict=True):
        simulator.load(LIVE)
        simulator.describe(track[0])
        for tick in range(1, LONGEST_REPEAT + 1):
            reward, _, outcome = simulator.advance(action, 1, rng)
            simulator.describe(track[tick])
            rewards.append(reward)
            if outcome != RUNNING:
                track[tick:] = track[tick]
                lifetimes.append(tick)
                break
    if not np.isfinite(tracks).all():
        raise ValueError("A behaviour vector holds NaN or infinity. Give Planner a behaviour that is always finite.")

    # Whole numbers are grid squares or symbols, among which every single step matters. A constant tells nothing.
    exact = bool((tracks == np.rint(tracks)).all())
    longest = 1 if exact else min(lifetimes) // 4 if len(lifetimes) > len(actions) / 2 else LONGEST_REPEAT
    displacement = np.abs(tracks - tracks[:, :1]).sum(axis=(0, 2))
    repeat = 1
    while 2 * repeat <= longest and displacement[2 * repeat] >= _GROWTH * displacement[repeat]:
        repeat *= 2
    return Scales(repeat, float(np.quantile(rewards, 0.5, method="nearest")), exact)
