"""Episodes to demonstrations to gradient steps."""
