"""Benchmarks of SubgoalAgent."""
