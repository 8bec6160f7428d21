"""The output folder: refusing a wrong one, and the files that make it a BIDS derivatives dataset."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from pedecure import __version__
from pedecure.errors import InputOutputError, OutputError
from pedecure.outputs.formats import as_json
from pedecure.settings import Settings

_DESCRIPTION = {
    "Name": "PeDecURe loadings and scores",
    "BIDSVersion": "1.11.1",
    "DatasetType": "derivative",
    "GeneratedBy": [{"Name": "pedecure", "Version": __version__}],
}
_README = """\
Outputs of pedecure, which finds brain patterns that track an outcome and not nuisance variables.

Each analysis has its own desc- label. Open desc-NAME_report.html first.
For any claim about these participants, use the held-out scores: in-sample scores are fitted to the outcome.
"""
# BIDS has no suffix for these. Scores and masks are valid, and so are not listed.
_SUFFIXES = ("loadings", "pattern", "stability", "topshare", "statmap", "features")
_IGNORED = ("/desc-*", "logs", "figures", *(f"*_{suffix}.*" for suffix in _SUFFIXES))


def check_folder(settings: Settings) -> None:
    """Refuse, before any work, a folder that must not or cannot be written to."""
    folder, source = settings.output_dir, settings.bids_dir.resolve()
    for role, path in (("output", folder), ("work", settings.work_dir)):
        # The BIDS custom of keeping results in the study's derivatives folder changes no input.
        if (
            path
            and path.resolve().is_relative_to(source)
            and source / "derivatives" not in path.resolve().parents
        ):
            raise OutputError(
                f"The {role} folder {path} is, or lies in, the input, which is only read. Choose another."
            )
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise OutputError(
            f"Cannot write to {folder}: {nearest} is not a writable folder. Choose another or, in a "
            "container, mount one that this user may write to."
        )
    # Listed first: a run that is starting beside this one writes its description before anything else.
    has_data = any(folder.glob("sub-*")) or (folder / "participants.tsv").exists()
    description = folder / "dataset_description.json"
    if not _is_ours(description) if description.exists() else has_data:
        raise OutputError(
            f"{folder} holds another tool's dataset. Choose a new folder, such as {folder / 'pedecure'}."
        )


def _is_ours(description: Path) -> bool:
    try:
        return bool(json.loads(description.read_bytes())["GeneratedBy"][0]["Name"] == "pedecure")
    except (OSError, ValueError, LookupError, TypeError):
        return False


def prepare_folder(folder: Path) -> None:
    """Add the dataset's own files where they are missing. Many runs may do so at once."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (("dataset_description.json", as_json(_DESCRIPTION)), ("README", _README.encode())):
        if not (folder / name).exists():
            write_whole(folder / name, content)
    ignore = folder / ".bidsignore"
    listed = ignore.read_bytes().splitlines() if ignore.exists() else []
    if missing := [pattern.encode() for pattern in _IGNORED if pattern.encode() not in listed]:
        write_whole(ignore, b"\n".join([*listed, *missing, b""]))


def write_whole(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    unfinished = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One run at a time publishes into a folder."""
    with ExitStack() as held:
        try:
            # A soft lock is the file's mere presence, so one left by an earlier run could block this one.
            held.enter_context(FileLock(folder / ".pedecure.lock", fallback_to_soft=False))
        except OSError as error:  # some cluster file systems have no locks, which is no reason to stop
            if isinstance(error, PermissionError):
                raise
        yield


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError, IsADirectoryError) as error:
        raise OutputError(
            f"Cannot write to {error.filename or folder} ({error.strerror}). Earlier results are unchanged."
        ) from error
    except OSError as error:
        raise InputOutputError(
            f"Writing to {folder} failed ({error.strerror}). Earlier results are unchanged. Free some "
            "space and run again."
        ) from error
