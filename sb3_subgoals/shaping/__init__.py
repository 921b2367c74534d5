"""The shaper behind both wrappers, and what it knows of the task."""
