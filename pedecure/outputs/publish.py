"""Replacing an analysis's files all together, or not at all.

The new files are written to a hidden folder. Then the old ones move to another, and the new ones move in.
The manifest leaves first and arrives last, so old and new files are never seen together, and an analysis
is complete exactly when its manifest is there. After a crash, the next run undoes a half-made swap.
"""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pedecure import __version__
from pedecure.errors import OutputError, flag, some
from pedecure.outputs.folder import locked, prepare_folder, writing_to
from pedecure.outputs.formats import File, as_json

_SWAP_PREFIX = ".pedecure-swap-"


def manifest_name(name: str) -> str:
    return f"desc-{name}_manifest.json"


def require_replaceable(folder: Path, name: str, options: Mapping[str, Any], overwrite: bool) -> None:
    """Refuse to replace a different analysis of this name."""
    places = (folder, folder / f"{_SWAP_PREFIX}{name}" / "old")
    manifest = next((path for place in places if (path := place / manifest_name(name)).exists()), None)
    if overwrite or manifest is None:
        return
    content = _read(manifest)
    stored = content.get("Options")
    # The first manifests have no version, and their penalty "cv" was the default: the command is the same.
    if (
        stored
        and "Version" not in content
        and (stored.get("penalty"), options.get("penalty")) == ("cv", "auto")
    ):
        stored["penalty"] = "auto"
    differing = [flag(key) for key, value in options.items() if stored and stored.get(key, value) != value]
    if differing or not stored:
        cause = (
            f"other {some(differing).replace('--bids-dir', 'BIDS_DIR')}" if stored else "a damaged manifest"
        )
        raise OutputError(
            f"{folder} already holds a different analysis named '{name}', with {cause}. "
            "Give this one its own --name, or add --overwrite to replace it."
        )


def publish(
    folder: Path, name: str, files: Iterable[File], options: Mapping[str, Any], overwrite: bool
) -> None:
    with writing_to(folder):
        prepare_folder(folder)
        with locked(folder):
            for interrupted in folder.glob(f"{_SWAP_PREFIX}*"):
                _settle(folder, interrupted.name.removeprefix(_SWAP_PREFIX))
            require_replaceable(folder, name, options, overwrite)
            try:
                _swap(folder, name, _stage(folder, name, files, options), overwrite)
            finally:
                _settle(folder, name)


def _stage(folder: Path, name: str, files: Iterable[File], options: Mapping[str, Any]) -> list[str]:
    new, paths = folder / f"{_SWAP_PREFIX}{name}" / "new", []
    for path, content in files:
        _write(new / path, content)
        paths.append(path)
    _write(
        new / manifest_name(name),
        as_json({"Version": __version__, "Options": options, "Files": sorted(paths)}),
    )
    return [*paths, manifest_name(name)]


def _swap(folder: Path, name: str, staged: list[str], overwrite: bool) -> None:
    swap, earlier = folder / f"{_SWAP_PREFIX}{name}", _listed(folder / manifest_name(name))
    earlier = [manifest_name(name), *earlier]
    strangers = [path for path in staged if path not in earlier and os.path.lexists(folder / path)]
    if strangers and not overwrite:
        raise OutputError(
            f"{folder} already holds {some(strangers, 2)}. Use another --name, or add --overwrite."
        )
    (swap / "old").mkdir()
    for path in earlier + strangers:
        _move(folder / path, swap / "old" / path)
    for path in staged:
        _move(swap / "new" / path, folder / path)


def _settle(folder: Path, name: str) -> None:
    """Undo a swap that began and did not finish, and remove its folder. Safe to repeat."""
    swap, manifest = folder / f"{_SWAP_PREFIX}{name}", manifest_name(name)
    new, old = swap / "new", swap / "old"
    touched = [*_listed(new / manifest), *_listed(old / manifest)]
    if old.exists() and (new / manifest).exists():
        for path in _listed(new / manifest):
            if not (new / path).exists():
                _move(folder / path, new / path)
        kept = [path.relative_to(old) for path in old.rglob("*") if not path.is_dir()]
        for own in sorted(kept, key=lambda path: path.name == manifest):
            _move(old / own, folder / own)
    # The old folder goes first, since without it nothing counts as a swap to undo.
    for leftover in (old, swap):
        shutil.rmtree(leftover, ignore_errors=True)
    for parent in sorted(
        {parent for path in touched for parent in PurePosixPath(path).parents[:-1]}, reverse=True
    ):
        with suppress(OSError):
            (folder / parent).rmdir()


def _listed(manifest: Path) -> list[str]:
    """A manifest's files. A path that leaves the folder is nobody's output."""
    paths = [PurePosixPath(str(path)) for path in _read(manifest).get("Files", [])]
    return [
        str(path)
        for path in paths
        if not path.is_absolute() and ".." not in path.parts and "desc-" in path.name
    ]


def _read(manifest: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(manifest.read_bytes()))
    return {}


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # a full network disk may say so only now


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
