"""Ways to spend an episode. Each yields actions, and finds the result of the last in its ``Episode``."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from sb3_subgoals.agent.episode import Episode
from sb3_subgoals.agent.frontier import Frontier
from sb3_subgoals.agent.model import WorldModel
from sb3_subgoals.agent.optimism import OptimisticValues
from sb3_subgoals.values.exploration import ExplorationValues
from sb3_subgoals.values.inverse import reliable_action
from sb3_subgoals.values.recency import RecencyWeights
from sb3_subgoals.values.subgoal import subgoal_value

Actions = Iterator[int]

HOLD = 0.85  # the chance of repeating an action that has not changed the state: a coarse key may hide its effect
EFFORT_PER_DETOUR = 200  # a plan that took this many states to find is worth one more return to it


def random_action(model: WorldModel, rng: np.random.Generator) -> int:
    return int(rng.integers(model.n_actions))


def explore(
    episode: Episode, frontier: Frontier, rng: np.random.Generator, horizon: int, patience: float = math.inf
) -> Actions:
    """Walk to untried actions and take them, until none is in reach before ``horizon``.

    :param patience: Give up when one step of a plan has failed this often in a row.
    """
    model, failures = frontier.model, Counter[int]()
    while True:
        if episode.state < 0:
            yield random_action(model, rng)
            continue
        plan = frontier.plan(episode.state, horizon - episode.steps)
        if plan is None:
            return
        detours, surprises, taken = plan.effort // EFFORT_PER_DETOUR, 0, set[int]()
        while (state := episode.state) >= 0:
            if state in taken or state not in plan.actions:
                surprises += 1
                if surprises > detours:
                    break
                taken.clear()
                if state not in plan.actions and not frontier.rejoin(state, plan, horizon - episode.steps):
                    break
            taken.add(state)
            yield plan.actions[state]
            if state == plan.last:
                break
            if episode.state in plan.actions and episode.state not in taken:
                failures.pop(state, None)
                continue
            failures[state] += 1
            if failures[state] >= patience:
                return


def seek_news(episode: Episode, optimism: OptimisticValues, rng: np.random.Generator) -> Actions:
    """Follow the optimistic values, and hold each action for a while if the state stays the same."""
    model, start = optimism.model, episode.trail[0][1]
    while True:
        state = episode.state
        action = optimism.best_action(state, start, rng.random()) if state >= 0 else random_action(model, rng)
        yield action
        coarse = not model.is_exact or model.n_states == 1
        while coarse and episode.state == state and rng.random() < HOLD:
            yield action


def exploit(episode: Episode, model: WorldModel, rng: np.random.Generator) -> Actions:
    """Follow the expected values."""
    while True:
        action = model.best_action(episode.state)
        yield action if action >= 0 else random_action(model, rng)


def tour(episode: Episode, model: WorldModel, rng: np.random.Generator) -> Actions:
    """Section 3.4: go from subgoal to subgoal, each drawn by its value and by how long ago it was the target."""
    hierarchy = model.hierarchy()
    subgoals = hierarchy.subgoals(1)
    recency = RecencyWeights(len(subgoals))
    while len(subgoals) and 0 <= episode.state < hierarchy.n_states:
        steps = hierarchy.distances_from(episode.state, level=1)[subgoals]
        choice = recency.choose(np.where((steps > 0) & (steps < np.inf), subgoal_value(steps), np.nan), rng)
        if choice < 0:
            return
        goal = int(subgoals[choice])
        for _ in range(2 * int(steps[choice]) + 10):
            if (action := hierarchy.first_action(episode.state, goal)) < 0:
                break
            yield action


def follow_heterogeneity(
    episode: Episode, model: WorldModel, values: ExplorationValues, rng: np.random.Generator
) -> Actions:
    """Section 4: move to the successor with the highest E, after trying each action here once."""
    while True:
        state = episode.state
        untried = np.arange(model.n_actions)
        if state >= 0:
            untried = untried[(model.tries[state] == 0) & ~model.masked[state]]
        successor = values.step(state, rng)
        if len(untried):
            yield int(rng.choice(untried))
        else:
            yield reliable_action(model.memory, state, successor) if successor >= 0 else random_action(model, rng)
