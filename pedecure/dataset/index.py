"""A pybids index, which says what files a run may use.

Names are still parsed here, because pybids drops the entities that it does not know.
"""

import logging
import os
from collections.abc import Set
from functools import lru_cache
from pathlib import Path
from typing import Any

from pedecure.dataset.inventory import Inventory
from pedecure.dataset.names import Form
from pedecure.errors import DataError, UsageError
from pedecure.settings import Settings

log = logging.getLogger(__name__)


def files_of(layout: Any) -> frozenset[str]:
    """The paths in a ``BIDSLayout`` and its derivatives."""
    folder_of = lru_cache(os.path.realpath)
    return frozenset(_located(str(path), folder_of) for path in layout.get_files())


def unindexed(inventory: Inventory, forms: list[Form], settings: Settings) -> Set[str]:
    """The files of these forms that the run's index leaves out, if it has an index."""
    indexed = _open_index(settings) if settings.bids_database_dir else settings.indexed_files
    if indexed is None:
        return set()
    folder_of = lru_cache(os.path.realpath)
    paths = {path for form in forms for _, path in inventory.files[form]}
    absent = {path for path in paths if _located(path, folder_of) not in indexed}
    if absent == paths:
        log.warning(
            "The pybids index holds none of the selected files, so they are taken from the folder. pybids "
            "skips nested datasets and, unless validate=False, names that BIDS does not define."
        )
        return set()
    if absent:
        log.warning(
            "%d files, such as %s, are not in the pybids index and are not used. If they are new, index "
            "the dataset again.",
            len(absent),
            Path(min(absent)).name,
        )
    return absent


def _located(path: str, folder_of: Any) -> str:
    """A path through no linked folder. The file's own link stays, as git-annex's target has another name."""
    folder, name = os.path.split(path)
    return f"{folder_of(folder)}{os.sep}{name}"


def _open_index(settings: Settings) -> frozenset[str]:
    """The files in ``--bids-database-dir``, which is made if it holds no index yet."""
    from bids.layout import BIDSLayout, BIDSLayoutIndexer
    from sqlalchemy.exc import SQLAlchemyError

    assert settings.bids_database_dir
    root, database = settings.bids_dir.resolve(), settings.bids_database_dir.absolute()
    # Sidecars are not needed, and one that is malformed would stop the indexing.
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False)
    try:
        layout = BIDSLayout(root, validate=False, database_path=database, indexer=indexer)
        files, indexed_root = files_of(layout), Path(layout.root).resolve()
    except (SQLAlchemyError, ValueError, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(
            f"pybids cannot use --bids-database-dir {database} ({cause}). Give an empty folder, to index the "
            "dataset again."
        ) from error
    if not root.is_relative_to(indexed_root) and not any(
        file.startswith(f"{root}{os.sep}") for file in files
    ):
        raise UsageError(
            f"--bids-database-dir {database} is an index of {indexed_root}, not of {root}. Give each dataset "
            "a folder of its own."
        )
    return files
