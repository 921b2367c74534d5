"""The SB3 callback and its parts."""
