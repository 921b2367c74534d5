"""Guidance for goal-conditioned tasks: a route to every place that has been seen, taught for every goal."""
