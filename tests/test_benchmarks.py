"""The benchmarks' runner, on local cores and on a Dask cluster on loopback."""

import json
import os
import signal
import sys
import time
from argparse import Namespace

import pytest
from distributed import LocalCluster
from joblib.externals.loky.process_executor import TerminatedWorkerError

from benchmarks.jobs import run_all
from benchmarks.learning.__main__ import main


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("backend", ["local", "dask"])
def test_a_lost_worker_loses_no_finished_result(backend, request, tmp_path):
    def square(number):
        if backend == "dask" and number < 5 and (tmp_path / "lost").exists():
            return None  # Dask may redo a finished task that the worker still held. The first result must stand.
        with (tmp_path / "calls").open("a") as calls:
            print(number, file=calls)
        if number == 5 and not (tmp_path / "lost").exists():
            while len(list(tmp_path.glob("*.json"))) < 5:
                time.sleep(0.05)
            (tmp_path / "lost").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    options = Namespace(out=tmp_path, jobs=2, dask=request.getfixturevalue("address") if backend == "dask" else None)
    cases = {str(number): [number] for number in range(6)}
    if backend == "local":  # a cluster tries again by itself; here the user does
        with pytest.raises(TerminatedWorkerError):
            run_all(square, cases, options)
    assert run_all(square, cases, options) == {"0": 0, "1": 1, "2": 4, "3": 9, "4": 16, "5": 25}
    assert sorted((tmp_path / "calls").read_text().split()) == list("0123455")


def test_a_sweep_gives_the_same_results_on_a_cluster(address, tmp_path, monkeypatch):
    episodes = []
    for place, option in ("here", "--jobs=1"), ("there", f"--dask={address}"):
        command = f"learning beyond --tasks fourrooms --sweep visit_bonus=0.02 --seeds 1 --cap 3000 {option}"
        monkeypatch.setattr(sys, "argv", [*command.split(), f"--out={tmp_path / place}"])
        main()
        assert "visit_bonus=0.02" in (tmp_path / place / "beyond.md").read_text()
        episodes.append(json.loads(next((tmp_path / place).glob("*.json")).read_text())["episodes"])
    assert episodes[0] == episodes[1] != []
