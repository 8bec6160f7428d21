"""The program: parse, run, and turn a user's mistake into a short message and an exit code."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from typing import Any

from pedecure.cli.arguments import parse, require_inputs, to_settings
from pedecure.cli.descriptor import descriptor
from pedecure.errors import InputOutputError, PedecureError, UsageError
from pedecure.resources import available_cpus, start_native_pools_with

_INTERRUPTED = 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    """Run with these arguments, or else as the process, and return the exit code."""
    is_process = argv is None
    if argv is None:
        argv = sys.argv[1:]
        # Exiting in the ordinary way lets scratch files be removed when a scheduler ends the job.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        # The collector would otherwise take a third of the time that importing the libraries does.
        gc.set_threshold(200_000)
    verbose = False
    try:
        given = parse(argv)
        if is_process:
            start_native_pools_with(given.get("nprocs") or available_cpus())
        verbose = "verbose" in given
        with _printing(verbose):
            execute(given)
    except (PedecureError, OSError, MemoryError) as error:
        if verbose:
            sys.excepthook(type(error), error, error.__traceback__)
        advice = (
            "Out of memory. Give the job more, or lower --mem-mb."
            if isinstance(error, MemoryError)
            else error
        )
        print(f"pedecure: error: {advice}", file=sys.stderr)
        return getattr(error, "exit_code", InputOutputError.exit_code)
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def execute(given: dict[str, Any]) -> None:
    """Run the parsed options."""
    if "bids_exec_spec" in given:
        print(descriptor())
        return
    if folder := given.pop("demo", None):
        if "bids_dir" in given:
            raise UsageError("--demo takes only an output folder: pedecure --demo OUTPUT_DIR.")
        from pedecure.outputs.folder import check_folder
        from pedecure.workflow.demo import OPTIONS, build_demo, demo_dataset

        given = (
            OPTIONS
            | given
            | {"bids_dir": demo_dataset(folder), "output_dir": folder, "analysis_level": "group"}
        )
        check_folder(to_settings(given))
        build_demo(folder)
    settings = to_settings(given)
    require_inputs(settings)
    from pedecure.workflow.run import run_settings

    run_settings(settings)


@contextmanager
def _printing(verbose: bool) -> Iterator[None]:
    """Messages go to standard output, and warnings to standard error."""
    log = logging.getLogger("pedecure")
    if isinstance(sys.stdout, TextIOWrapper):  # a cluster's locale may lack the letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    messages, warnings = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
    messages.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings.setLevel(logging.WARNING)
    warnings.setFormatter(logging.Formatter("Warning: %(message)s"))
    earlier = log.level, log.handlers
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.handlers = [*log.handlers, messages, warnings]
    try:
        yield
    finally:
        log.setLevel(earlier[0])
        log.handlers = earlier[1]
