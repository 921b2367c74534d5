"""Whether the plugin ever leaves a learner worse off than it would have been alone."""
