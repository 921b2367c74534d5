"""What a search steps: forward models, and private copies of envs."""
