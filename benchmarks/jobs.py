"""Running many cases through joblib, on local cores or on a Dask cluster, and keeping each result as it arrives."""

import json
from contextlib import ExitStack
from pathlib import Path

from joblib import Parallel, delayed, parallel_config

from sb3_subgoals.saving import replacing


def add_arguments(parser, out):
    parser.add_argument("--jobs", type=int, default=-1, help="local processes; by default, one for each core")
    parser.add_argument("--dask", metavar="ADDRESS", help="run on the workers of this Dask scheduler instead")
    parser.add_argument("--out", type=Path, default=Path(out), help="the folder for results; delete it to run anew")


def named_result(name, function, arguments):
    return name, function(*arguments)


def run_all(function, cases, options):
    """``function(*cases[name])`` by name. Results are JSON files, which only this process reads and writes."""
    paths = {name: options.out / f"{name}.json" for name in cases}
    jobs = [delayed(named_result)(name, function, cases[name]) for name, path in paths.items() if not path.exists()]
    with ExitStack() as stack:
        if options.dask:
            from distributed import Client

            stack.enter_context(Client(options.dask))
            stack.enter_context(parallel_config("dask"))
        # Batches would hold finished results back on a worker that may yet be lost.
        parallel = Parallel(-1 if options.dask else options.jobs, return_as="generator_unordered", batch_size=1)
        for count, (name, result) in enumerate(parallel(jobs), 1):
            with replacing(paths[name]) as file:
                file.write(json.dumps(result, default=lambda number: number.item()).encode())
            print(f"{count} of {len(jobs)}: {name}", flush=True)
    return {name: json.loads(path.read_bytes()) for name, path in paths.items()}
