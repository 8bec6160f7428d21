import nibabel as nib
import numpy as np
import pytest

from pedecure.errors import DataError, UsageError
from tests.features import studies
from tests.features.studies import BRAIN, MESH, define, write_cifti, write_gifti


def test_cifti_maps_have_the_inputs_brain_models(tmp_path):
    study = studies.cifti(tmp_path, 3)
    (loading,) = define(tmp_path)[0].space.maps(study.features[0])
    image = nib.Cifti2Image.from_bytes(loading.content)
    assert (loading.extension, loading.entities) == (".dscalar.nii", {"den": "91k"})
    assert image.header.get_axis(1) == BRAIN and image.nifti_header["intent_code"] == 3006
    np.testing.assert_array_equal(image.get_fdata()[0], study.features[0])


def test_gifti_maps_are_a_pair_with_an_empty_medial_wall(tmp_path):
    study = studies.gifti_pairs(tmp_path, 3)
    left, right = define(tmp_path)[0].space.maps(study.features[0])
    image = nib.GiftiImage.from_bytes(right.content)
    assert (left.entities, right.entities, right.extension) == ({"hemi": "L"}, {"hemi": "R"}, ".shape.gii")
    assert image.meta["AnatomicalStructurePrimary"] == "CortexRight"
    np.testing.assert_array_equal(image.agg_data(), [0, *study.features[0, MESH - 1 :]])


def test_points_are_matched_by_place_and_absent_ones_are_missing(tmp_path):
    study = studies.cifti(tmp_path, 3)
    definition, people = define(tmp_path)
    order = np.arange(len(BRAIN))[:0:-1]
    write_cifti(people[1][0], study.features[1, order], BRAIN[order])
    np.testing.assert_array_equal(definition.space.read(people[1]).values, [np.nan, *study.features[1, 1:]])


@pytest.mark.parametrize("encoding", ["ASCII", "B64BIN", "B64GZ"])
def test_gifti_encodings(tmp_path, encoding):
    study = studies.gifti_pairs(tmp_path, 3)
    definition, people = define(tmp_path)
    write_gifti(people[0][0], [0, *study.features[0, : MESH - 1]], encoding=encoding)
    np.testing.assert_array_equal(definition.space.read(people[0]).values, study.features[0])


def test_strongest_says_where(tmp_path):
    studies.cifti(tmp_path, 3)
    values = np.zeros(len(BRAIN))
    values[[0, -1]] = 2, 1
    table = define(tmp_path)[0].space.strongest(values, 2)
    assert list(table["structure"]) == ["CORTEX_LEFT", "THALAMUS_LEFT"] and table["vertex"][0] == 1
    assert list(table.loc[1, ["x", "y", "z"]]) == [0, 4, 2]


def test_default_mask_and_given_masks(tmp_path):
    study = studies.cifti(tmp_path, 4)
    write_cifti(define(tmp_path)[1][2][0], [0, *study.features[2, 1:]])
    mask = write_cifti(tmp_path / "mask.dscalar.nii", np.arange(len(BRAIN)) < 5)
    options = [{}, {"min_coverage": 1.0}, {"mask": mask}]
    assert [define(tmp_path, **option)[0].space.n_features for option in options] == [24, 23, 5]


def test_nan_vertices_are_left_out_of_their_region(tmp_path):
    study = studies.cifti_regions(tmp_path, 2)
    definition, people = define(tmp_path, **study.options, region_summary="sum")
    write_cifti(people[0][0], [np.nan] * 7 + [2] * 17)
    write_cifti(people[1][0], [np.nan] * 3 + [2] * 21)
    first, second = (definition.space.read(files) for files in people)
    np.testing.assert_array_equal([first.values, second.values], [[np.nan, 12, 12, 12], [12] * 4])
    assert first.derived["nan_voxels"] == 7 and list(definition.space.names) == studies.REGIONS


def test_a_gifti_atlas_names_each_hemisphere_and_also_fits_cifti(tmp_path):
    atlas = studies.gifti_regions(tmp_path, 0).options["atlas"]
    study = studies.cifti(tmp_path, 2)
    definition, people = define(tmp_path, atlas=atlas)
    assert definition.space.names[2:4] == ("L_precentral", "R_insula")
    # The right hemisphere's first point is vertex 0, which has no label.
    assert definition.space.read(people[0]).values[3] == pytest.approx(study.features[0, 10:13].mean())
    (tmp_path / "rh.aparc.label.gii").unlink()
    with pytest.raises(DataError, match="covers one hemisphere"):
        define(tmp_path, atlas=atlas)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones(MESH + 1), "Native meshes"),
        (np.zeros(MESH), "only zeros"),
        (np.ones((MESH, 3)), "per vertex"),
    ],
)
def test_bad_maps_are_named(tmp_path, values, message):
    studies.gifti_pairs(tmp_path, 3)
    write_gifti(define(tmp_path)[1][1][1], values)
    with pytest.raises(DataError, match=f"sub-01.*{message}"):
        define(tmp_path)


def test_several_maps_in_one_file(tmp_path):
    studies.cifti(tmp_path, 2)
    write_cifti(define(tmp_path)[1][1][0], np.ones((2, len(BRAIN))))
    with pytest.raises(DataError, match="holds 2 maps"):
        define(tmp_path)


def test_atlases_that_do_not_fit(tmp_path):
    atlas = studies.cifti_regions(tmp_path, 2).options["atlas"].rename(tmp_path / "tpl-other_dseg.dlabel.nii")
    with pytest.raises(DataError, match="--allow-space-mismatch"):
        define(tmp_path, atlas=atlas)
    with pytest.raises(UsageError, match="GIFTI or FreeSurfer atlas"):
        define(tmp_path, atlas=studies.volume_atlas(tmp_path))
