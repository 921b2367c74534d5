"""The manual's code runs, and what it names exists. `.ci/check_wheel.py` runs the README's programs."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_subgoals import Planner, SubgoalCallback, SubgoalOptions
from sb3_subgoals.agent.settings import AgentSettings
from sb3_subgoals.planning import QDSMCTS, SMCTS, ArchiveSettings
from sb3_subgoals.shaping.options import Options

ROOT = Path(__file__).parent.parent
PACKAGE, DOCS = ROOT / "sb3_subgoals", ROOT / "docs"
PARTS = "|".join(module.name for module in pkgutil.iter_modules([str(PACKAGE)]))
MANUAL = sorted(DOCS.glob("*.md"))
PAGES = [ROOT / "README.md", *MANUAL]
LONGEST_RUN = 512  # timesteps; the pages' own runs take up to minutes


def read(page):
    return page.read_text(encoding="utf-8")


def blocks_to_run(page):
    return re.findall(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


def mentions(pattern):
    """Each match in any page, with that page. A pattern that matches nothing has gone stale."""
    found = [(page, match) for page in PAGES for match in re.findall(pattern, read(page), re.MULTILINE)]
    assert found
    return found


def is_importable(name):
    try:
        pkgutil.resolve_name(name)
    except ImportError, AttributeError:
        return False
    return True


@pytest.fixture
def short_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for family in OnPolicyAlgorithm, OffPolicyAlgorithm:

        def learn(self, total_timesteps, *arguments, whole=family.learn, **options):
            return whole(self, min(total_timesteps, LONGEST_RUN), *arguments, **options)

        monkeypatch.setattr(family, "learn", learn)


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("page", list(filter(blocks_to_run, MANUAL)), ids=lambda page: page.name)
def test_a_pages_code_runs_from_top_to_bottom(page):
    names = {"__name__": "docs"}
    for number, block in enumerate(blocks_to_run(page), start=1):
        exec(compile(block, f"block {number} of {page.name}", "exec"), names)


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page, (path, anchor) in mentions(r"\]\((?!http)([^)#]*)#?([^)]*)\)"):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"


def test_the_files_and_folders_that_pages_name_exist():
    in_checkout = mentions(r"`(?:python )?((?:examples|tests|benchmarks|\.ci)/[\w./]*)")
    in_package = mentions(rf"`((?:{PARTS})(?:\.py|(?:/\w+)*/(?:\w+\.py)?))`")
    assert [path for _, path in in_checkout if not (ROOT / path).exists()] == []
    assert [path for _, path in in_package if not (PACKAGE / path).exists()] == []


def test_the_benchmarks_that_pages_name_exist():
    paths = {ROOT.joinpath(*name.split(".")) for _, name in mentions(r"python -m (benchmarks(?:\.\w+)+)")}
    assert [path for path in paths if not (path.with_suffix(".py").exists() or (path / "__main__.py").exists())] == []


def test_the_functions_that_pages_name_exist():
    # In the pages, agent is also the name of a variable, and benchmarks.md lists benchmarks by names like these.
    found = mentions(rf"(?:`|sb3_subgoals\.)(?!agent\.hierarchy)((?:{PARTS})(?:\.(?!py\b)\w+)+)")
    names = {f"sb3_subgoals.{name}" for page, name in found if page.name != "benchmarks.md"}
    assert [name for name in names if not is_importable(name)] == []


@pytest.mark.parametrize("module", ["", ".encoders", ".planning", ".envs.ptsp"])
def test_the_api_page_has_every_exported_name(module):
    listed = re.findall(r"^::: \S+\.(\w+)$", read(DOCS / "api.md"), re.MULTILINE)
    assert set(importlib.import_module(f"sb3_subgoals{module}").__all__) - set(listed) == set()


@pytest.mark.parametrize(
    ("page", "owners"),
    [
        ("options.md", [Options, SubgoalCallback]),
        ("agent.md", [AgentSettings, SubgoalOptions]),
        ("planning.md", [Planner, ArchiveSettings, SMCTS, QDSMCTS]),
    ],
)
def test_every_option_has_a_row_in_a_table(page, owners):
    options = {name for owner in owners for name in inspect.signature(owner).parameters} - {"env"}
    first_cells = " ".join(re.findall(r"^\|([^|]*)", read(DOCS / page), re.MULTILINE))
    assert options - set(re.findall(r"`(\w+)`", first_cells)) == set()
