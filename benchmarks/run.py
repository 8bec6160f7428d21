"""Every benchmark, as Markdown tables of ratios from one run. Nothing else should be running.

    PEDECURE_TEST_DATA=DIR python -m benchmarks.run [--folder DIR] [SECTION ...]

Inputs are made in the folder and reused. The section `scale` needs 30 GB of disk and 12 GB of memory.
Each time is the best of three, or of PEDECURE_BENCHMARK_REPEATS.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import breadth, headline, input_kinds, scale, table_kinds
from benchmarks.bench import Inputs

SECTIONS = {
    "app": headline.app,
    "release": headline.release,
    "designs": headline.designs,
    "fit": headline.fit,
    "evidence": headline.evidence,
    "reading": scale.reading,
    "growth": scale.growth,
    "scale": scale.beyond_memory,
    "kinds": input_kinds.table,
    "tables": table_kinds.table,
    "breadth": breadth.table,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "pedecure-benchmarks")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(options.folder.resolve())
    for section in options.sections:
        SECTIONS[section](inputs)


if __name__ == "__main__":
    main()
