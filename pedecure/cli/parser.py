"""The command line's options. Defaults live in ``Settings``."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from pedecure import __version__
from pedecure.cli.values import Number, megabytes, penalty
from pedecure.errors import UsageError, suggestion

# With the names that the BIDS execution draft gives them.
LEVELS = {"participant": "participant", "group": "group", "subject": "participant", "dataset": "group"}
_USAGE = """%(prog)s BIDS_DIR OUTPUT_DIR {participant,group} [options]
       %(prog)s --demo OUTPUT_DIR"""
_EXAMPLE = (
    "example: pedecure study/derivatives/fmriprep out group --outcome diagnosis --nuisance age sex site"
)
_MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}
_FLAG: dict[str, Any] = {"action": "store_true"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: --"):
            message += ". " + suggestion(message.split()[2], self._option_string_actions)
        stop = "" if message.endswith("?") else "."
        raise UsageError(f"{message[0].upper()}{message[1:].rstrip('.')}{stop} See pedecure --help.")


def build_parser() -> Parser:
    """Options that are not given are absent from what it parses."""
    parser = Parser(
        prog="pedecure",
        usage=_USAGE,
        description="Find brain patterns that track an outcome and not nuisance variables.",
        epilog=_EXAMPLE,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "bids_dir",
        metavar="BIDS_DIR",
        nargs="?",
        default=None,
        help="a derivatives dataset, which is only read",
    )
    add("output_dir", metavar="OUTPUT_DIR", nargs="?", default=None, help="the derivatives folder to write")
    add(
        "analysis_level",
        metavar="LEVEL",
        nargs="?",
        default=None,
        help="group (or dataset) fits the model; participant (or subject) checks images and "
        "stores their features, and is optional",
    )
    add("--demo", type=Path, metavar="OUTPUT_DIR", help="build a synthetic study there and analyse it")
    add("--version", action="version", version=f"pedecure {__version__}", help="print the version")
    add("--bids-exec-spec", **_FLAG, help="print the Boutiques descriptor")
    for group in (_variables, _files, _features, _model, _evidence, _run):
        group(parser)
    return parser


def _variables(parser: Parser) -> None:
    add = parser.add_argument_group("variables").add_argument
    add("--outcome", **_MANY, metavar="TERM", help='a column name or a formulaic term, such as "I(cdr > 0)"')
    add(
        "--nuisance",
        **_MANY,
        metavar="TERM",
        help='what the pattern should not track, such as age sex "C(site)"',
    )
    add(
        "--outcome-levels",
        **_MANY,
        metavar="LEVEL",
        help="keep these groups only, the reference first (default: all, sorted)",
    )
    add(
        "--phenotypes",
        **_MANY,
        type=Path,
        metavar="FILE",
        help="tables to join by participant (default: participants.tsv and phenotype/*.tsv "
        "of BIDS_DIR or of its raw dataset)",
    )
    add("--id-column", **_MANY, metavar="NAME", help="id columns to look for, besides participant_id")
    add("--na-values", **_MANY, metavar="VALUE", help="more spellings of missing, such as -999")
    add("--where", metavar="EXPR", help='keep the rows for which this holds, such as "age >= 60"')


def _files(parser: Parser) -> None:
    add = parser.add_argument_group("which files").add_argument
    add(
        "--participant-label",
        "--subject-label",
        **_MANY,
        metavar="LABEL",
        help="these participants only, or a .txt file with one a line; sub- is optional",
    )
    add(
        "--session-label",
        **_MANY,
        metavar="LABEL",
        help="these sessions only, or a .txt file with one a line; ses- is optional",
    )
    add(
        "--select",
        **_MANY,
        metavar="KEY=VALUE",
        help="any entity, suffix, datatype or extension; KEY=none means absent",
    )
    add(
        "--bids-filter-file",
        type=Path,
        metavar="FILE",
        help='the same as JSON: {"features": {"label": "GM"}}',
    )
    add("--space", metavar="LABEL", help="select this space, or declare it for files whose names state none")
    add(
        "--pattern",
        metavar="GLOB",
        help='for names that are not BIDS, such as "mri/mwp1sub-{participant}_T1w.nii"',
    )
    add(
        "--repeated-scans",
        choices=("stop", "average", "sessions", "change"),
        help="with several runs or sessions each: stop (default), average them, keep a row per session, "
        "or analyse the change from the earlier session to the later",
    )
    add(
        "--table",
        **_MANY,
        type=Path,
        metavar="FILE",
        help="take the features from tables that hold all the participants",
    )
    add(
        "--stack",
        **_MANY,
        type=Path,
        metavar="FILE",
        help="take the features from one file that holds everyone's map, or one for each hemisphere",
    )
    add("--stack-ids", type=Path, metavar="FILE", help="whose maps the stack holds, in its order")
    add(
        "--bids-database-dir",
        type=Path,
        metavar="DIR",
        help="use only the files in this pybids index, which is made if it is not there",
    )


def _features(parser: Parser) -> None:
    add = parser.add_argument_group("features").add_argument
    add(
        "--mask",
        type=Path,
        metavar="FILE",
        help="the voxels to use (default: found from the included images)",
    )
    add(
        "--min-coverage",
        type=Number(float, 1e-6, 1),
        metavar="SHARE",
        help="the share of images in which a voxel of the default mask is not zero (default: 0.5; for "
        "lesions 0.01 and at least five people), or its mean for probseg (0.2)",
    )
    add(
        "--atlas",
        type=Path,
        metavar="FILE",
        help="use this atlas's regions: a label image, a 4D probabilistic atlas, a surface atlas, or a "
        "table of x, y, z coordinates",
    )
    add(
        "--atlas-labels",
        type=Path,
        metavar="FILE",
        help="the names of the atlas's regions (default: the TSV beside it), or of the rows of matrices "
        "with no header",
    )
    add("--region-summary", choices=("mean", "sum"), help="a region's value (default: mean)")
    add(
        "--connectivity",
        metavar="STRATEGY",
        help="with --atlas, correlate fMRIPrep's BOLD after this nilearn denoising strategy, such as simple",
    )
    add("--measure", **_MANY, metavar="NAME", help="the value columns of tables with a row per region")
    add("--drop-features", **_MANY, metavar="GLOB", help="named features to leave out")
    add(
        "--keep-features",
        **_MANY,
        metavar="GLOB",
        help="named columns to keep that do not look like features",
    )
    add(
        "--features-in",
        **_MANY,
        type=Path,
        metavar="FILE",
        help="train on just the features that these tables of a second cohort also have",
    )
    add(
        "--keep-outliers",
        **_FLAG,
        help="keep participants, and phenotype values, that lie far outside all the others",
    )
    add("--smoothing-fwhm", type=Number(float, 0, 100), metavar="MM", help="smooth each image first")
    add("--resample", **_FLAG, help="allow images on differing grids")
    add("--allow-space-mismatch", **_FLAG, help="use a mask, atlas or model stated to be in another space")
    add(
        "--standardize",
        choices=("auto", "yes", "no"),
        help="z-score the features (default: auto, which is yes for regions and tables "
        "and no for voxels and vertices)",
    )


def _model(parser: Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--method",
        choices=("pedecure", "pca", "pls", "acpca"),
        help="whose loadings, scores and model are written (default: pedecure)",
    )
    add("--n-components", type=Number(int, 1), metavar="N", help="default: 3, or as many as the data allow")
    add(
        "--penalty",
        type=penalty,
        metavar="PENALTY",
        help="auto (default: the whitened fit), or for the authors' objective: cv, published (the R "
        "package's rule), a number or inf",
    )
    add(
        "--correction", type=Number(float, 0, 1), metavar="T", help="the noise correction, with --penalty inf"
    )
    add(
        "--groups",
        metavar="COLUMN",
        help="keep these groups, such as families, whole in folds and resampling",
    )
    add("--folds", type=Number(int, 3, 100), metavar="N", help="cross-validation folds (default: 10)")
    add("--random-seed", type=Number(int, 0), metavar="N", help="default: 0")
    add(
        "--apply",
        type=Path,
        metavar="MODEL",
        help="score this dataset with a saved model; phenotypes are optional",
    )


def _evidence(parser: Parser) -> None:
    add = parser.add_argument_group("evidence").add_argument
    add(
        "--n-permutations",
        type=Number(int, 0, 10**6),
        metavar="N",
        help="0 turns the test off (default: 1000, or a large-sample test in very large studies)",
    )
    add("--permute-within", metavar="COLUMN", help="permute only inside these blocks (default: site terms)")
    add(
        "--n-bootstraps",
        type=Number(int, 0, 10**4),
        metavar="N",
        help="half-samples for the stability maps; 0 turns them off "
        "(default: 100, or a jackknife in large studies)",
    )
    add("--tfce", **_FLAG, help="add threshold-free cluster enhancement to the feature-wise tests")
    add("--label-atlas", type=Path, metavar="FILE", help="name the clusters by this atlas's regions")
    add(
        "--mesh",
        **_MANY,
        type=Path,
        metavar="FILE",
        help="the surfaces that vertices lie on, left then right",
    )
    add(
        "--resampling-study",
        type=Number(int, 0, 10**5),
        metavar="N",
        help="train every method on N confounded samples and test it on balanced ones",
    )
    add(
        "--study-train-size", type=Number(int, 10), metavar="N", help="default: 200, or less in small studies"
    )
    add("--study-test-size", type=Number(int, 6), metavar="N", help="default: 80, or less in small studies")
    add(
        "--study-bias",
        type=Number(float, 0, 100),
        metavar="B",
        help="how strongly training samples are confounded (default: 2)",
    )


def _run(parser: Parser) -> None:
    add = parser.add_argument_group("outputs and resources").add_argument
    add(
        "--name",
        metavar="LABEL",
        help="the outputs' desc- label (default: from the outcome or the applied model)",
    )
    add("--dry-run", **_FLAG, help="show the sample, files and coding, then stop")
    add("--no-report", **_FLAG, help="skip the HTML report and figures")
    add("--overwrite", **_FLAG, help="replace a different analysis of the same name")
    add(
        "--nprocs",
        "--n-cpus",
        "--nthreads",
        type=Number(int, 1),
        metavar="N",
        help="threads, BLAS included (default: the CPUs given to the job)",
    )
    add(
        "--mem-mb",
        "--mem",
        type=megabytes,
        metavar="MB",
        help="features that do not fit in this are kept on disk (default: the job's or the machine's memory)",
    )
    add(
        "-w",
        "--work-dir",
        type=Path,
        metavar="DIR",
        help="keep the features here while running, so that a killed run can resume",
    )
    add("--dask-scheduler", metavar="ADDRESS", help="read files and scan the features on this Dask cluster")
    add("-v", "--verbose", action="count", help="say more, and show tracebacks")
    add(
        "--skip-bids-validation",
        "--skip-bids-validator",
        **_FLAG,
        help="accepted for launchers; nothing is validated",
    )
    add("--notrack", **_FLAG, help="accepted for launchers; nothing is ever tracked")
