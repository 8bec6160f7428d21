"""Files that dependencies bring. They are found without importing the packages, which would be slow."""

from importlib.util import find_spec
from pathlib import Path

from pedecure.errors import MissingInputError


def bundled(package: str, name: str) -> Path:
    """The path of a data file inside an installed package."""
    found = find_spec(package)
    if found and found.origin and (path := Path(found.origin).parent / name).exists():
        return path
    raise MissingInputError(f"The package {package} or its file {name} is missing. Install pedecure again.")
