"""Scripted players, and recordings of them with some of their actions random."""

from collections import deque

import numpy as np

LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE = range(6)
HEADINGS = (1, 0), (0, 1), (-1, 0), (0, -1)


def swing(env):
    """MountainCarContinuous: push the way that the car is moving."""
    return np.float32([1 if env.state[1] > 0 else -1])


def first_move(env, thing):
    """Of the shortest way to face ``thing``, through doors. "there" if it is faced, and None if there is no way."""
    start = (*map(int, env.agent_pos), env.agent_dir)
    moves, queue = {start: "there"}, deque([start])
    while queue:
        x, y, heading = pose = queue.popleft()
        ahead = x + HEADINGS[heading][0], y + HEADINGS[heading][1]
        front = env.grid.get(*ahead)
        if front is thing:
            return moves[pose]
        onward = {LEFT: (x, y, (heading - 1) % 4), RIGHT: (x, y, (heading + 1) % 4)}
        if front is None or (front.type == "door" and not front.is_locked):
            onward[FORWARD if front is None or front.is_open else TOGGLE] = (*ahead, heading)
        for move, other in onward.items():
            if other not in moves:
                moves[other] = move if pose == start else moves[pose]
                queue.append(other)
    return None


def fetch_ball(env):
    """KeyCorridor: take the key, unlock the door, put the key down out of the way, and take the ball."""
    things = [thing for thing in env.grid.grid if thing]
    locked = next((thing for thing in things if thing.type == "door" and thing.is_locked), None)
    if env.carrying and not locked:
        move = first_move(env, env.obj)
        if env.grid.get(*env.front_pos) is None and move != FORWARD:
            return DROP
        return LEFT if move == "there" else move
    if env.carrying:
        target, action = locked, TOGGLE
    elif locked or first_move(env, env.obj) is None:
        target, action = next(thing for thing in things if thing.type == "key"), PICK_UP
    else:
        target, action = env.obj, PICK_UP
    move = first_move(env, target)
    return action if move == "there" else move


PLAYERS = {"keycorridor3": fetch_ball, "mountaincar": swing}


def record(env, player, count, random_share, seed):
    """Episodes with Minari's fields."""
    rng, episodes = np.random.default_rng(seed), []
    env.action_space.seed(seed)
    for number in range(count):
        observations, steps = [env.reset(seed=seed + number)[0]], []
        while not (steps and any(steps[-1][2:])):
            action = env.action_space.sample() if rng.random() < random_share else player(env.unwrapped)
            observation, *outcome, _ = env.step(action)
            observations.append(observation)
            steps.append((action, *outcome))
        fields = zip(("actions", "rewards", "terminations", "truncations"), zip(*steps, strict=True), strict=True)
        episodes.append({"observations": observations, **dict(fields)})
    return episodes
