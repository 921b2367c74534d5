"""How a run is going, and so how much help it needs: successes, new states, and the trend of the return."""

import math
from dataclasses import dataclass

# Help shrinks to nothing as the share of recent episodes that fail falls between these two.
FAILING, MASTERED = 0.1, 0.02
# The weight of the latest episode in the recent failure rate and return, which so cover about 33.
EPISODE_RATE = 0.03
# The share of new states covers about this many steps.
NOVELTY_WINDOW = 2048
# A search that would double the known states in about this many steps is worth giving up known rewards for.
DOUBLING_STEPS = 8192
# So is the search for an ending that pays, for this many steps. After that the task may well have none.
GOAL_SEARCH_STEPS = 32_768
# Exploration fades after this many steps with no new state, and is over after twice as many.
SEARCH_PATIENCE = 10_000
# Help fades when progress has stalled for as long as it lasted, or for this many steps if that is longer.
HELP_PATIENCE = 100_000
# Episodes that show a policy enough of the way to a goal. Until then, exploring is the way to more of them.
ENOUGH_GOALS = 40
# What a policy gets within this many steps, it got without learning.
UNTRAINED_STEPS = 2048
EASY_ENDS = 3
# Once goals are being reached, bonuses shrink when fewer than this share of steps find a new state.
FEW_NEW_STATES = 0.002


def ramp(value: float, zero: float, one: float) -> float:
    """0 at ``zero``, 1 at ``one``, straight between them and flat beyond."""
    return min(max((value - zero) / (one - zero), 0.0), 1.0)


@dataclass
class Progress:
    """An episode's *gain* is the sum of its positive rewards. It *reaches a goal* if the env ends it on a good step."""

    steps: int = 0
    episodes: int = 0
    losses: int = 0  # episodes whose return was below 0
    success_is_given: bool = False  # by the env or the user, and not inferred from the rewards
    goals: int = 0  # episodes that reached one; where success is given, that succeeded
    early_gains: int = 0
    early_ends: int = 0
    failure_rate: float = 1.0
    best_gain: float = 0.0
    recent_gain: float = 0.0
    recent_return: float = 0.0
    best_return: float = 0.0
    improved_at: int = 0
    states_when_improved: int = 0
    states: int = 0
    new_state_share: float = 0.0
    counted_at: int = 0
    discovered_at: int = 0

    def finish_episode(self, task_return: float, gain: float, reached_goal: bool, success: bool | None) -> None:
        """:param success: The verdict of the env or the user, if there is one."""
        self.early_ends += reached_goal and not gain and self.steps <= UNTRAINED_STEPS
        if success is not None and not self.success_is_given:
            self.success_is_given, self.goals, self.failure_rate = True, 0, 1.0
        if self.success_is_given:
            reached_goal = success = bool(success)
        else:
            if gain > 2 * self.best_gain:  # what seemed to be the goal was a side reward
                self.goals, self.failure_rate = 0, 1.0
            # An easy way to end the running cost may be the goal or a trap, so it shows no mastery.
            may_be_trap = not gain and self.early_ends >= EASY_ENDS
            success = reached_goal and 2 * gain >= self.best_gain and not may_be_trap
        self.best_gain = max(self.best_gain, gain)
        self.goals += reached_goal
        self.early_gains += gain > 0 and self.steps <= UNTRAINED_STEPS
        self.failure_rate += EPISODE_RATE * ((not success) - self.failure_rate)

        self.episodes += 1
        self.losses += task_return < 0
        self.recent_return += max(EPISODE_RATE, 1 / self.episodes) * (task_return - self.recent_return)
        self.recent_gain += max(EPISODE_RATE, 1 / self.episodes) * (gain - self.recent_gain)
        # The first episodes to end are the lucky ones, so they set no record.
        if self.episodes * EPISODE_RATE < 3 or self.recent_return > self.best_return + 0.01 * abs(self.best_return):
            self.best_return, self.improved_at = self.recent_return, self.steps

    def count_states(self, states: int) -> None:
        """Note the size of the memory now. A smaller one is a new memory."""
        new, elapsed = states - self.states * (states >= self.states), self.steps - self.counted_at
        self.new_state_share -= math.expm1(-elapsed / NOVELTY_WINDOW) * (new / elapsed - self.new_state_share)
        self.states, self.counted_at = states, self.steps
        if new:
            self.discovered_at = self.steps
        if not self.goals and states > 1.25 * self.states_when_improved:  # before any goal, this is progress
            self.improved_at, self.states_when_improved = self.steps, states

    @property
    def finding(self) -> float:
        """From 1 while new states turn up, to 0 when none has for long."""
        return ramp(self.steps - self.discovered_at, 2 * SEARCH_PATIENCE, SEARCH_PATIENCE)

    @property
    def curiosity(self) -> float:
        """From 0 to 1, how likely it is that a better reward than the known ones is still to be found."""
        if self.success_is_given:
            return self.finding * ramp(self.goals, 1, 0)
        growth = DOUBLING_STEPS * self.new_state_share / self.states if self.states else 1.0
        no_goal_yet = 0.0 if self.goals else self.finding * GOAL_SEARCH_STEPS / max(self.steps, 1)
        return min(max(growth, no_goal_yet), self.finding)

    @property
    def ease(self) -> float:
        """From 0 to 1, how readily an untrained policy gained. Such a reward says little about the best one."""
        return ramp(self.early_gains, 1, 8)

    @property
    def inexperience(self) -> float:
        """From 1 with no goal reached, to 0 with enough."""
        return ramp(self.goals, ENOUGH_GOALS, 0)

    @property
    def need(self) -> float:
        """From 0 to 1. A policy that always succeeds still needs help while a better reward may be near."""
        return max(ramp(self.failure_rate, MASTERED, FAILING), ramp(self.curiosity, 0.5, 1))

    @property
    def losing(self) -> float:
        """From 0 if few episodes have ended with a loss, to 1 if most have."""
        return ramp(self.losses / max(self.episodes, 1), 0.3, 0.6)

    @property
    def patience(self) -> float:
        """From 1 to 0 as progress stalls, so that the final policy answers to the task alone."""
        return ramp((self.steps - self.improved_at) / max(self.improved_at, HELP_PATIENCE), 2, 1)

    @property
    def exploration(self) -> float:
        """From 0 to 1, how much of the bonuses exploring still earns."""
        searching = ramp(self.inexperience, 0, 0.5) * self.finding
        return max(searching, ramp(self.new_state_share, 0.1 * FEW_NEW_STATES, FEW_NEW_STATES))
