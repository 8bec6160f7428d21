"""Arguments in, one frozen settings object out. Nothing here imports NumPy until there is work to do."""
