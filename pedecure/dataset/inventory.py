"""List the files of a dataset that could hold features. Only names are read; no file is opened."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from pedecure.dataset.links import require_target
from pedecure.dataset.names import Form, as_form, bids_form, freesurfer_form, pairs_in, value_of

log = logging.getLogger(__name__)

_NOT_RESULTS = re.compile(
    r"\..*|code|figures|logs?|phenotype|rawbids|sourcedata|stimuli|work|lost\+found|tpl-.*|.*_wf|fsaverage.*"
)
_PARTICIPANT = re.compile(r"sub-[^_.]+")
# FreeSurfer folders: sub-01, sub-01_ses-1, and sub-01_ses-1.long.sub-01 from the longitudinal stream.
_FOLDER = re.compile(r"(?P<id>.+?)(?:_ses-(?P<ses>[^_.]+))?(?:\.(?P<desc>long)\..+)?")


@dataclass
class Inventory:
    """``files`` gives the participant and path of each file, by form. Ids are spelled as on disk."""

    files: dict[Form, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    # The participants who have a folder, by the nested dataset that it is in.
    folders: dict[str | None, set[str]] = field(default_factory=lambda: defaultdict(set))


def list_dataset(root: Path, wanted: Callable[[str], bool], skip: Collection[Path]) -> Inventory:
    """Walk ``root``, apart from the folders in ``skip`` and those of participants who are not wanted."""
    walk = _Walk(wanted, {os.path.realpath(path) for path in skip})
    walk.dataset(str(root), ())
    return walk.inventory


@dataclass
class _Walk:
    wanted: Callable[[str], bool]
    skip: set[str]
    inventory: Inventory = field(default_factory=Inventory)

    def dataset(self, folder: str, context: Form) -> None:
        """A folder above the participants: the root, a nested dataset, or a node of a model."""
        self.skip.add(os.path.realpath(folder))  # a link may lead back here
        for entry in _entries(folder):
            if _NOT_RESULTS.fullmatch(entry.name):
                continue
            if not entry.is_dir():
                if _PARTICIPANT.fullmatch(entry.name) and self.wanted(entry.name):
                    require_target(Path(entry.path))
                self._file(entry, None, context)
            elif entry.name.startswith("sub-") or _is_freesurfer_subject(entry.path):
                self._participant(entry, context)
            elif os.path.realpath(entry.path) not in self.skip:
                self.dataset(entry.path, _nested(context, entry.name))

    def _participant(self, entry: os.DirEntry[str], context: Form) -> None:
        named = _FOLDER.fullmatch(entry.name)
        if named and self.wanted(named["id"]):
            self.inventory.folders[value_of(context, "folder")].add(named["id"])
            said = {key: named[key] for key in ("ses", "desc") if named[key]}
            self._inside(entry.path, named["id"], as_form(dict(context) | said))

    def _inside(self, folder: str, participant: str, context: Form) -> None:
        for entry in _entries(folder):
            if not entry.is_dir():
                self._file(entry, participant, context)
            elif not _NOT_RESULTS.fullmatch(entry.name) and not _leads_up(entry):
                said = pairs_in(entry.name) or {"datatype": entry.name}
                said.pop("sub", None)
                self._inside(entry.path, participant, as_form(dict(context) | said))

    def _file(self, entry: os.DirEntry[str], owner: str | None, context: Form) -> None:
        name = entry.name
        if owner and name.endswith(".stats"):
            form = freesurfer_form(name, context)
        elif owner and name.startswith((f"{owner}_", f"{owner}.")):
            form = bids_form(name[len(owner) :], context)
        elif (named := _PARTICIPANT.match(name)) and not owner and self.wanted(named[0]):
            owner, form = named[0], bids_form(name[named.end() :], context)
        else:
            return
        if form:
            self.inventory.files[form].append((owner, entry.path))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        log.warning("Could not look in %s: %s.", folder, error.strerror)
        return []


def _nested(context: Form, name: str) -> Form:
    """``node-runLevel`` is an entity. Any other folder adds to ``folder``, the nested dataset's name."""
    if name == "derivatives":
        return context
    if name.startswith(("node-", "ses-")):
        return as_form(dict(context) | pairs_in(name))
    above = value_of(context, "folder")
    return as_form(dict(context) | {"folder": f"{above}/{name}" if above else name})


def _is_freesurfer_subject(folder: str) -> bool:
    names = ("aseg", "lh.aparc", "aseg+DKT", "aseg+DKT.VINN")  # the last two are FastSurfer's
    return any(os.path.lexists(f"{folder}/stats/{name}.stats") for name in names)


def _leads_up(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and Path(entry.path).parent.resolve().is_relative_to(Path(entry.path).resolve())
