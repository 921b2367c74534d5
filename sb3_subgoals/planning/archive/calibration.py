"""How the default search sets its own scales: by holding each action for a while and watching."""

import numpy as np

from sb3_subgoals.planning.archive.beam import Scales
from sb3_subgoals.planning.archive.storage import LOW_DIMENSIONS
from sb3_subgoals.planning.simulators.behaviours import IMAGE_BLOCKS
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, Simulator

LONGEST_REPEAT = 16
MOST_ACTIONS = 12


def calibrate(simulator: Simulator, behaviour_size: int, rng: np.random.Generator) -> Scales:
    """Take the median reward as the usual one, and hold actions for as long as they keep the agent moving."""
    actions = rng.permutation(simulator.n_actions)[:MOST_ACTIONS].tolist()
    tracks = np.zeros((len(actions), LONGEST_REPEAT + 1, behaviour_size))
    rewards, lifetimes, restless = [], [], True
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
        else:
            restless &= bool((track[LONGEST_REPEAT // 4 :] != track[-1]).any())
    if not np.isfinite(tracks).all():
        raise ValueError("A behaviour vector holds NaN or infinity. Give Planner a behaviour that is always finite.")

    whole, steered = (tracks == np.rint(tracks)).all(axis=(0, 1)), (tracks != tracks[0]).any(axis=(0, 1))
    exact = bool(whole.all())
    if 0 < steered.sum() <= LOW_DIMENSIONS and whole[steered].all() and behaviour_size < IMAGE_BLOCKS**2:
        # Actions move a few whole numbers: the coordinates of grid squares, among which every single step matters.
        longest, growth = 1, 0.0
    elif behaviour_size > LOW_DIMENSIONS:
        # Pictures differ little more once a sprite has cleared its old place, so less growth is asked of them.
        longest, growth = LONGEST_REPEAT // 4, 0.5
    else:
        longest, growth = 1 if exact else LONGEST_REPEAT, 0.9
    if len(lifetimes) > len(actions) / 2:
        longest = min(longest, min(lifetimes) // 4)
    moved = np.abs(tracks - tracks[:, :1]).sum(axis=(0, 2))
    repeat = max(
        (ticks for ticks in (2, 4, 8, 16) if ticks <= longest and moved[ticks] > moved[1] * ticks**growth), default=1
    )
    return Scales(repeat, float(np.quantile(rewards, 0.5, method="nearest")), exact, restless)
