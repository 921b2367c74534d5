import re
import runpy
from pathlib import Path

import pytest
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

ROOT = Path(__file__).parent.parent
SMALLER = {
    r"(?m)^STEPS = .*": "STEPS = 1024",
    r"DEMONSTRATION_STEPS = .*": "DEMONSTRATION_STEPS = 16",
    r"\), 40, ": "), 8, ",
    r"range\(10\)": "range(1)",
    r"\(15, 15,": "(5, 5,",
    r"100_000": "10_000",
}


@pytest.fixture(autouse=True)
def short_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for family in OnPolicyAlgorithm, OffPolicyAlgorithm:

        def learn(self, total_timesteps, *arguments, whole=family.learn, **options):
            return whole(self, min(total_timesteps, 2048), *arguments, **options)

        monkeypatch.setattr(family, "learn", learn)


def run_small(example, folder, monkeypatch):
    monkeypatch.setattr("sys.argv", words := example.split())
    script, text = folder / "example.py", (ROOT / "examples" / f"{words[0]}.py").read_text()
    for usual, small in SMALLER.items():
        text = re.sub(usual, small, text)
    script.write_text(text)
    runpy.run_path(str(script))


@pytest.mark.parametrize(
    ("example", "says", "files"),
    [
        ("demo", "Wrote out", 1),
        ("minigrid_ppo", "Mean return", 2),
        ("minigrid_dqn", "Mean return", 0),
        ("goal_maze", "Goals reached", 1),
        ("babyai_missions", "Mean return", 0),
        ("demonstrations", "of the policy", 0),
        ("bridge", "Mean return", 0),
        ("agent_options", "with options", 0),
        ("agent_rooms", "levels of subgoals", 3),
        ("agent_montezuma 3000", "Score", 2),
        ("plan_ptsp --map open --budget 3000", "10 waypoints", 2),
    ],
)
def test_the_examples_run(example, says, files, tmp_path, capsys, monkeypatch):
    run_small(example, tmp_path, monkeypatch)
    assert says in capsys.readouterr().out and len(list(tmp_path.glob("out/*"))) == files


def test_the_pictures_example_draws_those_of_the_manual(tmp_path, monkeypatch):
    run_small("subgoal_pictures", tmp_path, monkeypatch)
    drawn = {f"images/{path.name}" for path in tmp_path.glob("out/*")}
    assert drawn == set(re.findall(r"images/\w+\.png", (ROOT / "docs" / "subgoals.md").read_text(encoding="utf-8")))
