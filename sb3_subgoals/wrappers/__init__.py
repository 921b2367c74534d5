"""Thin Gymnasium and VecEnv adapters over the shaper."""
