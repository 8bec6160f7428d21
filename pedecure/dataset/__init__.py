"""Which participants, which files for each, and which phenotypes."""
