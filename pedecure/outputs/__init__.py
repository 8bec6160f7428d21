"""Names, sidecars, the model file and the output folder. It knows nothing of how results were computed."""
