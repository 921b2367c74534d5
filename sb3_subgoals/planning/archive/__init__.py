"""The default search: beam searches, pruned by a quality-diversity archive.

- ``calibration`` finds the env's scales. ``rewards`` says what a reward is worth against the usual step.
- ``beam`` runs one beam search on the arrays of ``storage``. At each depth, ``scoring`` rates the new states and
  ``elites`` keeps some. ``cell_graph`` guides a beam through known rewards; ``go_explore`` replaces a lost one.
- ``search`` turns beams into actions in a deterministic env, and ``parallel`` does so in threads.
- Under chance, ``table`` solves an env with few states, told apart by ``abstraction``. With more, ``tracking`` follows
  a beam's ``route``.
"""
