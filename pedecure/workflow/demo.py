"""A synthetic study in fMRIPrep's layout, with a planted disease pattern that overlaps an age pattern."""

import logging
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from pedecure.features.volumes.files import Grid, as_map
from pedecure.outputs.folder import prepare_folder, write_whole, writing_to
from pedecure.outputs.formats import as_json, tsv

log = logging.getLogger(__name__)

SPACE = "MNI152NLin2009aSym"
OPTIONS = {"outcome": ("diagnosis",), "nuisance": ("age", "sex")}
_PARTICIPANTS, _RESOLUTION_MM = 160, 4
# Centres (MNI mm, mirrored across the midline) and widths of the regions that lose grey matter.
_HIPPOCAMPUS, _TEMPORAL, _FRONTAL = ((26, -20, -16), 11), ((56, -30, -8), 14), ((30, 40, 24), 20)


def demo_dataset(folder: Path) -> Path:
    """Where ``build_demo`` puts the derivatives dataset."""
    return folder / "sourcedata" / "demo" / "derivatives" / "fmriprep"


def build_demo(folder: Path) -> None:
    from nilearn.datasets import load_mni152_gm_template

    dataset = demo_dataset(folder)
    study = dataset.parents[1]
    log.info("Building a synthetic study of %d participants in %s.", _PARTICIPANTS, study)
    template = load_mni152_gm_template(_RESOLUTION_MM)
    grey, grid = template.get_fdata().clip(0, 1), Grid(template.shape, template.affine)
    disease = _blob(grid, *_HIPPOCAMPUS) + 0.6 * _blob(grid, *_TEMPORAL)
    ageing = _blob(grid, *_TEMPORAL) + 0.6 * _blob(grid, *_FRONTAL) + 0.4 * _blob(grid, *_HIPPOCAMPUS)

    random = np.random.default_rng(0)
    age = random.normal(size=_PARTICIPANTS).clip(-2.3, 2.3)
    ill = age + 1.3 * random.normal(size=_PARTICIPANTS) > 0
    people = pd.DataFrame(
        {
            "participant_id": [f"sub-{number:03}" for number in range(1, _PARTICIPANTS + 1)],
            "diagnosis": np.where(ill, "patient", "control"),
            "age": (70 + 8 * age).round(1),
            "sex": random.choice(["F", "M"], _PARTICIPANTS),
        }
    )
    files = {
        study / "dataset_description.json": as_json(
            {"Name": "Synthetic demo study", "BIDSVersion": "1.11.1"}
        ),
        study / "participants.tsv": tsv(people),
        study / "planted_disease_pattern.nii.gz": as_map(
            -(grey * disease).astype(np.float32), grid, SPACE
        ).content,
        dataset / "dataset_description.json": as_json(
            {
                "Name": "Synthetic maps in fMRIPrep's layout",
                "BIDSVersion": "1.11.1",
                "DatasetType": "derivative",
                "GeneratedBy": [{"Name": "pedecure demo"}],
            }
        ),
    }
    for participant, years, is_ill in zip(people["participant_id"], age, ill, strict=True):
        noise = gaussian_filter(random.standard_normal(grid.shape, dtype=np.float32), 1)
        change = 0.07 * noise / noise.std() - 0.07 * is_ill * disease - 0.05 * years * ageing
        image = np.where(grey > 0.02, grey * (0.85 + change), 0).clip(0, 1).astype(np.float32)
        name = f"{participant}_space-{SPACE}_label-GM_probseg.nii.gz"
        files[dataset / participant / "anat" / name] = as_map(image, grid, SPACE).content
    with writing_to(folder):
        prepare_folder(folder)
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, content)


def _blob(grid: Grid, centre: tuple[int, int, int], width: float) -> np.ndarray:
    places = nib.affines.apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))
    places[..., 0] = np.abs(places[..., 0])
    return np.exp(-np.square(places - centre).sum(axis=-1) / (2 * width**2))
