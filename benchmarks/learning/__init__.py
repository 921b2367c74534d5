"""How many env steps each learner needs, with and without the plugin."""
