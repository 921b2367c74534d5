"""Small pieces that every other part shares."""
