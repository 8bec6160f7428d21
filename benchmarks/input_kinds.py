"""Each kind of input against the loop a user would write, and file discovery against BIDSLayout.

Both sides run in this process on the same cached files, after one run that loads their libraries.
Ours is timed from the selected files to the feature matrix, and the two matrices must agree.
"""

import json
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from bids import BIDSLayout
from nibabel import cifti2, gifti
from nilearn.connectome import ConnectivityMeasure
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker, NiftiMapsMasker, NiftiSpheresMasker

from benchmarks.bench import Cost, heading, row
from pedecure.dataset.selection import select_scans
from pedecure.features.extraction import extract
from pedecure.features.group_tables import read_group_tables
from pedecure.features.kinds import define_space
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace
from pedecure.tables.ids import plain
from pedecure.workflow.sources import open_source

RNG = np.random.default_rng(0)
MESH = 32_492
FSAVERAGE = 163_842
GRID, AFFINE = (91, 109, 91), np.diag([2.0, 2, 2, 1])


@dataclass(frozen=True)
class Case:
    """``write`` makes a participant's files from a path prefix; ``read`` is the usual way to read them.

    A nilearn ``masker``, which takes everyone's files at once, may stand in place of ``read``.
    """

    people: int
    target: float
    write: Callable[[str], None]
    read: Callable[[tuple[Path, ...]], Any] | None
    options: dict[str, Any] = field(default_factory=dict)
    masker: Any = None


def names(count: int) -> list[str]:
    return [f"region{index}" for index in range(count)]


def dscalar(root: Path) -> Case:
    cortex = [
        cifti2.BrainModelAxis.from_surface(np.arange(29_706), MESH, f"Cortex{s}") for s in ("Left", "Right")
    ]
    brain = cortex[0] + cortex[1] + cifti2.BrainModelAxis.from_mask(np.ones((32, 32, 31)), "other", np.eye(4))
    header = cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis(["thickness"]), brain))

    def write(prefix: str) -> None:
        values = RNG.uniform(1, 4, (1, len(brain))).astype(np.float32)
        nib.save(cifti2.Cifti2Image(values, header), f"{prefix}_space-fsLR_thickness.dscalar.nii")

    return Case(100, 1, write, lambda files: cifti2.load(files[0]).get_fdata()[0])


def gifti_pairs(root: Path) -> Case:
    def write(prefix: str) -> None:
        for side in "LR":
            array = gifti.GiftiDataArray(RNG.uniform(1, 4, MESH).astype(np.float32))
            nib.save(
                gifti.GiftiImage(darrays=[array]), f"{prefix}_hemi-{side}_space-fsLR_thickness.shape.gii"
            )

    return Case(400, 3, write, lambda files: np.concatenate([nib.load(path).agg_data() for path in files]))


def overlays(root: Path) -> Case:
    def write(prefix: str) -> None:
        for side in "lr":
            values = RNG.uniform(1, 4, (FSAVERAGE, 1, 1)).astype(np.float32)
            nib.save(nib.MGHImage(values, np.eye(4)), Path(prefix).parent / f"{side}h.thickness.mgh")

    def read(files: tuple[Path, ...]) -> Any:
        return np.concatenate([nib.load(path).get_fdata().ravel() for path in files])

    return Case(200, 1, write, read, {"pattern": "{participant}/?h.thickness.mgh"})


def parcels() -> cifti2.ParcelsAxis:
    cortex = cifti2.BrainModelAxis.from_surface(np.arange(MESH), MESH, "CortexLeft")
    return cifti2.ParcelsAxis.from_brain_models(
        [(name, cortex[at::360]) for at, name in enumerate(names(360))]
    )


def pscalar(root: Path) -> Case:
    header = cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis(["thickness"]), parcels()))

    def write(prefix: str) -> None:
        values = RNG.uniform(1, 4, (1, 360)).astype(np.float32)
        nib.save(cifti2.Cifti2Image(values, header), f"{prefix}_thickness.pscalar.nii")

    return Case(100, 1, write, lambda files: cifti2.load(files[0]).get_fdata()[0])


def correlations(size: int) -> Any:
    return np.corrcoef(RNG.normal(size=(size, 50)))


