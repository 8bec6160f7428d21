"""Small studies of every kind of input, each written from a known matrix of features."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel import cifti2, gifti

from pedecure.dataset.selection import select_scans
from pedecure.features.kinds import define_space
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace

AFFINE = np.diag([2.0, 2, 2, 1])
SHAPE = (4, 3, 2)
REGIONS = ["insula", "cuneus", "precentral", "fusiform"]
VOLUME_LABELS = np.repeat([3, 5, 8, 9], 6).reshape(SHAPE).astype(np.int16)
MESH = 10
BRAIN = (
    cifti2.BrainModelAxis.from_surface(np.arange(1, MESH), MESH, "CortexLeft")
    + cifti2.BrainModelAxis.from_surface(np.arange(MESH - 1), MESH, "CortexRight")
    + cifti2.BrainModelAxis.from_mask(np.arange(24).reshape(SHAPE) < 6, "ThalamusLeft", AFFINE)
)
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


@dataclass
class Study:
    """``features`` is what must be read, with a row per participant, or None where nilearn is the judge."""

    root: Path
    options: dict
    features: np.ndarray | None


def define(root, read_ahead=None, **options):
    """The definition of a dataset's feature space, and the files of each participant.

    The rows that defining it has read are added to ``read_ahead``.
    """
    settings = Settings(root, root / "out", **options)
    selection = select_scans(settings)
    with Workplace("test", settings.output_dir, settings.work_dir, settings.mem_mb) as workplace:
        definition = define_space(selection, settings, workplace)
    if read_ahead is not None:
        read_ahead.update(workplace.read_ahead)
    return definition, [scan.acquisitions[0] for scan in selection.scans]


def planted(n, width):
    """Positive values, exact in single precision, of which the first three are higher in odd rows."""
    values = np.random.default_rng(width).normal(10, 1, (n, width))
    values[1::2, :3] += 4
    return np.round(values * 64) / 64


def file_of(root, index, ending):
    path = root / f"sub-{index:02d}" / f"sub-{index:02d}_{ending}"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_phenotypes(root, people):
    rows = [(who, "ab"[i % 2], 20 + 7 * i % 31) for i, who in enumerate(people)]
    table = pd.DataFrame(rows, columns=["participant_id", "group", "age"])
    table.to_csv(root / "participants.tsv", sep="\t", index=False)


def write_volume(path, values, affine=AFFINE):
    nib.save(nib.Nifti1Image(values, affine), path)
    return path


def write_afni(path, stored, factor):
    path.with_suffix(".BRIK").write_bytes(stored.astype("<i2").tobytes(order="F"))
    attributes = {
        ("integer", "DATASET_RANK"): "3 1",
        ("integer", "DATASET_DIMENSIONS"): " ".join(map(str, stored.shape)),
        ("integer", "BRICK_TYPES"): "1",
        ("float", "BRICK_FLOAT_FACS"): str(factor),
        ("float", "DELTA"): "1 1 1",
        ("float", "IJK_TO_DICOM_REAL"): "1 0 0 0 0 1 0 0 0 0 1 0",
        ("string", "BYTEORDER_STRING"): "'LSB_FIRST~",
    }
    blocks = [
        f"\ntype = {kind}-attribute\nname = {name}\ncount = {len(text.split())}\n{text}\n"
        for (kind, name), text in attributes.items()
    ]
    path.write_text("".join(blocks))


def write_cifti(path, values, brain=BRAIN, names=None):
    table = {key: (name, (0, 0, 0, 1)) for key, name in (names or {}).items()}
    rows = np.atleast_2d(values).astype(np.float32)
    maps = cifti2.LabelAxis(["atlas"], table) if names else cifti2.ScalarAxis([path.name] * len(rows))
    nib.save(cifti2.Cifti2Image(rows, (maps, brain)), path)
    return path


def write_gifti(path, values, names=None, **storage):
    array = gifti.GiftiDataArray(np.asarray(values, np.int32 if names else np.float32), **storage)
    image = gifti.GiftiImage(darrays=[array])
    for key, name in (names or {}).items():
        image.labeltable.labels.append(label := gifti.GiftiLabel(key))
        label.label = name
    nib.save(image, path)
    return path


def write_stats(folder, thickness, volumes, etiv):
    """``thickness`` has a row per hemisphere and a column for each of REGIONS."""
    (folder / "stats").mkdir(parents=True, exist_ok=True)
    for side, row in zip("lr", thickness, strict=True):
        (folder / f"stats/{side}h.aparc.stats").write_text(
            "# Measure Cortex, MeanThickness, Mean Thickness, 2.5, mm\n"
            "# Measure Cortex, CortexVol Total cortical gray matter volume, 4000.5, mm^3\n"
            "# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg\n"
            + "".join(f"{name}   9  {100 * t}  {t + 1}  {t}\n" for name, t in zip(REGIONS, row, strict=True))
        )
    (folder / "stats/aseg.stats").write_text(
        f"# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, {etiv}, mm^3\n"
        f"# NRows {len(volumes)}\n# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean\n"
        + "".join(f"  {i} {i} 7 {v} {name} 80.5\n" for i, (name, v) in enumerate(volumes.items()))
    )


def volume_atlas(root):
    names = pd.DataFrame({"index": [3, 5, 8, 9], "name": REGIONS})
    names.to_csv(root / "atlas-A_dseg.tsv", sep="\t", index=False)
    return write_volume(root / "tpl-MNI_atlas-A_dseg.nii.gz", VOLUME_LABELS)


def voxels(root, n):
    values = planted(n, 24)
    for i, row in enumerate(values):
        write_volume(file_of(root, i, "space-MNI_cbf.nii.gz"), row.reshape(SHAPE).astype(np.float32))
    return Study(root, {}, values)


def regions(root, n):
    values = voxels(root, n).features
    return Study(root, {"atlas": volume_atlas(root)}, values.reshape(n, 4, 6).mean(axis=2))


def soft_atlas(root):
    """Four maps that overlap, stored as percentages."""
    maps = np.random.default_rng(0).integers(0, 10, (*SHAPE, 4)) + 90 * (
        VOLUME_LABELS[..., None] == [3, 5, 8, 9]
    )
    return write_volume(root / "tpl-MNI_atlas-M_probseg.nii.gz", maps.astype(np.uint8))


def coordinates(root):
    table = pd.DataFrame({"name": REGIONS, "x": [0, 2, 4, 6], "y": 2, "z": 1, "radius": 2.5})
    table.to_csv(root / "seeds.tsv", sep="\t", index=False)
    return root / "seeds.tsv"


def soft_maps(root, n):
    values, atlas = voxels(root, n).features, soft_atlas(root)
    weights = np.linalg.lstsq(nib.load(atlas).get_fdata().reshape(24, 4), values.T)[0].T
    return Study(root, {"atlas": atlas}, weights)


def spheres(root, n):
    values = voxels(root, n).features
    places = 2 * np.indices(SHAPE).reshape(3, -1).T
    means = [values[:, np.linalg.norm(places - [x, 2, 1], axis=1) <= 2.5].mean(axis=1) for x in (0, 2, 4, 6)]
    return Study(root, {"atlas": coordinates(root)}, np.column_stack(means))


def cifti(root, n):
    values = planted(n, len(BRAIN))
    for i, row in enumerate(values):
        write_cifti(file_of(root, i, "space-fsLR_den-91k_thickness.dscalar.nii"), row)
    return Study(root, {}, values)


def cifti_regions(root, n):
    values = cifti(root, n).features
    names = dict(zip([0, 3, 5, 8, 9], ["???", *REGIONS], strict=True))
    atlas = write_cifti(root / "tpl-fsLR_atlas-B_dseg.dlabel.nii", VOLUME_LABELS.ravel(), names=names)
    return Study(root, {"atlas": atlas}, values.reshape(n, 4, 6).mean(axis=2))


def gifti_pairs(root, n):
    """The first vertex of each hemisphere is the medial wall."""
    values = planted(n, 2 * (MESH - 1))
    for i, row in enumerate(values):
        for side, half in zip("LR", np.split(row, 2), strict=True):
            write_gifti(file_of(root, i, f"hemi-{side}_space-fsaverage_thickness.shape.gii"), [0, *half])
    return Study(root, {}, values)


def gifti_regions(root, n):
    values = gifti_pairs(root, n).features
    for side in "rl":
        names = dict(enumerate(["unknown", *REGIONS[:3]]))
        atlas = write_gifti(root / f"{side}h.aparc.label.gii", [0, *np.repeat([1, 2, 3], 3)], names)
    return Study(root, {"atlas": atlas}, values.reshape(n, 6, 3).mean(axis=2))


def write_overlay(path, values):
    nib.save(nib.MGHImage(np.asarray(values, np.float32).reshape(-1, 1, 1), np.eye(4)), path)
    return path


def write_annotation(path, labels, names):
    colours = np.array([[10 + 9 * i, 5, 25, 0] for i in range(len(names))])
    nib.freesurfer.write_annot(path, np.asarray(labels), colours, names)
    return path


def overlays(root, n):
    values = planted(n, 2 * (MESH - 1))
    for i, row in enumerate(values):
        for side, half in zip("lr", np.split(row, 2), strict=True):
            write_overlay(file_of(root, i, "").with_name(f"{side}h.thickness.fsaverage.mgh"), [0, *half])
    return Study(root, {"pattern": "{participant}/?h.thickness.fsaverage.mgh"}, values)


def annotated_overlays(root, n):
    study = overlays(root, n)
    for side in "rl":
        labels = [0, *np.repeat([1, 2, 3], 3)]
        atlas = write_annotation(root / f"{side}h.aparc.annot", labels, ["unknown", *REGIONS[:3]])
    return Study(root, study.options | {"atlas": atlas}, study.features.reshape(n, 6, 3).mean(axis=2))


def cifti_pairs(root, n):
    values = planted(n, 2 * (MESH - 1))
    for i, row in enumerate(values):
        for side, part in (("L", slice(MESH - 1)), ("R", slice(MESH - 1, 2 * (MESH - 1)))):
            path = file_of(root, i, f"hemi-{side}_space-fsLR_thickness.dscalar.nii")
            write_cifti(path, row[part], BRAIN[part])
    return Study(root, {}, values)


def parcels(order):
    return cifti2.ParcelsAxis.from_brain_models([(REGIONS[k], BRAIN[6 * k : 6 * k + 6]) for k in order])


def pscalar(root, n):
    values = planted(n, 4)
    for i, row in enumerate(values):
        order = np.roll(range(4), i)
        image = cifti2.Cifti2Image(row[None, order].astype("f4"), (cifti2.ScalarAxis(["a"]), parcels(order)))
        nib.save(image, file_of(root, i, "space-fsLR_thickness.pscalar.nii"))
    return Study(root, {}, values)


def one_row(root, n):
    values = planted(n, 4)
    for i, row in enumerate(values):
        table = pd.DataFrame([row], columns=REGIONS).iloc[:, np.roll(range(4), i)]
        table.to_csv(file_of(root, i, "space-fsLR_atlas-A_stat-alff_bold.tsv"), sep="\t", index=False)
    return Study(root, {}, values)


def row_per_region(root, n):
    values = planted(n, 4)
    for i, row in enumerate(values):
        table = pd.DataFrame({"name": REGIONS, "area": row[::-1], "volume": row}).iloc[np.roll(range(4), i)]
        table.to_csv(file_of(root, i, "desc-DK_stats.tsv"), sep="\t", index=False)
    return Study(root, {"measure": ("volume",)}, values)


def painted(root, n):
    return Study(root, {"atlas": volume_atlas(root)}, one_row(root, n).features)


def painted_surface(root, n):
    atlas = cifti_regions(root, 0).options["atlas"]
    return Study(root, {"atlas": atlas}, one_row(root, n).features)


def freesurfer(root, n):
    values = planted(n, 9)
    for i, row in enumerate(values):
        volumes = {"Left-Hippocampus": row[8], "WM-hypointensities": i}
        write_stats(root / f"sub-{i:02d}", row[:8].reshape(2, 4), volumes, 1500 + i * i % 17)
    return Study(root, {}, values)


def square(edges):
    upper = np.zeros((4, 4))
    upper[np.triu_indices(4, 1)] = edges
    return upper + upper.T + np.eye(4)


def matrices(root, n):
    values = planted(n, 6) / 32
    for i, row in enumerate(values):
        order = np.roll(range(4), i)
        table = pd.DataFrame(square(row), REGIONS, REGIONS).iloc[order, order]
        table.to_csv(file_of(root, i, "atlas-A_stat-pearson_relmat.tsv"), sep="\t", index_label="Node")
    return Study(root, {}, values)


def headerless(root, n):
    values = planted(n, 6)
    for i, row in enumerate(values):
        np.savetxt(
            file_of(root, i, "counts.csv"), np.triu(square(row)), delimiter=",", header="tck2connectome"
        )
    (root / "lut.txt").write_text("".join(f"{i} {name}\n" for i, name in enumerate(["Unknown", *REGIONS])))
    return Study(root, {"atlas_labels": root / "lut.txt"}, values)


def npy(root, n):
    values = planted(n, 6)
    for i, row in enumerate(values):
        np.save(file_of(root, i, "fc.npy"), square(row) + np.diag([np.inf] * 4))
    return Study(root, {}, values)


def pconn(root, n):
    values = planted(n, 6)
    for i, row in enumerate(values):
        order = np.roll(range(4), i)
        image = cifti2.Cifti2Image(square(row)[np.ix_(order, order)].astype("f4"), (parcels(order),) * 2)
        nib.save(image, file_of(root, i, "space-fsLR_boldmap.pconn.nii"))
    return Study(root, {}, values)


def bold(root, n, volumes=70):
    """Odd participants' first three regions share a signal."""
    rng = np.random.default_rng(0)
    columns = [
        f"{name}{power}"
        for name in (*MOTION, "csf", "white_matter")
        for power in ("", "_derivative1", "_power2", "_derivative1_power2")
    ]
    for i in range(n):
        confounds = pd.DataFrame(rng.normal(size=(volumes, len(columns) + 1)), columns=[*columns, "cosine00"])
        confounds["framewise_displacement"] = [np.nan, *np.full(volumes - 1, 0.1 + i * i % 7 / 100)]
        confounds["std_dvars"] = 1.0
        confounds["non_steady_state_outlier00"] = np.eye(volumes)[0]
        path = file_of(root, i, "task-rest_desc-confounds_timeseries.tsv")
        confounds.to_csv(path, sep="\t", index=False, na_rep="n/a")
        series = 100 + rng.normal(size=(*SHAPE, volumes)) + confounds["trans_x"].to_numpy()
        series[:3] += i % 2 * rng.normal(size=volumes)
        write_volume(
            file_of(root, i, "task-rest_space-MNI_desc-preproc_bold.nii.gz"), series.astype(np.float32)
        )
    return Study(root, {"atlas": volume_atlas(root), "connectivity": "simple"}, None)


def bold_maps(root, n):
    return Study(root, bold(root, n).options | {"atlas": soft_atlas(root)}, None)


KINDS = [
    voxels, regions, cifti, cifti_regions, gifti_pairs, gifti_regions,
    one_row, row_per_region, painted, painted_surface, freesurfer, matrices,
    overlays, annotated_overlays, cifti_pairs, pscalar, headerless, npy, pconn,
    soft_maps, spheres, bold, bold_maps,
]  # fmt: skip
