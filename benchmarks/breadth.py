"""Every feature space, method and step through both interfaces, on a small and a large input."""

from functools import partial

import pedecure
from benchmarks import input_kinds
from benchmarks.bench import PEDECURE, call, heading, process, save_people, simulated

_MODEL = {"outcome": ["score"], "nuisance": ["age", "sex"]}
_CORE = _MODEL | {"no_report": True, "n_permutations": 0, "n_bootstraps": 0}
_SIZES = (40, 600)


def table(inputs):
    columns = [f"{interface}, n = {n}" for n in _SIZES for interface in ("Python", "Command line")]
    heading("Whole runs", "Work", *columns)
    by_size = [_runs(inputs, n) for n in _SIZES]
    for work in by_size[0]:
        costs = [cost for runs in by_size if work in runs for cost in _both(inputs, *runs[work])]
        print(f"| {work} | {' | '.join(f'{cost.seconds:.2f} s' for cost in costs)} |", flush=True)


def _runs(inputs, n):
    maps, mask, atlas = inputs.grey_matter(n)
    voxels = _CORE | {"mask": mask}
    model = pedecure.run(maps, inputs.folder / f"model-{n}", **voxels) / "desc-score_model.npz"
    runs = {
        "Voxels": (maps, "group", voxels),
        "with the permutation test": (maps, "group", voxels | {"n_permutations": 1000}),
        "with stability maps": (maps, "group", voxels | {"n_bootstraps": 100}),
        "with the report": (maps, "group", voxels | {"no_report": False}),
        **{
            f"`--method {name}`": (maps, "group", voxels | {"method": name})
            for name in ("pca", "pls", "acpca")
        },
        "`--smoothing-fwhm 6`": (maps, "group", voxels | {"smoothing_fwhm": 6}),
        "`--apply`": (maps, "group", {"apply": model}),
        "Participant level": (maps, "participant", {"mask": mask}),
        "Regions": (maps, "group", _CORE | {"atlas": atlas}),
    }
    for make in input_kinds.CASES:
        if make is input_kinds.bold and n != _SIZES[0]:
            continue  # it is bound by inflating, and large series take minutes to write
        root = inputs.folder / f"{make.__name__}-{n}"
        root.mkdir(exist_ok=True)
        case = make(root)
        if not (root / "data/participants.tsv").exists():
            input_kinds.write_dataset(case, root / "data", n)
            save_people(root / "data", *simulated(n, 1)[1:])
        runs[make.__name__] = (root / "data", "group", _CORE | case.options)
    return runs


def _both(inputs, dataset, level, options):
    """Python is timed with its libraries loaded; the command line includes loading them."""
    arguments = [
        part
        for name, value in options.items()
        if value is not False
        for part in (
            f"--{name}",
            *(value if isinstance(value, list | tuple) else [] if value is True else [value]),
        )
    ]
    python = call(partial(pedecure.run, dataset, inputs.out, level, **options))
    return python, process(*PEDECURE, dataset, inputs.out, level, *arguments)
