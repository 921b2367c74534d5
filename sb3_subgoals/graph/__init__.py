"""The transition graph and what is computed from it. Everything here sees integers only."""
