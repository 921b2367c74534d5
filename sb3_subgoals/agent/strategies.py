"""Ways to spend an episode on the graph. Each yields actions, and finds the result of the last in its ``Episode``."""

import math
from collections import Counter

import numpy as np

from sb3_subgoals.agent.episode import Actions, Episode
from sb3_subgoals.agent.frontier import Frontier
from sb3_subgoals.agent.model import WorldModel
from sb3_subgoals.agent.optimism import OptimisticValues
from sb3_subgoals.values.exploration import ExplorationValues
from sb3_subgoals.values.inverse import reliable_action
from sb3_subgoals.values.recency import RecencyWeights
from sb3_subgoals.values.subgoal import subgoal_value

HOLD_CHANCE = 0.85  # of repeating an action that has not changed the state: a coarse key may hide its effect
EXPANSIONS_PER_REPAIR = 200  # a plan that took this many states to find is worth one more return to it


def random_action(model: WorldModel, rng: np.random.Generator) -> int:
    return int(rng.integers(model.n_actions))


def explore_frontier(
    episode: Episode, frontier: Frontier, rng: np.random.Generator, horizon: int, patience: float = math.inf
) -> Actions:
    """Walk to untried actions and take them, until none is in reach before ``horizon``.

    :param patience: Give up when one step of a plan has missed its next state this often in a row.
    """
    misses = Counter[int]()
    while True:
        if episode.state < 0:
            yield random_action(frontier.model, rng)
            continue
        plan = frontier.plan(episode.state, horizon - episode.steps)
        if plan is None:
            return
        repairs_left, passed = plan.expansions // EXPANSIONS_PER_REPAIR, set[int]()
        while (state := episode.state) >= 0:
            if state in passed or state not in plan.actions:  # thrown back, or off the plan
                if not repairs_left:
                    break
                repairs_left -= 1
                passed.clear()
                if state not in plan.actions and not frontier.rejoin(state, plan, horizon - episode.steps):
                    break
            passed.add(state)
            yield plan.actions[state]
            if state == plan.last:
                break
            went_on = episode.state in plan.actions and episode.state not in passed
            misses[state] = 0 if went_on else misses[state] + 1
            if misses[state] >= patience:
                return


def explore_optimistically(episode: Episode, optimism: OptimisticValues, rng: np.random.Generator) -> Actions:
    """Follow the optimistic values, and hold each action for a while if the state stays the same."""
    model, start = optimism.model, episode.start_state
    while True:
        state = episode.state
        action = optimism.best_action(state, start, rng.random()) if state >= 0 else random_action(model, rng)
        yield action
        keys_may_be_coarse = not model.is_deterministic or model.n_states == 1
        while keys_may_be_coarse and episode.state == state and rng.random() < HOLD_CHANCE:
            yield action


def exploit(episode: Episode, model: WorldModel, rng: np.random.Generator) -> Actions:
    """Follow the expected values."""
    while True:
        action = model.best_action(episode.state)
        yield action if action >= 0 else random_action(model, rng)


def tour_subgoals(episode: Episode, model: WorldModel, rng: np.random.Generator) -> Actions:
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
        for _ in range(2 * int(steps[choice]) + 10):  # ample, unless the env has changed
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
