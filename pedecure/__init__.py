"""Brain patterns that track an outcome and not nuisance variables."""

__version__ = "0.1.0"
