"""Carrying what the graph knows into a stock learner, by imitation of routes."""
