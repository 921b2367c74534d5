"""Keeping a simulator in step with a live env, and finding out whether the simulator can be trusted."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
import xxhash
from gymnasium.wrappers import TimeLimit

from sb3_subgoals.encoders.actions import ActionList, mask_method
from sb3_subgoals.planning.compiling import is_built_in
from sb3_subgoals.planning.simulators.actions import VARIANTS
from sb3_subgoals.planning.simulators.attributes import active_layers
from sb3_subgoals.planning.simulators.copies import PLANNABLE
from sb3_subgoals.planning.simulators.env_simulator import EnvSimulator, Hooks
from sb3_subgoals.planning.simulators.fingerprints import env_fingerprint, fingerprint, size_of
from sb3_subgoals.planning.simulators.models import (
    EXPECTED,
    LIVE,
    N_SLOTS,
    PREVIOUS,
    RUNNING,
    START,
    ModelSimulator,
    play,
    runtime,
)
from sb3_subgoals.planning.simulators.stateful import LiveState

# The first checks are short, so as to fit a small budget. What they miss shows in a later plan or a real step.
CHECK_STEPS, CHECK_REPLAYS, FURTHER_CHECKS = 24, 6, 8
PLAN_REPLAYS = 40  # these catch, seven times in eight, an outcome that comes one time in twenty
SURPRISE_SAMPLES = 100  # of a single step, so they are cheap
MOST_MISSES = 3  # fewer may be resets that nobody announced
SLOT_BYTES = 1 << 28  # for all snapshots; an env with a large state gets fewer slots
_UNLIMITED = 1 << 50


class Synchroniser(ABC):
    """Holds the live env's state in its simulator's LIVE slot."""

    simulator: Any = None
    actions: Any  # by number
    behaviour_size: int
    slots = N_SLOTS  # how many states a search may keep
    variants = 1  # of each action

    def __init__(self) -> None:
        self.draws = False  # a step has drawn a random number
        self.stochastic = False  # and that has changed a state or a reward
        self.noisy = False  # or an observation alone, which spoils no plan
        self.model: Any = None
        self.state: Any = None  # a fingerprint of the live env
        self._expected: Any = None
        self._player: tuple[Any, Any] = None, None
        self._action = 0
        self._drew = False

    def update(self, live: gym.Env, observation: Any, calls: int, rng: np.random.Generator) -> bool:
        """Catch up with the live env, and say whether it is where the last action was expected to lead."""
        first = self.state is None
        self._borrow(live)
        self.state = self._live_fingerprint(live)
        if not first and self._is_expected(live, observation):
            self._move(EXPECTED, LIVE)
            return True
        if not first and self._drew and not self.stochastic:
            self.stochastic = self._last_step_varies(min(SURPRISE_SAMPLES, calls), rng)
        self._copy(live, observation)
        if first:
            self._check(live, rng)
        return False

    def expect(self, action: int, rng: np.random.Generator) -> None:
        """Simulate the step that the live env is about to take."""
        self.simulator.load(LIVE)
        self.simulator.save(PREVIOUS)
        before = self.simulator.randomness(rng)
        outcome = self.simulator.advance(action, 1, rng)[2]
        self.simulator.save(EXPECTED)
        self._action, self._drew = action, self.simulator.randomness(rng) != before
        self.draws |= self._drew
        self._expected = self._fingerprint() if outcome == RUNNING else None

    def release(self) -> None:  # noqa: B027
        """Leave the live env as ``update`` found it."""

    def _borrow(self, live: gym.Env) -> None:  # noqa: B027
        """Note what ``release`` must put back."""

    def explain_surprise(self, calls: int, rng: np.random.Generator) -> None:  # noqa: B027
        """The live env is not where it was expected, though no reset was announced."""

    def look_for_chance(self, calls: int, rng: np.random.Generator) -> None:
        """Try further random plans, since chance may attend only some actions."""
        for actions in rng.integers(self.simulator.n_actions, size=(FURTHER_CHECKS, CHECK_STEPS)):
            self.test_for_chance(actions, calls // FURTHER_CHECKS, rng)

    def test_for_chance(self, actions: np.ndarray, calls: int, rng: np.random.Generator) -> None:
        """Replay a plan within ``calls``, and call the env stochastic if the results differ."""
        actions, stop, first = actions[: max(calls, 0) // 4], self.simulator.calls() + calls, None
        for _ in range(PLAN_REPLAYS):
            if self.stochastic or not 0 < len(actions) <= stop - self.simulator.calls():
                return
            self.simulator.load(LIVE)
            before = self.simulator.randomness(rng)
            result = self._replay()(self.simulator, actions, 1, rng)
            if self.simulator.randomness(rng) == before:
                return
            self.draws, first = True, first or (result, self.identity())
            self.stochastic = (result, self.identity()) != first

    def _replay(self) -> Any:
        if self._player[0] is not self.simulator:
            self._player = self.simulator, runtime(play, self.simulator)
        return self._player[1]

    def _move(self, source: int, target: int) -> None:
        self.simulator.load(source)
        self.simulator.save(target)

    def _last_step_varies(self, samples: int, rng: np.random.Generator) -> bool:
        """Tell chance from a reset or an overruled action."""
        self.simulator.load(EXPECTED)
        expected = self.identity()
        for _ in range(samples):
            self.simulator.load(PREVIOUS)
            self.simulator.advance(self._action, 1, rng)
            if self.identity() != expected:
                return True
        return False

    def _check(self, live: gym.Env, rng: np.random.Generator) -> None:
        """Replay random actions: the same random numbers must give the same result, and others may not."""
        actions = rng.integers(self.simulator.n_actions, size=CHECK_STEPS).tolist()
        seed, *other_seeds = rng.integers(2**63, size=1 + CHECK_REPLAYS)
        straight, shown, self.draws = self._trace(actions, seed, through_snapshots=False)
        self.release()
        if self._live_fingerprint(live) != self.state:
            raise RuntimeError(
                f"Cannot plan on {live.unwrapped}: stepping a copy changed the live env, which now needs a reset. A "
                "function in it reaches the live env's state by a way that a copy cannot follow. Make it a method."
            )
        if self._trace(actions, seed, through_snapshots=True)[:2] != (straight, shown):
            raise RuntimeError(
                f"Cannot plan on {live.unwrapped}: a restored copy did not repeat its steps. The env keeps state where "
                "a copy misses it (a global, a closure, an inner env or an outside engine), or draws from a global "
                f"random generator instead of self.np_random. {PLANNABLE}"
            )
        for other_seed in other_seeds if self.draws else ():
            other, other_shown, _ = self._trace(actions, other_seed, through_snapshots=False)
            self.stochastic |= other != straight
            steps = zip(straight, other, shown, other_shown, strict=False)
            self.noisy |= any(ours == theirs and seen != also_seen for ours, theirs, seen, also_seen in steps)

    def _trace(self, actions: list[int], seed: int, through_snapshots: bool) -> tuple[list[Any], list[Any], bool]:
        """The rewards and states, the fingerprints with what is observed, and whether a number was drawn."""
        rng, trace, shown = np.random.default_rng(seed), [], []
        self.simulator.load(LIVE)
        before = self.simulator.randomness(rng)
        for action in actions:
            reward, _, outcome = self.simulator.advance(action, 1, rng)
            trace.append((reward, outcome, self.identity()))
            shown.append(self._fingerprint())
            if outcome != RUNNING:
                break
            if through_snapshots:
                self.simulator.save(START)
                self.simulator.load(LIVE)
                self.simulator.load(START)
        return trace, shown, self.simulator.randomness(rng) != before

    @abstractmethod
    def identity(self) -> tuple[Any, ...]:
        """The parts of the simulator's working state, in a fixed order. The observation is not among them."""

    @abstractmethod
    def _copy(self, live: gym.Env, observation: Any) -> None: ...
    @abstractmethod
    def _live_fingerprint(self, live: gym.Env) -> Any: ...
    @abstractmethod
    def _fingerprint(self) -> Any:
        """Of the simulator's working state."""

    @abstractmethod
    def _is_expected(self, live: gym.Env, observation: Any) -> bool: ...


