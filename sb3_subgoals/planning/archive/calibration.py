"""How the default search sets its own scales: by holding each action for a while and watching."""

from itertools import chain
from statistics import median_low
from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.storage import LOW_DIMENSIONS
from sb3_subgoals.planning.simulators.behaviours import IMAGE_BLOCKS
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, Simulator

HELD_STEPS = 16  # for each action, and so the longest repeat
SHORT_REPEAT = 4  # the longest where precision matters
MAX_ACTIONS = 12  # a sample of them, so that calibrating takes under 200 model calls
LEAST_DECISIONS = 4  # within the time that most held actions take to end the episode
# A repeat of n is taken only if it moves n to this power times as far as one step does. Images differ little more
# once a sprite has cleared its old place, so less is asked of them.
GROWTH, IMAGE_GROWTH = 0.9, 0.5
NOISE_REACH = 6  # white noise strays at most this many times its median change
ONE_CELL = 1e30  # a cell size that holds a whole axis


class Scales(NamedTuple):
    """What the search has found out about the env for itself."""

    repeat: int  # env steps to an action
    baseline: float  # the usual reward of a step
    whole_numbers: bool  # behaviours are, and each is its own cell
    never_rests: bool  # behaviours keep changing, whichever action is held
    least_sizes: np.ndarray  # of a cell, on each axis


class Trials(NamedTuple):
    """Each of some actions, held from the live state."""

    tracks: np.ndarray  # (actions, HELD_STEPS + 1, axes) of behaviours; the last stays once an episode has ended
    rewards: list[list[float]]  # of each step taken
    ended: np.ndarray  # (actions,)


def calibrate(simulator: Simulator, behaviour_size: int, noisy: bool, rng: np.random.Generator) -> Scales:
    """Find the env's scales from its live state.

    :param noisy: Whether chance may affect what is observed
    """
    tracks, rewards, ended = trials = hold_actions(simulator, behaviour_size, rng)
    if not np.isfinite(tracks).all():
        raise ValueError("A behaviour vector holds NaN or infinity. Give Planner a behaviour that is always finite.")
    never_rests = all((track[SHORT_REPEAT:] != track[-1]).any() for track in tracks[~ended])
    running = np.arange(HELD_STEPS) < np.array([len(paid) for paid in rewards])[:, None]
    least_sizes = np.where(find_clocks(tracks, running), ONE_CELL, noisy * noise_ranges(tracks, running))
    tracks[..., least_sizes > 0] = 0  # clocks and noise are no motion
    whole_numbers = bool((tracks == np.rint(tracks)).all())
    return Scales(choose_repeat(trials), usual_reward(rewards), whole_numbers, never_rests, least_sizes)


def hold_actions(simulator: Simulator, behaviour_size: int, rng: np.random.Generator) -> Trials:
    actions = [0, *(1 + rng.permutation(simulator.n_actions - 1)[: MAX_ACTIONS - 1]).tolist()]  # 0 often does nothing
    tracks, ended = np.zeros((len(actions), HELD_STEPS + 1, behaviour_size)), np.zeros(len(actions), bool)
    rewards: list[list[float]] = [[] for _ in actions]
    for row, (action, track) in enumerate(zip(actions, tracks, strict=True)):
        simulator.load(LIVE)
        simulator.describe(track[0])
        for step in range(1, HELD_STEPS + 1):
            reward, _, outcome = simulator.advance(action, 1, rng)
            simulator.describe(track[step])
            rewards[row].append(reward)
            if outcome != RUNNING:
                track[step:], ended[row] = track[step], True
                break
    return Trials(tracks, rewards, ended)


def find_clocks(tracks: np.ndarray, running: np.ndarray) -> np.ndarray:
    """Which axes rise or fall with every step, and by the same for every action.

    :param running: (actions, steps): whether the episode still ran
    """
    changes = np.diff(tracks, axis=1)
    longest = changes[running.sum(axis=1).argmax()]
    alike = ((changes == longest) | ~running[..., None]).all(axis=(0, 1))
    clocks = alike & ((changes[running] > 0).all(axis=0) | (changes[running] < 0).all(axis=0))
    enough_seen = running.sum(axis=1).max() > 2 and len(tracks) > 1
    return clocks & (enough_seen and not clocks.all())


def noise_ranges(tracks: np.ndarray, running: np.ndarray) -> np.ndarray:
    """For each axis that jitters and goes nowhere, a cell size that holds its noise; 0 for the others."""
    reach = NOISE_REACH * np.median(np.abs(np.diff(tracks, axis=1)[running]), axis=0)
    continuous = (tracks != np.rint(tracks)).any(axis=(0, 1))
    return 2 * reach * (continuous & (np.abs(tracks - tracks[:, :1]).max(axis=(0, 1)) <= reach))


def usual_reward(rewards: list[list[float]]) -> float:
    """The median of the lasting action that pays best, so that the price of effort is no part of it."""
    lasting = [paid for paid in rewards if len(paid) > HELD_STEPS // 2] or [list(chain(*rewards))]
    return max(map(median_low, lasting))


def choose_repeat(trials: Trials) -> int:
    """The longest power of 2 for which held actions keep the agent moving, and that the task can afford."""
    tracks, rewards, ended = trials
    size = tracks.shape[2]
    whole, steered = (tracks == np.rint(tracks)).all(axis=(0, 1)), (tracks != tracks[0]).any(axis=(0, 1))
    if 0 < steered.sum() <= LOW_DIMENSIONS and whole[steered].all() and size < IMAGE_BLOCKS**2:
        return 1  # actions move the coordinates of grid squares, among which every single step matters
    if size > LOW_DIMENSIONS:
        longest, growth = SHORT_REPEAT, IMAGE_GROWTH
    else:
        longest, growth = 1 if whole.all() else HELD_STEPS, GROWTH
    if median_low(len(set(paid)) for paid in rewards) > HELD_STEPS // 2:
        longest = min(longest, SHORT_REPEAT)  # rewards that change at every step show the way, and ask for precision
    if ended.mean() > 0.5:
        longest = min(longest, min(map(len, rewards)) // LEAST_DECISIONS)
    moved = np.abs(tracks - tracks[:, :1]).sum(axis=(0, 2))
    repeats = (1 << power for power in range(1, longest.bit_length()))
    return max((repeat for repeat in repeats if moved[repeat] > moved[1] * repeat**growth), default=1)