def pconn(root: Path) -> Case:
    header, upper = cifti2.Cifti2Header.from_axes((parcels(),) * 2), np.triu_indices(360, 1)

    def write(prefix: str) -> None:
        nib.save(cifti2.Cifti2Image(correlations(360).astype(np.float32), header), f"{prefix}_fc.pconn.nii")

    return Case(100, 1, write, lambda files: cifti2.load(files[0]).get_fdata()[upper])


def npy(root: Path) -> Case:
    upper = np.triu_indices(400, 1)

    def write(prefix: str) -> None:
        np.save(f"{prefix}_fc.npy", correlations(400))

    return Case(200, 1, write, lambda files: np.load(files[0])[upper])


def headerless(root: Path) -> Case:
    upper = np.triu_indices(400, 1)

    def write(prefix: str) -> None:
        np.savetxt(f"{prefix}_connectome.csv", np.abs(correlations(400)) * 900, fmt="%.15g", delimiter=",")

    return Case(100, 1, write, lambda files: np.loadtxt(files[0], delimiter=",")[upper])


def streamline_counts(root: Path) -> Case:
    """MRtrix fills one triangle, with many zeros."""
    upper = np.triu_indices(400, 1)

    def write(prefix: str) -> None:
        counts = np.triu(RNG.poisson(0.7, (400, 400)) * RNG.integers(1, 300, (400, 400)))
        np.savetxt(f"{prefix}_connectome.csv", counts, fmt="%d", delimiter=",")

    return Case(200, 1, write, lambda files: np.loadtxt(files[0], delimiter=",")[upper])


def brain(width: float = 36) -> Any:
    """A ball of voxels, about as many as a brain has at 2 mm."""
    return np.linalg.norm(np.moveaxis(np.indices(GRID), 0, -1) - 45, axis=-1) < width


def write_volume(prefix: str) -> None:
    values = RNG.uniform(1, 4, GRID).astype(np.float32) * brain()
    nib.save(nib.Nifti1Image(values, AFFINE), f"{prefix}_space-MNI_cbf.nii.gz")


def soft_maps(root: Path) -> Case:
    maps = np.zeros((*GRID, 64), np.float32)
    for at, (x, y, z) in enumerate(RNG.integers(15, 55, (64, 3))):
        maps[x : x + 20, y : y + 20, z : z + 20, at] = RNG.random((20, 20, 20))
    nib.save(nib.Nifti1Image(maps, AFFINE), atlas := root / "maps.nii.gz")
    return Case(50, 1, write_volume, None, {"atlas": atlas}, NiftiMapsMasker(atlas, standardize=None))


def spheres(root: Path) -> Case:
    seeds = pd.DataFrame(RNG.integers(55, 125, (264, 3)), columns=list("xyz"))
    seeds.to_csv(atlas := root / "seeds.tsv", sep="\t", index=False)
    masker = NiftiSpheresMasker(seeds.to_numpy(), 5, allow_overlap=True, standardize=None)
    return Case(50, 1, write_volume, None, {"atlas": atlas}, masker)


def one_row(root: Path) -> Case:
    def write(prefix: str) -> None:
        table = pd.DataFrame(RNG.uniform(1, 4, (1, 456)), columns=names(456))
        table.to_csv(f"{prefix}_stat-alff_bold.tsv", sep="\t", index=False)

    return Case(1000, 1, write, lambda files: pd.read_csv(files[0], sep="\t").iloc[0])


def row_per_region(root: Path) -> Case:
    def write(prefix: str) -> None:
        table = pd.DataFrame(RNG.uniform(1, 4, (68, 4)), names(68), ["volume", "thickness", "area", "curv"])
        table.round(3).to_csv(f"{prefix}_stats.tsv", sep="\t", index_label="name")

    def read(files: tuple[Path, ...]) -> pd.Series:
        return pd.read_csv(files[0], sep="\t", index_col="name")["thickness"]

    return Case(1000, 1, write, read, {"measure": ("thickness",)})


def freesurfer(root: Path) -> Case:
    header = "StructName NumVert SurfArea GrayVol ThickAvg ThickStd MeanCurv GausCurv FoldInd CurvInd"

    def write(prefix: str) -> None:
        (folder := Path(prefix).parent / "stats").mkdir()
        for side in "lr":
            rows = pd.DataFrame(RNG.uniform(1, 4, (34, 9)), names(34)).round(3).to_csv(sep=" ", header=False)
            (folder / f"{side}h.aparc.stats").write_text(
                "# comment\n" * 58 + f"# ColHeaders {header}\n{rows}"
            )

    def read(files: tuple[Path, ...]) -> Any:
        tables = (pd.read_csv(path, sep=r"\s+", comment="#", names=header.split()) for path in files)
        return np.concatenate([table["ThickAvg"] for table in tables])

    return Case(1000, 1, write, read)


