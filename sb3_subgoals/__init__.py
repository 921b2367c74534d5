"""Subgoal discovery for Stable-Baselines3."""
