"""Features from a small table per participant: a value, or several, for each named region."""
