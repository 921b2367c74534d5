import re
import runpy
from pathlib import Path

import pytest
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def short_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for family in OnPolicyAlgorithm, OffPolicyAlgorithm:

        def learn(self, total_timesteps, *arguments, whole=family.learn, **options):
            return whole(self, min(total_timesteps, 2048), *arguments, **options)

        monkeypatch.setattr(family, "learn", learn)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(block, names)
    links = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("example", "says", "files"),
    [
        ("demo", "Wrote out", 1),
        ("minigrid_ppo", "Mean return", 2),
        ("minigrid_dqn", "Mean return", 0),
        ("subgoal_pictures", "", 3),
    ],
)
def test_the_examples_run(example, says, files, tmp_path, capsys):
    script = tmp_path / "example.py"
    text = (ROOT / "examples" / f"{example}.py").read_text()
    script.write_text(re.sub(r"(?m)^STEPS = .*", "STEPS = 1024", text).replace("), 40, ", "), 8, "))
    runpy.run_path(str(script))
    assert says in capsys.readouterr().out and len(list(tmp_path.glob("out/*"))) == files
