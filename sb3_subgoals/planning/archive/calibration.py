"""How the default search sets its own scales: by holding each action for a while and watching."""

from itertools import chain
from statistics import median_low

import numpy as np

from sb3_subgoals.planning.archive.beam import Scales
from sb3_subgoals.planning.archive.storage import LOW_DIMENSIONS
from sb3_subgoals.planning.simulators.behaviours import IMAGE_BLOCKS
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, Simulator

LONGEST_REPEAT = 16
MOST_ACTIONS = 12
ONE_CELL = 1e30
NOISE_REACH = 6  # white noise strays at most this many times its median change


def find_clocks(tracks: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Which axes rise or fall with every step, and by the same for every action.

    :param tracks: (actions, steps + 1, axes)
    :param moving: (actions, steps): whether the episode still ran
    """
    changes = np.diff(tracks, axis=1)
    longest = changes[moving.sum(axis=1).argmax()]
    alike = ((changes == longest) | ~moving[..., None]).all(axis=(0, 1))
    clocks = alike & ((changes[moving] > 0).all(axis=0) | (changes[moving] < 0).all(axis=0))
    return clocks & (moving.sum(axis=1).max() > 2) & (len(tracks) > 1) & (not clocks.all())


def noise_ranges(tracks: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """For each axis that jitters and goes nowhere, a cell size that holds its noise; 0 for the others."""
    reach = NOISE_REACH * np.median(np.abs(np.diff(tracks, axis=1)[moving]), axis=0)
    continuous = (tracks != np.rint(tracks)).any(axis=(0, 1))
    return 2 * reach * (continuous & (np.abs(tracks - tracks[:, :1]).max(axis=(0, 1)) <= reach))


def calibrate(simulator: Simulator, behaviour_size: int, noisy: bool, rng: np.random.Generator) -> Scales:
    """Hold actions for as long as they keep the agent moving.

    The usual reward is the median of the action that pays best, so that the price of effort is no part of it.

    :param noisy: Whether chance may affect what is observed
    """
    actions = [0, *(1 + rng.permutation(simulator.n_actions - 1)[: MOST_ACTIONS - 1]).tolist()]  # 0 often does nothing
    tracks = np.zeros((len(actions), LONGEST_REPEAT + 1, behaviour_size))
    rewards: list[list[float]] = [[] for _ in actions]
    lifetimes, restless = [], True
    for action, track, paid in zip(actions, tracks, rewards, strict=True):
        simulator.load(LIVE)
        simulator.describe(track[0])
        for tick in range(1, LONGEST_REPEAT + 1):
            reward, _, outcome = simulator.advance(action, 1, rng)
            simulator.describe(track[tick])
            paid.append(reward)
            if outcome != RUNNING:
                track[tick:] = track[tick]
                lifetimes.append(tick)
                break
        else:
            restless &= bool((track[LONGEST_REPEAT // 4 :] != track[-1]).any())
    if not np.isfinite(tracks).all():
        raise ValueError("A behaviour vector holds NaN or infinity. Give Planner a behaviour that is always finite.")

    moving = np.arange(LONGEST_REPEAT) < np.array([len(paid) for paid in rewards])[:, None]
    least_sizes = np.where(find_clocks(tracks, moving), ONE_CELL, noisy * noise_ranges(tracks, moving))
    tracks[..., least_sizes > 0] = 0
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
    if median_low(len(set(paid)) for paid in rewards) > LONGEST_REPEAT // 2:
        # Rewards that change at every step show the way, and ask for precision.
        longest = min(longest, LONGEST_REPEAT // 4)
    if len(lifetimes) > len(actions) / 2:
        longest = min(longest, min(lifetimes) // 4)
    moved = np.abs(tracks - tracks[:, :1]).sum(axis=(0, 2))
    repeat = max(
        (ticks for ticks in (2, 4, 8, 16) if ticks <= longest and moved[ticks] > moved[1] * ticks**growth), default=1
    )
    lasting = [paid for paid in rewards if len(paid) > LONGEST_REPEAT // 2] or [list(chain(*rewards))]
    return Scales(repeat, max(map(median_low, lasting)), exact, restless, least_sizes)
