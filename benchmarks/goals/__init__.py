"""Goal-conditioned tasks, missions and demonstrations."""
