"""The hierarchical agent: it maps an env by walking it, and acts on the map."""
