"""Tables as people save them: their cells as text, their numbers, and the ids of their rows."""

from pedecure.tables.numbers import is_missing, to_numbers
from pedecure.tables.text import read_table

__all__ = ["is_missing", "read_table", "to_numbers"]
