"""Environments registered under the ``sb3_subgoals/`` namespace."""
