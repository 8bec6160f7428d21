"""Narrow the forms of a dataset to one kind of file, or say how the user can."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from pedecure.dataset.filters import ABSENT, PRESENT, Filters, as_option, matches
from pedecure.dataset.inventory import Inventory
from pedecure.dataset.menu import kinds_menu, nothing_matches
from pedecure.dataset.names import (
    IMAGE_FORMATS,
    Form,
    format_of,
    part_keys,
    value_of,
    without,
)
from pedecure.errors import DataError, SelectionError, UsageError, some
from pedecure.scan import CIRCUMSTANCES, FORMATS, PLACEMENT, REPEATS
from pedecure.settings import Settings

_NATIVE_SPACES = re.compile(
    "T1w|T2w|ACPC|fsnative|native|individual|subject|scanner|orig|anat|func|dwi|asl|run|session"
    "|boldref|aslref|dwiref|petref|sbref",
    re.IGNORECASE,
)
# By-products and time series: chosen only when the selection matches nothing else.
_SERIES = {"suffix": ("bold", "dwi", "asl", "pet", ABSENT), "stat": (ABSENT,)}
_BY_PRODUCTS: tuple[Filters, ...] = (
    {"suffix": ("timeseries", "regressors", "events", "motion", "outliers", "design", "mixing", "physio")},
    {"suffix": ("AROMAnoiseICs", "scans", "sessions", "aslcontext", "qc", "coverage", "xfm", "dseg")},
    {"suffix": ("boldref", "aslref", "dwiref", "sbref")},
    {"suffix": ("mask",), "desc": ("brain",)},
    {"desc": ("timeseries", "scoreTimeseries", "qualitycontrol", "confounds")},
    {"stat": ("coverage",)},
    {"extension": (".txt", ".xlsx")},
)
# Pipelines write these as copies beside tables and maps, so they are taken when nothing else matches.
_COPIES = (".pscalar.nii", ".pconn.nii", ".npy", ".head")
# FreeSurfer's come first, then FastSurfer's.
_SEGMENTATIONS = ("aseg", "aseg+DKT", "aseg+DKT.VINN", "aseg.VINN")
_CORTICAL_ATLASES = ("aparc", "aparc.DKTatlas.mapped", "aparc.DKTatlas", "aparc.mapped")
_GREY_MATTER = {"suffix": ("probseg",), "label": ("GM",)}


def choose_forms(
    inventory: Inventory, filters: Filters, settings: Settings, trained_on: Mapping[str, str] | None
) -> list[Form]:
    """The forms of the one kind of file that the filters, the model or the defaults point to."""
    everything = list(inventory.files)
    accepted = _with_sessionless(filters, everything, settings)
    forms = [form for form in everything if matches(form, accepted)]
    if not forms:
        raise SelectionError(nothing_matches(settings.bids_dir, everything, filters))
    if trained_on:
        forms = _like_training(forms, trained_on, settings)
    if settings.connectivity:
        forms = _preprocessed_bold(forms, settings)
    forms = _in_standard_space(forms, everything, settings)
    forms = _prefer(forms, lambda form: not _is_by_product(form))
    forms = _prefer(forms, lambda form: value_of(form, "extension") not in _COPIES)
    if trained_on:
        for key in (*PLACEMENT, "folder", "datatype"):
            forms = _prefer_matching(forms, {key: (trained_on.get(key, ABSENT),)})
        if "hemi" in trained_on:
            forms = _prefer_matching(forms, {"hemi": (trained_on["hemi"],)})
    elif any(_is_fmriprep(settings.bids_dir, folder) for folder in _folders(forms)):
        forms = _prefer_matching(forms, _GREY_MATTER)
    if "atlas" not in filters and not trained_on:
        forms = _default_parcellations(forms, inventory)
    named = settings.select or settings.bids_filter_file or settings.pattern or settings.connectivity
    if _is_by_product(forms[0]) and not (named or trained_on):
        suffixes = some(sorted({value_of(form, "suffix") or "" for form in forms} - {""}))
        raise SelectionError(
            f"Only time series and by-products ({suffixes}) in {settings.bids_dir} are left to choose from. "
            "Use --connectivity for BOLD, name a file with --select, or drop --session-label or --space."
        )
    kinds = _by_kind(forms, inventory, filters)
    if settings.session_label:  # a kind of file that the session has is the likelier to be meant
        kinds = [kind for kind in kinds if any(value_of(form, "ses") for form in kind)] or kinds
    if len(kinds) > 1:
        raise UsageError(kinds_menu(settings.bids_dir, kinds, inventory, filters))
    return kinds[0]


def _with_sessionless(filters: Filters, everything: list[Form], settings: Settings) -> Filters:
    """``--session-label`` keeps a file that has no session, such as one made from several T1w images."""
    if not settings.session_label or settings.repeated_scans == "sessions":
        return filters
    in_sessions = [form for form in everything if value_of(form, "ses")]
    if in_sessions and not any(matches(form, {"ses": filters["ses"]}) for form in in_sessions):
        return filters  # a mistyped label, which the error will name
    return {**filters, "ses": (*filters["ses"], ABSENT)}


def _prefer(forms: list[Form], is_better: Callable[[Form], bool]) -> list[Form]:
    return [form for form in forms if is_better(form)] or forms


def _prefer_matching(forms: list[Form], filters: Filters) -> list[Form]:
    return _prefer(forms, lambda form: matches(form, filters))


def _folders(forms: list[Form]) -> set[str]:
    return {value_of(form, "folder") or "" for form in forms}


def _is_by_product(form: Form) -> bool:
    suffix, extension = value_of(form, "suffix"), value_of(form, "extension")
    is_series = format_of(form) in IMAGE_FORMATS and (suffix or extension == ".func.gii")
    return bool(is_series and matches(form, _SERIES)) or any(matches(form, kind) for kind in _BY_PRODUCTS)


def _default_parcellations(forms: list[Form], inventory: Inventory) -> list[Form]:
    """Of FreeSurfer's or FastSurfer's statistics, one segmentation and one cortical atlas."""
    holders: dict[str | None, set[str]] = defaultdict(set)
    for form in forms:
        if format_of(form) == "freesurfer":
            holders[value_of(form, "atlas")].update(who for who, _ in inventory.files[form])
    chosen = [_most_usual(names, holders) for names in (_SEGMENTATIONS, _CORTICAL_ATLASES)]
    return _prefer(forms, lambda form: format_of(form) != "freesurfer" or value_of(form, "atlas") in chosen)


def _most_usual(names: tuple[str, ...], holders: Mapping[str | None, set[str]]) -> str:
    """The first that at least half as many have as any other, so that a few failed runs change nothing."""
    counts = [len(holders.get(name, ())) for name in names]
    return next(name for name, count in zip(names, counts, strict=True) if 2 * count >= max(counts))


def _is_fmriprep(root: Path, folder: str) -> bool:
    """Whether the dataset's description, or else its folder's name, says fMRIPrep or sMRIPrep."""
    name = folder or root.resolve().name
    for dataset in (root / folder, root / "derivatives" / folder) if folder else (root,):
        try:
            description = json.loads((dataset / "dataset_description.json").read_bytes())
            name = (description.get("GeneratedBy") or [description["PipelineDescription"]])[0]["Name"]
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            continue  # a description is optional, and one that is malformed names no pipeline
    return bool(re.match("[fs]mriprep", str(name), re.IGNORECASE))


def _like_training(forms: list[Form], trained_on: Mapping[str, str], settings: Settings) -> list[Form]:
    """Files that show the same thing as the model's, wherever they lie."""
    wanted = {
        key.lower(): tuple(v.split(",")) for key, v in trained_on.items() if v and key not in CIRCUMSTANCES
    }
    alike = [
        form
        for form in forms
        if format_of(form) == FORMATS.get(trained_on.get("extension", ""))
        and matches(form, {key.lower(): (ABSENT,) for key, _ in without(form, *CIRCUMSTANCES)} | wanted)
    ]
    if not alike:
        raise SelectionError(
            f"{settings.bids_dir} has no {trained_on.get('extension')} file like those the model was trained "
            f"on ({as_option(wanted)}). Name the files to score with --select or --pattern."
        )
    return alike