def matrices(root: Path) -> Case:
    def write(prefix: str) -> None:
        matrix = pd.DataFrame(RNG.normal(size=(50, 456)), columns=names(456)).corr()
        matrix.to_csv(f"{prefix}_relmat.tsv", sep="\t", index_label="Node")

    def read(files: tuple[Path, ...]) -> Any:
        return pd.read_csv(files[0], sep="\t", index_col="Node").to_numpy()[np.triu_indices(456, 1)]

    return Case(100, 1, write, read)


def bold(root: Path) -> Case:
    volumes, affine = 150, np.diag([3.0, 3, 3, 1])
    labels = np.pad(
        np.arange(1, 101, dtype=np.int16).reshape(5, 5, 4).repeat(8, 0).repeat(10, 1).repeat(10, 2), 12
    )
    nib.save(nib.Nifti1Image(labels, affine), atlas := root / "atlas.nii.gz")
    signals = [*(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"), "csf", "white_matter"]
    columns = [s + p for s in signals for p in ("", "_derivative1", "_power2", "_derivative1_power2")]
    columns += ["cosine00", "framewise_displacement"]
    masker = NiftiLabelsMasker(atlas, standardize="zscore_sample").fit()

    def write(prefix: str) -> None:
        series = RNG.standard_normal((*labels.shape, volumes), np.float32) * (labels > 0)[..., None]
        nib.save(nib.Nifti1Image(series, affine), f"{prefix}_task-rest_space-MNI_desc-preproc_bold.nii.gz")
        confounds = pd.DataFrame(RNG.normal(size=(volumes, len(columns))), columns=columns)
        confounds.to_csv(f"{prefix}_task-rest_desc-confounds_timeseries.tsv", sep="\t", index=False)

    def read(files: tuple[Path, ...]) -> Any:
        confounds, retained = load_confounds_strategy(str(files[0]), denoise_strategy="simple")
        series = masker.transform(files[0], confounds=confounds, sample_mask=retained)
        return ConnectivityMeasure(kind="correlation").fit_transform([series])[0][np.triu_indices(100, 1)]

    return Case(12, 3, write, read, {"atlas": atlas, "connectivity": "simple"})


CASES = (
    dscalar, gifti_pairs, overlays, pscalar, soft_maps, spheres, one_row, row_per_region, freesurfer,
    matrices, headerless, streamline_counts, npy, pconn, bold,
)  # fmt: skip


def write_dataset(case: Case, root: Path, people: int) -> None:
    for name in (f"sub-{index:05}" for index in range(people)):
        (root / name).mkdir(parents=True)
        case.write(f"{root}/{name}/{name}")


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result


def time_reading(case: Case, root: Path, people: int) -> tuple[float, float]:
    write_dataset(case, root, people)
    settings = Settings(root, root / "out", **case.options)
    selection = select_scans(settings)

    def ours() -> Any:
        with Workplace("benchmark", settings.output_dir, settings.work_dir, settings.mem_mb) as workplace:
            return extract(define_space(selection, settings, workplace), selection.scans, workplace).matrix

    def usual() -> Any:
        if not case.read:
            return case.masker.fit_transform([scan.acquisitions[0][0] for scan in selection.scans])
        return np.array([case.read(scan.acquisitions[0]) for scan in selection.scans])

    expected = usual()
    _, found = ours().scan(lambda block, _: (np.zeros(1), block), "Checking")
    np.testing.assert_allclose(found, expected, atol=1e-4)
    return timed(usual)[0], timed(ours)[0]


def time_stack(root: Path, people: int, skeleton: bool) -> tuple[float, float]:
    """A 4D image of whole brains or of thin skeletons, against loading it whole and masking it."""
    inside = brain() & ~brain(33) if skeleton else brain()
    values = np.zeros((*GRID, people), np.float32)
    values[inside] = RNG.uniform(1, 4, (inside.sum(), people))
    nib.save(nib.Nifti1Image(values, AFFINE), stack := root / "all.nii.gz")
    nib.save(nib.Nifti1Image(inside.astype(np.uint8), AFFINE), mask := root / "mask.nii.gz")
    (ids := root / "ids.txt").write_text("".join(f"{index:05}\n" for index in range(people)))

    def ours() -> Any:
        source = open_source(Settings(root, root / "out", stack=(stack,), stack_ids=ids, mask=mask))
        with ExitStack() as scratch:
            return source.read(source.rows, (), scratch).matrix

    def usual() -> Any:
        return nib.load(stack).get_fdata(dtype=np.float32)[nib.load(mask).get_fdata() > 0].T

    np.testing.assert_array_equal(ours().scan(lambda block, _: (np.zeros(1), block), "Checking")[1], usual())
    return timed(usual)[0], timed(ours)[0]


def time_group_table(root: Path, people: int, width: int, ending: str) -> tuple[float, float]:
    ids = pd.Index([f"sub-{index:05}" for index in range(people)], name="participant_id")
    table = pd.DataFrame(RNG.uniform(1, 4, (people, width)).round(4), ids, names(width))
    table.to_csv(path := root / f"table{ending}", sep="\t")

    def ours() -> Any:
        plain.cache_clear()  # a real run meets its headings for the first time
        tables = read_group_tables(Settings(root, root / "out", table=(path,)))
        return tables.take(tables.rows, ())[0]

    np.testing.assert_allclose(ours(), table)
    return timed(lambda: pd.read_csv(path, sep="\t", index_col=0).to_numpy())[0], timed(ours)[0]


def time_discovery(root: Path, people: int) -> tuple[float, float]:
    """An fMRIPrep tree with 300 files per participant."""
    description = {"Name": "x", "BIDSVersion": "1.9.0", "GeneratedBy": [{"Name": "fMRIPrep"}]}
    (root / "dataset_description.json").write_text(json.dumps(description | {"DatasetType": "derivative"}))
    files = [
        f"anat/{{}}_{s}label-{t}_probseg.nii.gz" for s in ("", "space-MNI_") for t in ("GM", "WM", "CSF")
    ]
    endings = ["boldref.nii.gz", "desc-brain_mask.nii.gz", "desc-brain_mask.json", "desc-aseg_dseg.nii.gz"]
    endings += ["desc-preproc_bold.nii.gz", "desc-preproc_bold.json", "desc-aparcaseg_dseg.nii.gz"]
    files += [
        f"func/{{}}_task-a_run-{r}_space-{s}_{e}" for r in range(21) for s in ("MNI", "T1w") for e in endings
    ]
    for who in (f"sub-{index}" for index in range(people)):
        for folder in ("anat", "func"):
            (root / who / folder).mkdir(parents=True)
        for name in files:
            (root / who / name.format(who)).write_text("{}" if name.endswith(".json") else "")
    ours, selection = timed(lambda: select_scans(Settings(root, root / "out")))
    query = {"label": "GM", "space": "MNI", "return_type": "filename"}
    usual, expected = timed(lambda: BIDSLayout(root, validate=False, is_derivative=True).get(**query))
    assert {str(scan.acquisitions[0][0]) for scan in selection.scans} == set(expected)
    return usual, ours


def table(_) -> None:
    heading("Reading each kind of input")
    for make in CASES:
        with tempfile.TemporaryDirectory() as folder:
            case = make(root := Path(folder).resolve())
            usual, ours = time_reading(case, root, case.people)
        row(
            f"{make.__name__}, n = {case.people}",
            "the usual loop",
            Cost(usual),
            Cost(ours),
            f"{case.target}×",
        )
    for skeleton in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            usual, ours = time_stack(Path(folder), 100, skeleton)
        row(f"stack of 100 {'skeletons' if skeleton else 'brains'}", "nibabel", Cost(usual), Cost(ours), "1×")
    for people, width, ending, target in ((5000, 500, ".tsv", 1), (150, 15_000, ".tsv.gz", 3)):
        with tempfile.TemporaryDirectory() as folder:
            usual, ours = time_group_table(Path(folder), people, width, ending)
        row(f"group table, {people} × {width:,}, `{ending}`", "pandas", Cost(usual), Cost(ours), f"{target}×")
    with tempfile.TemporaryDirectory() as folder:
        usual, ours = time_discovery(Path(folder).resolve(), 1000)
    row("Finding 1000 among 300,000 files", "`BIDSLayout`", Cost(usual), Cost(ours), "20×")
