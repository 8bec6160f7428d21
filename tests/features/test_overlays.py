"""FreeSurfer's surface files, and parcellated CIFTI."""

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pedecure.errors import DataError, UsageError
from tests.features import studies
from tests.features.studies import MESH, define


def test_overlays_are_hemispheres_of_the_mesh_in_their_name(tmp_path):
    options = studies.overlays(tmp_path, 2).options
    space = define(tmp_path, **options)[0].space
    assert (space.kind, space.template) == ("vertices", "fsaverage")
    left, right = space.maps(np.arange(1.0, 19))
    assert (left.entities["hemi"], right.extension) == ("L", ".mgh")
    assert_array_equal(nib.MGHImage.from_bytes(right.content).get_fdata().ravel(), [0, *range(10, 19)])
    with pytest.raises(UsageError, match="--smoothing-fwhm does not apply to surface maps"):
        define(tmp_path, pattern="{participant}/lh.*.mgh", smoothing_fwhm=10)


@pytest.mark.parametrize("name", ["lh.thickness.mgz", "lh.thickness.nii.gz"])
def test_a_folded_overlay_keeps_the_order_of_its_vertices(tmp_path, name):
    values = np.arange(1, 643, dtype=np.float32)
    studies.write_volume(
        studies.file_of(tmp_path, 0, "").with_name(name), values.reshape(107, 1, 6, order="F")
    )
    definition, people = define(tmp_path, pattern="{participant}/" + name)
    assert_array_equal(definition.space.read(people[0]).values, values)


def test_any_other_row_of_voxels_is_still_a_volume(tmp_path):
    studies.write_volume(studies.file_of(tmp_path, 0, "fa.nii"), np.arange(1.0, 51).reshape(50, 1, 1))
    assert define(tmp_path)[0].space.kind == "voxels"


def test_a_volume_per_hemisphere_is_no_overlay(tmp_path):
    for side in "lr":
        path = studies.file_of(tmp_path, 0, "").with_name(f"{side}h.ribbon.mgz")
        studies.write_volume(path, np.ones(studies.SHAPE, np.float32))
    with pytest.raises(UsageError, match="--select hemi=L"):
        define(tmp_path, pattern="{participant}/?h.ribbon.mgz")


def test_a_label_is_a_mask(tmp_path):
    study = studies.overlays(tmp_path, 2)
    for side, vertices in (("l", [2, 1]), ("r", [MESH - 1])):
        lines = "".join(f"{vertex} 0.0 0.0 0.0 0.0\n" for vertex in vertices)
        (tmp_path / f"{side}h.cortex.label").write_text(f"#!ascii label\n{len(vertices)}\n{lines}")
    definition, people = define(tmp_path, **study.options, mask=tmp_path / "lh.cortex.label")
    assert_array_equal(definition.space.read(people[1]).values, study.features[1, [0, 1, -1]])
    (tmp_path / "lh.cortex.label").write_text(f"#\n1\n{MESH} 0 0 0 0\n")
    with pytest.raises(DataError, match="own mesh"):
        define(tmp_path, **study.options, mask=tmp_path / "lh.cortex.label")


def test_an_annotation_names_its_regions_and_its_first_may_be_one(tmp_path):
    options = studies.overlays(tmp_path, 1).options
    for side in "lr":
        labels = [-1, 0, 0, 0, 1, 1, 1, 2, 2, 2]
        atlas = studies.write_annotation(tmp_path / f"{side}h.a.annot", labels, ["V1", "Medial_wall", "V2"])
    assert define(tmp_path, **options, atlas=atlas)[0].space.names == ("L_V1", "L_V2", "R_V1", "R_V2")
    atlas.write_bytes(atlas.read_bytes()[:50])
    with pytest.raises(DataError, match=r"rh\.a\.annot is truncated"):
        define(tmp_path, **options, atlas=atlas)


def test_parcels_are_painted_where_their_file_puts_them(tmp_path):
    studies.pscalar(tmp_path, 2)
    space = define(tmp_path)[0].space
    (painted,) = space.maps(np.array([1.0, 2, 3, 4]))
    image = nib.Cifti2Image.from_bytes(painted.content)
    assert (space.names, space.template) == (tuple(studies.REGIONS), "fsLR")
    assert_array_equal(image.get_fdata()[0], np.repeat([1, 2, 3, 4], 6))
    assert_array_equal(image.header.get_axis(1).vertex, studies.BRAIN.vertex)
    assert_array_equal(image.header.get_axis(1).voxel, studies.BRAIN.voxel)
