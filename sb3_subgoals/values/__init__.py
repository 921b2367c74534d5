"""Values on the transition graph."""
