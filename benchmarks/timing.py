"""Timing that other processes on the machine disturb little."""

import time


def cpu_seconds(function, repeats=3):
    """The least CPU time of several calls, and the last call's result."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = function()
        times.append(time.process_time() - started)
    return min(times), result


def print_table(header, rows):
    """Markdown, ready for the docs."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
