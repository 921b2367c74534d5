import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "sb3_subgoals"

# A part may import only from the layers before its own.
LAYERS = [
    {"_support"},
    {"saving"},
    {"graph", "encoders"},
    {"export", "values"},
    {"planning"},
    {"envs"},
    {"shaping"},
    {"wrappers", "guidance"},
    {"plots"},
    {"callbacks", "agent"},
]
RANKS = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}


def imported_parts(path):
    """``make_learner`` is exempt: it assembles the whole plugin, and lives beside the envs that it is for."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    recipe = [line for node in nodes if getattr(node, "name", "") == "make_learner" for line in node.body]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node not in recipe and node.module.startswith("sb3_subgoals"):
            yield from node.module.split(".")[1:2] or [name.name for name in node.names]


def test_imports_point_one_way():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert [other for other in imported_parts(path) if other != part and RANKS[other] >= RANKS[part]] == [], path


def test_the_graph_sees_only_integers():
    for path in (PACKAGE / "graph").glob("*.py"):
        assert not any(
            f"{word} {name}" in path.read_text() for word in ("import", "from") for name in ("gym", "torch", "stable")
        )


@pytest.mark.parametrize("name", ["SubgoalReward", "find_subgoals"])
def test_it_is_usable_without_sb3(name):
    program = f"import sys; from sb3_subgoals import {name}; print({{'torch', 'stable_baselines3'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
