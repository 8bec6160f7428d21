"""Screening for gaps, gross outliers and repeated scans. It never sees a phenotype.

``step.py`` has the order of things, and docs/screening.md the rules and their reasons.
"""