class EnvSynchroniser(Synchroniser):
    """For any env, through a copy."""

    def __init__(self, live: gym.Env, hooks: Hooks):
        super().__init__()
        self.simulator = EnvSimulator(live, hooks)
        self.actions = self.simulator.actions
        self.variants = VARIANTS if isinstance(live.action_space, gym.spaces.Box) else 1
        self._live_state: LiveState | None = None

    def release(self) -> None:
        if self._live_state is not None:
            self._live_state.put_back()

    def _borrow(self, live: gym.Env) -> None:
        if self.state is not None:
            self.simulator.copy.check_aliases()
        self._live_state = None  # in case get_state raises
        self._live_state = LiveState(live)

    def identity(self) -> tuple[Any, ...]:
        parts = env_fingerprint(self.simulator.copy.env)
        return tuple([xxhash.xxh3_128_digest(part) if type(part) is bytes else part for part in parts])

    def _copy(self, live: gym.Env, observation: Any) -> None:
        if self._expected is not None:  # an emulator's copy takes the held action over from the last step
            self.simulator.load(EXPECTED)
        self.release()
        self.simulator.copy_from(live, observation)
        self.behaviour_size = self.simulator.behaviour_size
        self.model = self.simulator.model
        self.slots = min(N_SLOTS, SLOT_BYTES // size_of((0, *self.state, *fingerprint(observation))))

    def _live_fingerprint(self, live: gym.Env) -> Any:
        return env_fingerprint(live)

    def _fingerprint(self) -> Any:
        return env_fingerprint(self.simulator.copy.env), fingerprint(self.simulator.observation)

    def _is_expected(self, live: gym.Env, observation: Any) -> bool:
        if self._expected is None or self._expected[0] != self.state:
            return False
        base: Any = live.unwrapped
        return self.model is None or _same_model(self.model, base.forward_model())


class ModelSynchroniser(Synchroniser):
    """For an env that offers a forward model."""

    _misses = 0

    def explain_surprise(self, calls: int, rng: np.random.Generator) -> None:
        """Warn of a model that keeps missing. Only real steps can show that: such an env may not be safe to copy."""
        simulator = self.simulator
        if self._expected is None or self.stochastic or is_built_in(type(self.model)) or self._misses >= MOST_MISSES:
            return
        live = simulator.slots[LIVE, :-1]
        one_step = self._expected[1] == self.state[1]  # as far as a TimeLimit can tell
        if not one_step or simulator.n_actions > calls:
            return
        for action in range(simulator.n_actions):  # the caller may have taken another
            simulator.load(PREVIOUS)
            before = self.simulator.randomness(rng)
            simulator.advance(action, 1, rng)
            if self.simulator.randomness(rng) != before or np.allclose(simulator.state, live, equal_nan=True):
                return
        self._misses += 1
        if self._misses == MOST_MISSES:
            warnings.warn(
                f"The forward model {type(self.model).__name__} disagrees with its env. The env went from the state "
                f"{simulator.slots[PREVIOUS, :-1]} to {live}, where no action leads in the model. Make the model's "
                "step match the env's, and step the env once after each predict.",
                stacklevel=5,
            )

    def identity(self) -> tuple[Any, ...]:
        return *fingerprint(tuple(self.simulator.state.tolist())), self._fingerprint()[1]

    def _copy(self, live: gym.Env, observation: Any) -> None:
        base: Any = live.unwrapped
        model, state = base.forward_model(), np.array(base.model_state(), dtype=np.float64)
        if not hasattr(model, "own_methods"):
            raise TypeError(f"The class {type(model).__name__} needs the decorator @forward_model().")
        if state.ndim != 1:
            raise ValueError(f"model_state() must give a vector, not an array of shape {state.shape}.")
        if self.model is None:
            slots, counters = np.zeros((N_SLOTS, len(state) + 1)), np.zeros(2, dtype=np.int64)
            self.actions = ActionList(base.action_space)
            self.simulator = ModelSimulator(model, len(self.actions), state, slots, counters)
            self.behaviour_size = len(model.behaviour(state))
        elif len(state) != len(self.simulator.state):
            raise ValueError(f"model_state() changed its length from {len(self.simulator.state)} to {len(state)}.")
        elif not _same_model(self.model, model):
            self.simulator = self.simulator._replace(model=model)
        self.model = model
        self.simulator.slots[LIVE] = *state, _steps_left(live)

    def _move(self, source: int, target: int) -> None:
        self.simulator.slots[target] = self.simulator.slots[source]

    def _live_fingerprint(self, live: gym.Env) -> Any:
        base: Any = live.unwrapped
        return np.asarray(base.model_state(), dtype=np.float64).tobytes(), _steps_left(live)

    def _fingerprint(self) -> Any:
        steps_left = int(self.simulator.counters[1])
        return self.simulator.state.tobytes(), _UNLIMITED if steps_left > _UNLIMITED // 2 else steps_left

    def _is_expected(self, live: gym.Env, observation: Any) -> bool:
        base: Any = live.unwrapped
        return self._expected == self.state and _same_model(self.model, base.forward_model())


def _same_model(first: Any, second: Any) -> bool:
    return first is second or fingerprint(first) == fingerprint(second)


def _steps_left(live: gym.Env) -> int:
    limits = [layer for layer in active_layers(live) if isinstance(layer, TimeLimit)]
    return min((max(limit._max_episode_steps - (limit._elapsed_steps or 0), 1) for limit in limits), default=_UNLIMITED)


def make_synchroniser(live: gym.Env, hooks: Hooks) -> Synchroniser:
    """The env's forward model serves, unless a hook needs observations, or masks or a wrapper may change its steps."""
    *wrappers, base = active_layers(live)
    plain = all(type(wrapper) is TimeLimit or _only_observes(wrapper) for wrapper in wrappers) and not mask_method(live)
    # A subclass with a step of its own inherits a model that knows nothing of that step.
    owner: Any = next((kind for kind in type(base).__mro__ if "forward_model" in vars(kind)), type(base))
    modelled = hasattr(base, "forward_model") and type(base).step is owner.step
    return (
        ModelSynchroniser()
        if modelled and plain and not isinstance(live.action_space, gym.spaces.Box) and hooks == Hooks()
        else EnvSynchroniser(live, hooks)
    )


def _only_observes(wrapper: gym.Wrapper) -> bool:
    return type(wrapper).step is gym.ObservationWrapper.step
