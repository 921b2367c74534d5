"""Wrapper files of earlier formats, as today's."""

from typing import Any

import numpy as np

Groups = dict[str, dict[str, np.ndarray]]


def upgrade_format_1(header: dict[str, Any], groups: Groups) -> None:
    """In place. Format 1 had one set of totals, and filed guidance's statistics under the wrapper's own memory."""
    totals, discovery = header["rewards"], groups["discovery"]
    steps, gains = totals.pop("steps"), totals["gains"]
    mean_cost = totals["cost_total"] / max(totals["costs"], 1)
    scale = totals["gain_total"] / gains if gains else mean_cost or 1.0
    totals["step_cost"] = step_cost = mean_cost * (2 * totals["costs"] > steps)
    header["progress"] = {
        "early_ends": totals.pop("early_ends"),
        "goals": totals.pop("successes"),
        "failure_rate": totals.pop("failure_rate"),
        "best_gain": scale * (gains > 0),
        "states": len(np.union1d(discovery["keys"], discovery["next_keys"])),
        "new_state_share": len(np.unique(discovery["next_keys"])) / max(steps, 1),
        **dict.fromkeys(("steps", "improved_at", "counted_at", "discovered_at"), steps),
    }
    if "guide" not in groups:
        return

    old, n_edges = groups["guide"], len(discovery["keys"])
    outcomes = np.zeros((4, n_edges))
    if "outcomes" in old and old["outcomes"].shape[1] <= n_edges:
        # Rewards were in units of the scale, beyond the step cost. Where none was positive, a goal counted as 1.
        count, reward, ends = old["outcomes"].astype(float)
        reward = scale * (reward if gains else np.minimum(reward, 0)) - step_cost * count
        outcomes[:, : len(count)] = count, reward, ends, reward**2 / np.maximum(count, 1)
    groups["graph"] = {name: discovery[name] for name in ("keys", "actions", "next_keys", "counts")}
    groups["graph"] |= {"outcomes": outcomes, "values": np.zeros(1), "ratios": np.zeros((2, 2))}
    repeats, surprises = old["repeats"]
    # A run that had no expected values was following routes, and goes on so until its episodes say otherwise.
    ratios = [(surprises, repeats), (0, 0) if "outcomes" in old else (0, 200), (0, 0)]
    groups["guide"] = {"rng": old["rng"], "depths": old["depths"], "ratios": np.array(ratios, float)}
    groups["guide"] |= {"returns": np.zeros(0), "updates": np.array(0)}
    for name, value in ("rewarded", scale), ("exploring", 1.0):
        rows = groups[name]
        rows["number"] = rows.pop("lesson")
        rows["value"] = np.full(len(rows["weight"]), value)
