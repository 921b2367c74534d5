"""Tables and learning curves, with 95% bootstrap intervals over seeds. ``results[task][arm]`` is a list of runs."""

import numpy as np

from benchmarks.learning.run import WINDOW
from benchmarks.learning.tasks import N_ENVS, TASKS
from sb3_subgoals.plots import new_figure


def bootstrap(values, statistic):
    """The 95% interval of ``statistic`` over the first axis."""
    values = np.asarray(values)
    samples = values[np.random.default_rng(0).integers(len(values), size=(1000, len(values)))]
    return np.quantile(statistic(samples, axis=1), (0.025, 0.975), axis=0, method="nearest")


def steps_cell(runs):
    """An unsolved run counts as longer than any solved one."""
    steps = [run["solved_at"] or np.inf for run in runs]
    cap = min(run["steps"] for run in runs if not run["solved_at"]) if np.inf in steps else None

    def show(value):
        return f"{value / 1000:.0f}k" if np.isfinite(value) else f">{cap / 1000:.0f}k"

    low, high = bootstrap(steps, np.median)
    interval = f" ({show(low)} to {show(high)})" if np.isfinite(low) else ""
    return f"{show(np.median(steps))}{interval}, {np.isfinite(steps).sum()}/{len(runs)}"


def return_cell(runs):
    returns = [run["final"]["return"] for run in runs]
    low, high = bootstrap(returns, np.mean)
    digits = 2 if abs(low) < 10 else 0
    return f"{np.mean(returns):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def seconds_cell(runs):
    unsolved = sum(not run["solved_at"] for run in runs) * 2 >= len(runs)
    return f"{'>' * unsolved}{np.median([run['seconds'] for run in runs]):.0f}"


def lasting_cell(runs):
    pairs = [(run["when_solved"]["success"], run["final"]["success"]) for run in runs if run["when_solved"]]
    return "{:.0%}, then {:.0%}".format(*np.mean(pairs, axis=0)) if pairs else "-"


def markdown(title, results, cell):
    arms = list(next(iter(results.values())))
    rows = [[arm, *(cell(runs[arm]) if runs[arm] else "-" for runs in results.values())] for arm in arms]
    rows = [["Arm", *results], ["---"] * (len(results) + 1), *(row for row in rows if set(row[1:]) != {"-"})]
    return f"{title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def table(results):
    if not all(TASKS[task].success for task in results):
        return markdown("Mean final return (95% interval)", results, return_cell)
    return (
        markdown("Median env steps to solve (95% interval), and seeds solved", results, steps_cell)
        + markdown("Median CPU seconds to solve", results, seconds_cell)
        + markdown("Success without the plugin: when solved, then after twice the steps", results, lasting_cell)
    )


def curve(run, grid, column):
    """The mean over the last 100 episodes. A run that stopped once solved keeps its last value."""
    episodes = np.array(run["episodes"], float)
    totals = np.r_[0, episodes[:, column].cumsum()]
    ends = np.maximum(
        np.searchsorted(episodes[:, 0], grid, side="right"), N_ENVS
    )  # the first to end are the lucky ones
    starts = np.maximum(ends - WINDOW, 0)
    return (totals[ends] - totals[starts]) / (ends - starts)


def draw_curves(results):
    figure = new_figure(4 * len(results), 3.2)
    for axes, (task, arms) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        column = 1 if TASKS[task].success else 2
        longest = max((run["steps"] for runs in arms.values() for run in runs), default=0)
        for colour, (arm, runs) in enumerate(arms.items()):
            if runs:
                grid = np.linspace(0, min([longest, *(run["steps"] for run in runs if not run["solved_at"])]), 150)
                curves = [curve(run, grid, column) for run in runs]
                axes.plot(grid / 1000, np.mean(curves, axis=0), label=arm, color=f"C{colour}")
                axes.fill_between(grid / 1000, *bootstrap(curves, np.mean), alpha=0.2, color=f"C{colour}", linewidth=0)
        axes.set(title=task, xlabel="thousand env steps", ylabel="success rate" if column == 1 else "return")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure
