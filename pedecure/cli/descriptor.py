"""The Boutiques descriptor that the BIDS execution draft (BEP027) asks for, made from the parser."""

import json
import math
from argparse import Action
from pathlib import Path
from typing import Any

from pedecure import __version__
from pedecure.cli.options import long_flag, options_by_topic
from pedecure.cli.parser import LEVELS, build_parser
from pedecure.cli.values import Number
from pedecure.errors import PedecureError

_IDS = {
    "bids_dir": "InputDataset",
    "output_dir": "OutputLocation",
    "analysis_level": "AnalysisLevel",
    "version": "ToolVersion",
    "participant_label": "SubjectLabel",
}
_POSITIONALS: dict[str, dict[str, Any]] = {
    "bids_dir": {"type": "File", "list": True, "min-list-entries": 1, "max-list-entries": 1},
    "output_dir": {"type": "File"},
    "analysis_level": {"value-choices": list(LEVELS)},
}
# These take the place of the three required inputs.
_OTHER_COMMANDS = ("demo", "bids_exec_spec")


def descriptor() -> str:
    inputs = [
        _input(action)
        for _, actions in options_by_topic()
        for action in actions
        if action.dest not in _OTHER_COMMANDS
    ]
    content = {
        "name": "pedecure",
        "description": build_parser().description,
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join(["pedecure", *(one["value-key"] for one in inputs)]),
        "container-image": {"type": "docker", "image": f"pedecure:{__version__}"},
        "inputs": inputs,
        "output-files": [
            {
                "id": "Derivatives",
                "name": "Derivatives",
                "description": "A BIDS derivatives dataset: scores, loadings, the model and the report.",
                "path-template": "[OutputLocation]",
                "optional": True,  # --help, --version and --dry-run write nothing
            }
        ],
        "error-codes": [{"code": code, "description": meaning} for code, meaning in exit_codes().items()],
        "suggested-resources": {"cpu-cores": 2, "ram": 4, "walltime-estimate": 1800},
        "tags": {"domain": ["neuroimaging", "bids"]},
        "custom": {"BIDSAppSpecVersion": "0.1.0.dev", "OutputDataSpecification": ["BIDS-Derivatives"]},
    }
    return json.dumps(content, indent=2)


def exit_codes() -> dict[int, str]:
    return {error.exit_code: str(error.__doc__) for error in PedecureError.__subclasses__()}


def _input(action: Action) -> dict[str, Any]:
    identifier = _IDS.get(action.dest) or action.dest.title().replace("_", "")
    entry: dict[str, Any] = {
        "id": identifier,
        "name": action.dest.replace("_", " ").capitalize(),
        "description": action.help,
        "value-key": f"[{identifier}]",
        "type": "Flag" if action.nargs == 0 else "File" if action.type is Path else "String",
        "optional": bool(action.option_strings),
    }
    if not action.option_strings:
        return entry | _POSITIONALS[action.dest]
    entry["command-line-flag"] = long_flag(action)
    if action.nargs == "+":
        entry["list"] = True
    if action.choices:
        entry["value-choices"] = list(action.choices)
    if isinstance(number := action.type, Number):
        entry |= {"type": "Number", "integer": number.convert is int, "minimum": number.low}
        entry |= {"maximum": number.high} if number.high < math.inf else {}
    return entry
