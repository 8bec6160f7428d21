"""What components are worth: held-out scores, associations, tests and resampling. It knows no files."""
