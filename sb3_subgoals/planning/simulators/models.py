"""The forward-model protocol that users implement, and the simulator through which the searches drive it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from sb3_subgoals.planning.compiling import (
    allocating,
    bind,
    compile_for,
    compiled_methods,
    is_built_in,
    is_compiled,
    jitable,
)

RUNNING, TERMINATED, TRUNCATED = range(3)
# Slots: the env's state now and a step ago, the state expected next, and a search's start. The rest are free.
LIVE, PREVIOUS, EXPECTED, START, FIRST_FREE_SLOT = range(5)
N_SLOTS = 1 << 15


class ForwardModel(Protocol):
    """Dynamics on a state that is a float64 vector. An env offers them as ``forward_model()`` and ``model_state()``.

    The model itself never changes. See :func:`forward_model` for the optional methods.
    """

    def step(self, state: np.ndarray, action: int, rng: np.random.Generator) -> tuple[float, bool, bool]:
        """Advance ``state`` in place by an action counted from 0; return reward, terminated and truncated."""


@jitable
def euclidean(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(first)):
        difference = first[axis] - second[axis]
        total += difference * difference
    return math.sqrt(total)


def forward_model(cls: type | None = None, *, compiled: bool = True) -> Any:
    """Class decorator for a :class:`ForwardModel`. A compiled one must be a NamedTuple of numbers and arrays.

    It supplies the optional methods that the class lacks:

    - ``behaviour(state)``: a vector of fixed length that tells states apart. Default: the state.
    - ``distance(a, b)``: between two behaviour vectors. Default: Euclidean.
    - ``is_subgoal(state)``: S-MCTS's predicate. Default: the paper's grid.
    - ``heuristic(state)``: an estimate of the return still to come. Default: none.
    """

    def decorate[Class: type](cls: Class) -> Class:
        if compiled and not hasattr(cls, "_fields"):
            raise TypeError(f"A compiled model must be a NamedTuple, and {cls.__name__} is not. Use compiled=False.")
        optional = {
            "behaviour": lambda self, state: state,
            "distance": lambda self, first, second: euclidean(first, second),
            "is_subgoal": lambda self, state: False,
            "heuristic": lambda self, state: 0.0,
        }
        cls.own_methods = frozenset(name for name in optional if hasattr(cls, name))  # type: ignore[attr-defined]
        for name, default in optional.items():
            if not hasattr(cls, name):
                setattr(cls, name, default)
        cls.write_behaviour = _behaviour_writer(cls, compiled)  # type: ignore[attr-defined]
        return compiled_methods("step", "write_behaviour", *optional)(cls) if compiled else cls

    return decorate if cls is None else decorate(cls)


def _behaviour_writer(cls: Any, compiled: bool) -> Any:
    """The searches keep no reference counts, so a vector that a model has allocated must be copied out for them."""
    behaviour = (jitable if is_built_in(cls) else allocating)(cls.behaviour) if compiled else _ask_behaviour

    def write_behaviour(self: Any, state: np.ndarray, out: np.ndarray) -> None:
        values = behaviour(self, state)
        for axis in range(min(len(out), len(values))):
            out[axis] = values[axis]

    return write_behaviour


def _ask_behaviour(model: Any, state: np.ndarray) -> Any:
    return model.behaviour(state)


class Simulator(Protocol):
    """What a search sees: one working state, and numbered slots to keep others in."""

    @property
    def n_actions(self) -> int: ...
    def calls(self) -> int: ...
    def load(self, slot: int) -> None: ...
    def save(self, slot: int) -> None: ...
    def advance(self, action: int, repeat: int, rng: np.random.Generator) -> tuple[float, int, int]:
        """Hold an action for up to ``repeat`` steps; return their summed reward, their number and the outcome."""

    def describe(self, behaviour: np.ndarray) -> None:
        """Write the working state's behaviour vector."""

    def distance(self, first: np.ndarray, second: np.ndarray) -> float: ...
    def at_subgoal(self) -> bool: ...
    def rollout_action(self, rng: np.random.Generator) -> int: ...
    def leaf_value(self) -> float: ...
    def randomness(self, rng: np.random.Generator) -> Any:
        """A value that changes when a step with ``rng`` draws a random number. It is not for compiled code."""


@jitable
def random_index(count: int, rng: np.random.Generator) -> int:
    return int(rng.random() * count)


@compiled_methods(
    "calls", "load", "save", "advance", "describe", "distance", "at_subgoal", "rollout_action", "leaf_value"
)
class ModelSimulator(NamedTuple):
    """A :class:`Simulator` on a :class:`ForwardModel`."""

    model: Any
    n_actions: int
    state: np.ndarray
    slots: np.ndarray  # (slots, len(state) + 1); the last column is the steps left under a TimeLimit
    counters: np.ndarray  # model calls made; steps left

    def calls(self) -> int:
        return self.counters[0]

    def load(self, slot: int) -> None:
        for index in range(len(self.state)):
            self.state[index] = self.slots[slot, index]
        self.counters[1] = int(self.slots[slot, len(self.state)])

    def save(self, slot: int) -> None:
        for index in range(len(self.state)):
            self.slots[slot, index] = self.state[index]
        self.slots[slot, len(self.state)] = self.counters[1]

    def advance(self, action: int, repeat: int, rng: np.random.Generator) -> tuple[float, int, int]:
        total, steps, outcome = 0.0, 0, RUNNING
        repeat = min(repeat, self.counters[1])
        while steps < repeat:
            reward, terminated, truncated = self.model.step(self.state, action, rng)
            total += reward
            steps += 1
            if terminated or truncated:
                outcome = TERMINATED if terminated else TRUNCATED
                break
        if not math.isfinite(total):
            raise ValueError("Cannot plan on a model that gives a reward of NaN or infinity.")
        self.counters[0] += steps
        self.counters[1] -= steps
        if outcome == RUNNING and self.counters[1] == 0:
            outcome = TRUNCATED
        return total, steps, outcome

    def describe(self, behaviour: np.ndarray) -> None:
        self.model.write_behaviour(self.state, behaviour)

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        return self.model.distance(first, second)

    def at_subgoal(self) -> bool:
        return self.model.is_subgoal(self.state)

    def rollout_action(self, rng: np.random.Generator) -> int:
        return random_index(self.n_actions, rng)

    def leaf_value(self) -> float:
        return self.model.heuristic(self.state)

    def randomness(self, rng: np.random.Generator) -> Any:
        return rng.bit_generator.state


def runs_compiled(simulator: Simulator) -> bool:
    return isinstance(simulator, ModelSimulator) and is_compiled(type(simulator.model))


def runtime[Function: Callable[..., Any]](function: Function, simulator: Any) -> Function:
    """The compiled form of a search function if the simulator's model is compiled, else the function itself."""
    if runs_compiled(simulator):
        model: type = type(simulator.model)
        return cast(Function, bind(compile_for(function, model)))
    return function


@jitable
def play(simulator: Simulator, actions: np.ndarray, repeat: int, rng: np.random.Generator) -> tuple[float, int]:
    """Play each action ``repeat`` times from the working state; return the summed reward and the outcome."""
    total, outcome = 0.0, RUNNING
    for index in range(len(actions)):
        reward, _, outcome = simulator.advance(int(actions[index]), repeat, rng)
        total += reward
        if outcome != RUNNING:
            break
    return total, outcome
