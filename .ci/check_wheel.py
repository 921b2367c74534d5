"""Build the wheel, install it in a new virtual environment outside the checkout, and run the README's programs there.

The dependencies are borrowed from the environment that runs this script, so nothing is downloaded.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
IMPORT_EVERYTHING = """
import pathlib, sys, sb3_subgoals
from sb3_subgoals import *
home = pathlib.Path(sb3_subgoals.__file__).parent
assert home.is_relative_to(sys.prefix), f"{home} is not the installed wheel"
"""


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def build_wheel(folder: Path) -> Path:
    """It builds from a copy, because setuptools would also pack whatever an earlier build left in build/."""
    source = folder / "source"
    shutil.copytree(ROOT / "sb3_subgoals", source / "sb3_subgoals", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    pip("wheel", "--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", folder, source)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(wheel: Path, home: Path) -> Path:
    """Returns the new environment's interpreter."""
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    pip("--python", python, "install", "--no-deps", "--no-index", wheel)
    # Python reads no .pth file in a folder that is added this way, so the editable install stays out of sight.
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return python


if __name__ == "__main__":
    programs = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S | re.M)
    if not programs:
        sys.exit("README.md has no Python block to run.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        wheel = build_wheel(folder)
        python = install(wheel, folder / "venv")
        for program in IMPORT_EVERYTHING, *programs:
            subprocess.run([python, "-I", "-c", program], cwd=folder, check=True)
    print(f"Ran every Python block of the README ({len(programs)}) against {wheel.name}")
