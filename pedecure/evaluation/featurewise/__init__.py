"""Where is the effect? A regression of each feature on the outcome, with corrected p-values."""
