"""Connections between regions: the upper triangle of a matrix, ready-made or computed from BOLD."""
