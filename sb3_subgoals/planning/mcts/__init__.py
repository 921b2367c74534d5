"""The three searches of Jeurissen et al. (2021): MCTS, S-MCTS and QD-S-MCTS."""
