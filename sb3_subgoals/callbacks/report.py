"""What the callback writes to SB3's logger."""

import importlib.util

from stable_baselines3.common.logger import Figure, Logger, TensorBoardOutputFormat

from sb3_subgoals import plots
from sb3_subgoals.shaping.diagnostics import GuidanceStatus
from sb3_subgoals.wrappers.base import ShaperAccess
from sb3_subgoals.wrappers.report import SOURCES


def record_numbers(logger: Logger, wrapper: ShaperAccess) -> None:
    """The keys are short, since SB3 cuts long ones and then refuses those that collide."""
    shaper = wrapper.shaper
    logger.record("subgoals/states", len(wrapper.memory))
    logger.record("subgoals/count", len(wrapper.subgoals))
    guidance = shaper.diagnostics.guidance or GuidanceStatus()
    logger.record("subgoals/new_states", shaper.progress.new_state_share)
    logger.record("subgoals/success_rate", 1 - shaper.progress.failure_rate)
    logger.record("subgoals/help", shaper.help)
    logger.record("subgoals/help_limit", shaper.help_limit)
    logger.record("subgoals/updates", guidance.updates)
    for source in SOURCES:
        logger.record(f"subgoals/teach_{source}", guidance.teaching.get(source, 0.0))
    if wrapper.memory.dropped:
        logger.record("subgoals/dropped", wrapper.memory.dropped)
    if shaper.recent_returns:
        task, bonus = zip(*shaper.recent_returns, strict=True)
        logger.record("subgoals/task_return", sum(task) / len(task))
        logger.record("subgoals/bonus_return", sum(bonus) / len(bonus))


def record_figure(logger: Logger, wrapper: ShaperAccess) -> None:
    """A picture of the subgoals, if TensorBoard is there to show it."""
    shown = any(isinstance(output, TensorBoardOutputFormat) for output in logger.output_formats)
    if shown and importlib.util.find_spec("matplotlib"):
        figure = Figure(plots.plot_subgoals(wrapper), close=True)
        logger.record("subgoals/figure", figure, exclude=("stdout", "log", "json", "csv"))
