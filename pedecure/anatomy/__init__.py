"""Where features lie in the brain: their places and neighbours, the clusters they form, and their names."""