def _preprocessed_bold(forms: list[Form], settings: Settings) -> list[Form]:
    bold = [form for form in forms if format_of(form) == "volume" and value_of(form, "suffix") == "bold"]
    if not bold:
        raise SelectionError(
            f"--connectivity needs fMRIPrep's *_bold.nii.gz files, and the selection in {settings.bids_dir} "
            "has none. Ready-made matrices need no --connectivity: use --select suffix=relmat."
        )
    # nilearn's ICA-AROMA strategy works on the series that fMRIPrep has already cleaned.
    desc = "smoothAROMAnonaggr" if settings.connectivity == "ica_aroma" else "preproc"
    return _prefer_matching(bold, {"desc": (desc,)})


def _in_standard_space(forms: list[Form], everything: list[Form], settings: Settings) -> list[Form]:
    def content(form: Form) -> Form:
        return without(form, *PLACEMENT, *REPEATS, "extension", "hemi")

    placed = {content(form) for form in everything if value_of(form, "space")}
    # fMRIPrep names the space of everything that it has normalised.
    explicit = {folder for folder in _folders(forms) if _is_fmriprep(settings.bids_dir, folder)}

    def is_native(form: Form) -> bool:
        if format_of(form) not in IMAGE_FORMATS:
            return False
        if space := value_of(form, "space"):
            return bool(_NATIVE_SPACES.fullmatch(space))
        return content(form) in placed or (not settings.pattern and _folders([form]) <= explicit)

    spaces = sorted({value_of(form, "space") or "" for form in everything if not is_native(form)} - {""})
    offer = f"Spaces here: {', '.join(spaces)}." if spaces else "Normalise them to a template first."
    if settings.space:
        named = [form for form in forms if matches(form, {"space": (settings.space,)})]
        likely = _prefer(forms, lambda form: not _is_by_product(form))
        forms = named or [form for form in likely if not value_of(form, "space") and not is_native(form)]
        if not forms:
            raise SelectionError(f"No selected file is in --space {settings.space}. {offer}")
    standard = [form for form in forms if not is_native(form)]
    if all(map(_is_by_product, standard)) and not all(map(_is_by_product, forms)):
        standard = []
    if not standard:
        raise DataError(
            "The selected images are in each participant's native space, or on their own mesh, "
            f"so they cannot be compared point by point. {offer}"
        )
    return standard


def _by_kind(forms: list[Form], inventory: Inventory, filters: Filters) -> list[list[Form]]:
    """Group the forms that may stand side by side in one analysis."""
    free = [*REPEATS, "extension"]
    tasks = filters.get("task", ())
    if len(tasks) > 1 or PRESENT in tasks:
        free.append("task")
    # Nested folders that share no participant are sites or batches of one dataset.
    homes = {(who, value_of(form, "folder")) for form in forms for who, _ in inventory.files[form]}
    if len(homes) == len({who for who, _ in homes}):
        free.append("folder")
    kinds = defaultdict(list)
    for form in forms:
        kinds[format_of(form), without(form, *free, *part_keys(form))].append(form)
    return [kinds[key] for key in sorted(kinds)]
