"""What the user asked for, from ``--select``, ``--bids-filter-file`` and ``--session-label``."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from pedecure.dataset.names import Form
from pedecure.errors import MissingInputError, UsageError
from pedecure.settings import Settings

# The accepted values of each entity.
Filters = Mapping[str, tuple[str, ...]]
ABSENT, PRESENT = "none", "*"

# pybids' names, which fMRIPrep's filter files use.
_LONG_KEYS = {
    "acquisition": "acq",
    "ceagent": "ce",
    "density": "den",
    "description": "desc",
    "direction": "dir",
    "hemisphere": "hemi",
    "reconstruction": "rec",
    "resolution": "res",
    "segmentation": "seg",
    "session": "ses",
    "statistic": "stat",
    "subject": "sub",
    "tracer": "trc",
}
# pybids' query values, which Python prints as Query.NONE and fMRIPrep saves as <Query.NONE: 1>.
_QUERY = re.compile(r"<?Query\.(NONE|ANY|REQUIRED|OPTIONAL)(: \d>)?")
_QUERY_VALUES = {"NONE": (ABSENT,), "ANY": (PRESENT,), "REQUIRED": (PRESENT,), "OPTIONAL": (ABSENT, PRESENT)}
_SEARCH = "~"  # marks a regular expression
_EXAMPLE = '{"features": {"label": "GM", "desc": null}}'


def requested_filters(settings: Settings) -> dict[str, tuple[str, ...]]:
    """The command line overrules the filter file, entity by entity."""
    filters = _from_file(settings.bids_filter_file) if settings.bids_filter_file else {}
    filters |= _from_terms(settings.select)
    filters = {key: tuple(chain.from_iterable(map(_meanings, values))) for key, values in filters.items()}
    if "sub" in filters:
        raise UsageError("Choose participants with --participant-label, not with a selection on 'sub'.")
    if settings.session_label:
        _refuse_conflict(filters, "ses", settings.session_label, "--session-label")
        filters["ses"] = tuple(label.removeprefix("ses-") for label in settings.session_label)
    if settings.space:
        _refuse_conflict(filters, "space", [settings.space], "--space")
    return filters


def matches(form: Form, filters: Filters) -> bool:
    entities = {key.lower(): value for key, value in form}
    return all(
        any(_accepts(key, wanted, entities.get(key)) for wanted in values) for key, values in filters.items()
    )


def as_option(filters: Filters) -> str:
    """The filters as the user would type them."""
    return shlex.join(["--select", *(f"{key}={','.join(values)}" for key, values in filters.items())])


def _meanings(value: str) -> tuple[str, ...]:
    if value.startswith(_SEARCH):
        try:
            re.compile(value[1:])
        except re.error as error:
            raise UsageError(f"'{value[1:]}' is not a regular expression: {error}. Correct it.") from None
    query = _QUERY.fullmatch(value)
    return _QUERY_VALUES[query[1]] if query else (value,)


def _accepts(key: str, wanted: str, value: str | None) -> bool:
    if value is None:
        return wanted.casefold() == ABSENT
    if wanted.startswith(_SEARCH):
        return bool(re.search(wanted[1:], value, re.IGNORECASE))
    return wanted == PRESENT or _plain(key, wanted) == _plain(key, value)


def _plain(key: str, value: str) -> str:
    # run and res are numbers, so 1 is 01. A session is a label, but users type it both ways too.
    value = value.casefold().removeprefix(f"{key}-").removeprefix(".")
    return value.lstrip("0") if value.isdigit() else value


def _key(word: str) -> str:
    word = word.strip()
    return _LONG_KEYS.get(word.lower(), word.lower())


def _refuse_conflict(filters: Filters, key: str, labels: Iterable[str], option: str) -> None:
    if key in filters and {_plain(key, v) for v in filters[key]} != {_plain(key, v) for v in labels}:
        raise UsageError(f"{option} and the selection ask for different values of '{key}'. Give only one.")


def _from_terms(terms: Iterable[str]) -> dict[str, tuple[str, ...]]:
    filters: dict[str, tuple[str, ...]] = {}
    for term in terms:
        key, _, text = term.partition("=")
        values = tuple(value.strip() for value in text.split(",") if value.strip())
        if not key.strip() or not values:
            raise UsageError(f"--select takes KEY=VALUE, such as label=GM or desc=none, not '{term}'.")
        filters[_key(key)] = filters.get(_key(key), ()) + values
    return filters


def _from_file(path: Path) -> dict[str, tuple[str, ...]]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise MissingInputError(f"Cannot read --bids-filter-file {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--bids-filter-file {path} is not valid JSON: {error}.") from error
    query = content.get("features") if isinstance(content, dict) else None
    if not isinstance(query, dict):
        raise UsageError(f'--bids-filter-file {path} needs a "features" query, such as {_EXAMPLE}.')
    filters, is_search = {}, query.pop("regex_search", False) is True
    for key, given in query.items():
        values = given if isinstance(given, list) else [given]
        if not values or any(value is not None and type(value) not in (str, int) for value in values):
            raise UsageError(f'In {path}, "{key}" must be a label, a number, null, "*" or a list of these.')
        filters[_key(key)] = tuple(_file_value(value, is_search) for value in values)
    return filters


def _file_value(value: str | int | None, is_search: bool) -> str:
    if value is None:
        return ABSENT
    is_label = isinstance(value, str) and value != PRESENT and not _QUERY.fullmatch(value)
    return f"{_SEARCH}{value}" if is_search and is_label else str(value)
