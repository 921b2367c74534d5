"""The text of ``wrapper.report()``."""

from sb3_subgoals.shaping.progress import GOAL_SEARCH_STEPS
from sb3_subgoals.shaping.shaper import Shaper

SOURCES = {
    "values": "actions that are better in expected return, by the graph of all steps",
    "rewards": "each episode's shortest route to its rewards",
    "events": "each episode's shortest route from one subgoal event to the next",
    "frontier": "each episode's shortest route to the state that is hardest to reach",
    "circles": "to act at random where the policy goes round in circles",
    "goals": "the way to the next subgoal on the route to any goal",
}
LIMITS = {
    "none": "in full",
    "dense": "because the rewards are dense",
    "survival": "because most episodes end in a loss and nothing pays, which the learner can see for itself",
    "mastered": "because nearly every episode succeeds",
    "stalled": "because the return has stopped rising",
}


def describe_run(shaper: Shaper) -> str:
    lines = [*_states(shaper), _rewards(shaper), *_help(shaper)]
    lines += [f"Problem: {message}" for message in shaper.diagnostics.problems.values()]
    return "\n".join(lines)


def _states(shaper: Shaper) -> list[str]:
    progress = shaper.progress
    return [
        f"States: {len(shaper.discovery.memory):,} in {progress.steps:,} steps. {progress.new_state_share:.1%} of "
        f"recent steps found a new one. Subgoals: {len(shaper.discovery.subgoals)}. What makes a state:",
        *(f"  {line}" for line in shaper.encoder.describe()),
    ]


def _rewards(shaper: Shaper) -> str:
    rewards, progress, success = shaper.rewards, shaper.progress, shaper.options.success
    paid = f"{rewards.gains:,} positive, of {rewards.scale:.3g} on average" if rewards.gains else "none positive so far"
    cost = f"; a step usually costs {rewards.step_cost:.3g}" if rewards.step_cost else ""
    if success is not None:
        rule = "the function given as success" if callable(success) else f"a return of at least {success:g}"
    else:
        rule = 'info["is_success"]' if progress.success_is_given else "ending on a reward near the best so far"
    unclear = rewards.gains and not (progress.goals or progress.success_is_given)
    advice = " No reward has ended an episode; if these rewards are the goal, pass success=." if unclear else ""
    if not (rewards.gains or progress.goals) and progress.finding and progress.steps > GOAL_SEARCH_STEPS / 2:
        advice = (
            " So far the plugin only explores. If it stays so, the first reward is out of reach of a search for new "
            "states: shorten the task at first, or give demonstrations=."
        )
    return f"Rewards: {paid}{cost}. Success is {rule}: {1 - progress.failure_rate:.0%} of recent episodes.{advice}"


def _help(shaper: Shaper) -> list[str]:
    if shaper.options.evaluation:
        return ["Help: none, because the wrapper is in evaluation mode."]
    if shaper.options.scheme == "paper":
        return ["Help: the paper's bonuses, which never fade, and no guidance."]
    share, guidance = shaper.help, shaper.diagnostics.guidance
    lines = [
        f"Help: {share:.0%}, {LIMITS[shaper.help_limit]}. "
        f"Bonuses are at {share * shaper.progress.exploration:.0%}, and shrink when exploring finds nothing new."
    ]
    if not shaper.pays_bonuses:
        lines = ["Bonuses: none, because HER recomputes rewards."]
    elif shaper.diagnostics.goal_guided:
        lines = [f"Bonuses: at {share * shaper.progress.exploration:.0%}."]
    if shaper.diagnostics.goals:
        lines.append(f"Goals: {shaper.diagnostics.goals}")
    if guidance and shaper.diagnostics.goal_guided:
        return [*lines, f"Guidance: {guidance.updates:,} updates so far."]
    if guidance is None:
        return [
            *lines,
            "Guidance: none now. It starts, or carries on from a file, when a learner trains with SubgoalCallback.",
        ]
    lines.append(
        f"Guidance: {guidance.updates:,} updates so far. Each episode's own graph has {guidance.episode_share:.0%} of "
        "the say, which grows where the layout changes between episodes."
    )
    if guidance.episode_share < 1:
        lines.append(f"  New steps bear out {guidance.reliability:.0%} of what the graph of all steps claims.")
    lines += [f"  Subgoal event: {event}." for event in guidance.describe_events()]
    taught = [f"  Teaching at {strength:.0%}: {SOURCES[name]}." for name, strength in guidance.teaching.items()]
    return lines + (taught or ["  Teaching nothing now: help is not needed, or no action is known to be better."])
