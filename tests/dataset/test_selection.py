import json
import os
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedecure.dataset.selection import select_scans
from pedecure.errors import DataError, MissingInputError, PedecureError, SelectionError, UsageError
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings

GM = "anat/{s}_space-MNI_label-GM_probseg.nii.gz"
FMRIPREP = [
    GM,
    "anat/{s}_label-GM_probseg.nii.gz",
    "anat/{s}_space-MNI_label-WM_probseg.nii.gz",
    "anat/{s}_space-MNI_desc-brain_mask.nii.gz",
    "anat/{s}_hemi-L_thickness.shape.gii",
    "anat/{s}_hemi-R_thickness.shape.gii",
    "func/{s}_task-rest_space-MNI_desc-preproc_bold.nii.gz",
    "func/{s}_task-rest_space-T1w_desc-preproc_bold.nii.gz",
    "func/{s}_task-rest_desc-confounds_timeseries.tsv",
]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def tree(root, names, people=("sub-01", "sub-02"), pipeline=None):
    touch(root, *(f"{s}/{name.format(s=s)}" for s in people for name in names))
    if pipeline:
        (root / "dataset_description.json").write_text(json.dumps({"GeneratedBy": [{"Name": pipeline}]}))
    return root


def select(root, fallback=None, **options):
    return select_scans(Settings(root, root / "out", **options), fallback=fallback)


def names(selection, row=0):
    return [path.name for files in selection.scans[row].acquisitions for path in files]


def test_fmriprep_defaults_to_grey_matter_for_a_group_and_for_one_participant(tmp_path):
    tree(tmp_path, FMRIPREP, pipeline="fMRIPrep")
    group, one = select(tmp_path), select(tmp_path, participant_label=("02",))
    assert names(group) == ["sub-01_space-MNI_label-GM_probseg.nii.gz"]
    assert (one.scans, one.entities, one.space) == (group.scans[1:], group.entities, "MNI")


def test_fmriprep_with_two_spaces_needs_a_choice(tmp_path):
    tree(tmp_path, [*FMRIPREP, GM.replace("MNI", "Other")], pipeline="sMRIPrep")
    with pytest.raises(UsageError, match="space=Other"):
        select(tmp_path)
    assert select(tmp_path, space="Other").entities["label"] == "GM"


def test_fmriprep_before_bids_derivatives(tmp_path):
    old = [f"anat/{{s}}_T1w_space-MNI_class-{tissue}_probtissue.nii.gz" for tissue in ("GM", "WM")]
    tree(tmp_path / "fmriprep", old)
    assert select(tmp_path).entities.items() >= {"label": "GM", "suffix": "probseg"}.items()


def test_each_line_of_the_menu_selects_another_kind(tmp_path):
    kinds = ["stat-alff", "stat-alff_desc-smooth", "stat-reho", "stat-reho_odd-2"]
    tree(tmp_path, [f"func/{{s}}_{kind}_boldmap.nii.gz" for kind in kinds])
    with pytest.raises(UsageError, match="differ in desc, odd, stat") as refusal:
        select(tmp_path)
    lines = [shlex.split(line.partition("(")[0])[1:] for line in str(refusal.value).splitlines()[1:]]
    chosen = {names(select(tmp_path, select=tuple(terms)))[0] for terms in lines}
    assert chosen == {f"sub-01_{kind}_boldmap.nii.gz" for kind in kinds}


def test_kinds_are_not_mixed_across_participants(tmp_path):
    touch(tmp_path, "sub-01/sub-01_stat-alff_boldmap.nii", "sub-02/sub-02_stat-alff_desc-smooth_boldmap.nii")
    with pytest.raises(UsageError, match="differ in desc"):
        select(tmp_path, select=("stat=alff",))
    selection = select(tmp_path, select=("desc=none",))
    assert selection.excluded == {RowId("sub-02"): Exclusion("no matching file")}


@pytest.mark.parametrize("terms", [("run=1",), ("run=01",), ("RUN = run-1",), ("run=1,7", "extension=nii")])
def test_values_as_people_type_them(tmp_path, terms):
    tree(tmp_path, ["{s}_run-01_map.nii", "{s}_run-02_map.nii"])
    assert names(select(tmp_path, select=terms)) == ["sub-01_run-01_map.nii"]


def test_filter_file_with_null_star_and_long_names(tmp_path):
    tree(tmp_path, ["{s}_acq-a_map.nii", "{s}_acq-a_desc-x_map.nii", "{s}_map.nii"])
    path = tmp_path / "filter.json"
    path.write_text('{"features": {"acquisition": "*", "desc": null}}', encoding="utf-8-sig")
    assert names(select(tmp_path, bids_filter_file=path)) == ["sub-01_acq-a_map.nii"]
    assert names(select(tmp_path, bids_filter_file=path, select=("desc=x",))) == [
        "sub-01_acq-a_desc-x_map.nii"
    ]


@pytest.mark.parametrize("text", ["{", "[]", '{"t1w": {}}', '{"features": {"desc": {}}}'])
def test_bad_filter_file(tmp_path, text):
    (tree(tmp_path, [GM]) / "filter.json").write_text(text)
    with pytest.raises(UsageError, match=r"filter\.json"):
        select(tmp_path, bids_filter_file=tmp_path / "filter.json")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"select": ("label=CSF",)}, SelectionError, "here: GM, WM"),
        ({"select": ("lable=GM",)}, SelectionError, "Did you mean 'label'"),
        ({"select": ("GM",)}, UsageError, "KEY=VALUE"),
        ({"select": ("label=GM", "space=none")}, DataError, "native"),
        ({"select": ("suffix=thickness",)}, DataError, "own mesh"),
        ({"select": ("space=T1w",)}, DataError, "native"),
        ({"space": "Talairach"}, SelectionError, "Spaces here: MNI"),
        ({"space": "MNI", "select": ("space=T1w",)}, UsageError, "different values"),
        ({"participant_label": ("01", "sub-9")}, SelectionError, "label 9: no such"),
        ({"pattern": "*.nii"}, UsageError, "participant"),
        ({"pattern": "x{participant}.nii"}, SelectionError, "matches --pattern"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        select(tree(tmp_path, FMRIPREP, pipeline="fMRIPrep"), **options)


def test_a_file_with_no_space_is_native_only_beside_a_twin(tmp_path):
    tree(tmp_path, ["{s}_cbf.nii"])
    assert (select(tmp_path).space, select(tmp_path, space="MNI").space) == ("unknown", "MNI")
    tree(tmp_path, ["{s}_space-A_res-2_cbf.nii"], people=["sub-01"])
    assert list(select(tmp_path).excluded) == [RowId("sub-02")]
    with pytest.raises(SelectionError):
        select(tmp_path, space="MNI")


def test_tables_in_native_space_are_comparable(tmp_path):
    assert select(tree(tmp_path, ["{s}_space-T1w_seg-A_scalarstats.tsv"])).space == "unknown"


def test_repeated_scans(tmp_path):
    tree(tmp_path, [f"ses-{a}/anat/{{s}}_ses-{a}_run-{b}_map.nii" for a, b in ("a1", "a2", "b1")])
    with pytest.raises(UsageError, match=r"(?s)run \(1, 2\); ses \(a, b\).*--select.*average.*sessions"):
        select(tmp_path)
    assert [len(scan.acquisitions) for scan in select(tmp_path, repeated_scans="average").scans] == [3, 3]
    rows = {str(s.row): len(s.acquisitions) for s in select(tmp_path, repeated_scans="sessions").scans}
    assert rows == {"sub-01_ses-a": 2, "sub-01_ses-b": 1, "sub-02_ses-a": 2, "sub-02_ses-b": 1}
    assert select(tmp_path, session_label=("ses-b",)).scans[0].row == RowId("sub-01")


@pytest.mark.parametrize(
    ("extra", "remedy"), [("{s}_map.nii", "run=none"), ("{s}_run-1_map.nii.gz", "extension=")]
)
def test_no_scan_is_averaged_twice(tmp_path, extra, remedy):
    tree(tmp_path, ["{s}_run-1_map.nii", "{s}_run-2_map.nii", extra])
    with pytest.raises(UsageError, match=remedy):
        select(tmp_path, repeated_scans="average")


def test_hemispheres_are_one_acquisition_and_half_a_pair_is_excluded(tmp_path):
    tree(tmp_path, ["{s}_hemi-L_space-fsLR_thickness.shape.gii"])
    touch(tmp_path, "sub-01/sub-01_hemi-R_space-fsLR_thickness.shape.gii")
    selection = select(tmp_path)
    assert [len(files) for scan in selection.scans for files in scan.acquisitions] == [2]
    assert selection.excluded == {RowId("sub-02"): Exclusion("no file for hemi-R")}


def test_freesurfer_sets(tmp_path):
    stats = ["aseg", "wmparc", "lh.aparc", "rh.aparc", "lh.aparc.a2009s", "rh.aparc.a2009s", "lh.curv"]
    tree(tmp_path, [f"stats/{name}.stats" for name in stats], people=["CMU_a_01", "fsaverage", "sub-02"])
    selection = select(tmp_path)
    assert [(s.row.participant, s.row.source) for s in selection.scans] == [
        ("sub-02", None),
        ("sub-CMUa01", "CMU_a_01"),
    ]
    assert sorted(names(selection)) == ["aseg.stats", "lh.aparc.stats", "rh.aparc.stats"]
    fine = select(tmp_path, select=("atlas=aparc.a2009s",))
    assert names(fine) == ["lh.aparc.a2009s.stats", "rh.aparc.a2009s.stats"]
    assert select(tmp_path, fallback=fine.entities).scans == fine.scans
    assert select(tmp_path, fallback=selection.entities).scans == selection.scans


def test_ids_that_collide_are_refused(tmp_path):
    with pytest.raises(DataError, match="a_1"):
        select(tree(tmp_path, ["stats/aseg.stats"], people=["a_1", "a1"]))


def test_nested_datasets_nodes_and_misleading_parents(tmp_path):
    root = tmp_path / "sub-study"
    for nest in ("derivatives/recon-A", "derivatives/recon-B", "sourcedata/raw", "out"):
        tree(root / nest, ["dwi/{s}_param-fa_dwimap.nii.gz"])
    with pytest.raises(UsageError, match="2 kinds"):
        select(root)
    assert [s.row.participant for s in select(root, select=("folder=recon-B",)).scans] == ["sub-01", "sub-02"]
    for node in ("run", "subject"):
        tree(tmp_path / f"fitlins/node-{node}", ["{s}_contrast-a_stat-effect_statmap.nii.gz"])
    assert select(tmp_path / "fitlins", select=("node=subject",)).entities["node"] == "subject"


def test_folders_that_share_nobody_are_one_dataset(tmp_path):
    tree(tmp_path / "siteA", [GM], people=["sub-01"])
    tree(tmp_path / "siteB", [GM], people=["sub-02"])
    assert len(select(tmp_path).scans) == 2


def test_other_participants_folders_are_not_entered(tmp_path, monkeypatch):
    tree(tmp_path, [GM])
    entered, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: entered.append(str(path)) or scandir(path))
    select(tmp_path, participant_label=("01",))
    select(tmp_path, participant_label=("01",), pattern="sub-{participant}/anat/*.nii.gz")
    assert any("sub-01" in path for path in entered) and not any("sub-02" in path for path in entered)


def test_links_in_a_circle_end(tmp_path):
    tree(tmp_path, [GM])
    (tmp_path / "again").symlink_to(tmp_path)
    (tmp_path / "sub-01/anat/up").symlink_to("..")
    assert len(select(tmp_path).scans) == 2


@pytest.mark.parametrize(
    ("target", "has_git", "advice"),
    [
        ("../../.git/annex/objects/x.nii.gz", True, "Fetch it with: datalad get"),
        ("../../.git/annex/objects/x.nii.gz", False, "mount the whole dataset"),
        ("../../elsewhere/x.nii.gz", False, "mount that folder.*elsewhere"),
    ],
)
def test_only_selected_links_must_lead_somewhere(tmp_path, target, has_git, advice):
    tree(tmp_path, FMRIPREP, pipeline="fMRIPrep")
    if has_git:
        (tmp_path / ".git").mkdir()
    link = tmp_path / "sub-02/anat/sub-02_space-MNI_label-WM_probseg.nii.gz"
    link.unlink()
    link.symlink_to(target)
    assert len(select(tmp_path).scans) == 2
    with pytest.raises(MissingInputError, match=advice):
        select(tmp_path, select=("label=WM",))


def test_connectivity_takes_bold_with_its_confounds(tmp_path):
    assert names(select(tree(tmp_path, FMRIPREP, pipeline="fMRIPrep"), connectivity="simple")) == [
        "sub-01_task-rest_space-MNI_desc-preproc_bold.nii.gz",
        "sub-01_task-rest_desc-confounds_timeseries.tsv",
    ]


@pytest.mark.parametrize(
    ("pattern", "files", "rows"),
    [
        ("mri/mwp1sub-{participant}_T1w.nii", ["mri/mwp1sub-7_T1w.nii", "mri/mwp2sub-7_T1w.nii"], ["sub-7"]),
        ("**/mwp1{participant}*", ["a/b/mwp1sub01_T1w.nii", "a/b/mwp1sub01_T1w.json"], ["sub-sub01"]),
        ("**/mwp1{participant}*", ["mwp1sub-01_T1w.nii", "mwp1sub-02_T1w.nii"], ["sub-01", "sub-02"]),
        ("{participant}/gm.*", ["A_1/gm.hdr", "A_1/gm.img"], ["sub-A1"]),
        ("{participant}/{participant}.nii", ["a/a.nii", "a/b.nii"], ["sub-a"]),
        ("{participant}/?h.thick.gii", ["a/lh.thick.gii", "a/rh.thick.gii"], ["sub-a"]),
    ],
)
def test_patterns(tmp_path, pattern, files, rows):
    touch(tmp_path, *files)
    selection = select(tmp_path, pattern=pattern)
    assert [str(scan.row) for scan in selection.scans] == rows
    assert select(tmp_path, fallback=selection.entities).scans == selection.scans


def test_pattern_with_sessions(tmp_path):
    touch(tmp_path, "s1_MR1.nii", "s1_MR2.nii")
    selection = select(tmp_path, pattern="{participant}_{session}.nii", repeated_scans="sessions")
    assert [str(scan.row) for scan in selection.scans] == ["sub-s1_ses-MR1", "sub-s1_ses-MR2"]
    with pytest.raises(UsageError, match=r"s1_MR1\.nii, s1_MR2\.nii"):
        select(tmp_path, pattern="{participant}_*.nii")


def test_a_model_chooses_files_like_its_own(tmp_path):
    kinds = ["space-A_run-1", "space-A_run-2", "space-B_run-2", "space-A_run-2_desc-smooth"]
    old = tree(tmp_path / "old", [f"{{s}}_{kind}_cbf.nii.gz" for kind in kinds])
    trained = select(old, select=("space=A", "run=2", "desc=none"))
    assert select(old, fallback=trained.entities).scans == trained.scans
    new = tree(tmp_path / "new", ["ses-1/perf/{s}_ses-1_space-C_cbf.nii", "{s}_space-A_T1w.nii"])
    assert select(new, fallback=trained.entities).space == "C"
    assert select(new, fallback=trained.entities, select=("suffix=T1w",)).space == "A"
    with pytest.raises(SelectionError, match="like those the model"):
        select(tree(tmp_path / "smooth", ["{s}_space-A_desc-smooth_cbf.nii.gz"]), fallback=trained.entities)


@pytest.mark.parametrize(
    "path",
    sorted((Path(__file__).parents[2] / "bids_spec/filters").glob("*.json")),
    ids=lambda path: path.stem,
)
def test_example_filter_files(tmp_path, path):
    examples = {
        "aslprep_cbf": "space-MNI_cbf",
        "fmriprep_grey_matter": "space-MNI152NLin2009cAsym_label-GM_probseg",
        "qsirecon_fa": "space-MNI_model-tensor_param-fa_dwimap",
        "xcpd_alff": "task-rest_space-MNI_stat-alff_boldmap",
    }
    tree(tmp_path, [f"{{s}}_{name}.nii.gz" for name in examples.values()])
    assert names(select(tmp_path, bids_filter_file=path)) == [f"sub-01_{examples[path.stem]}.nii.gz"]


WORDS = st.sampled_from(["ses", "run", "space", "desc", "hemi", "T1w", "1", "L", "none", "*", "", "é", "A"])
TOKENS = st.lists(st.builds("-".join, st.lists(WORDS, min_size=1, max_size=2)), max_size=4).map("_".join)
ENDINGS = st.sampled_from([".nii", ".nii.gz", ".shape.gii", ".tsv", ".stats", ".json", ""])


@given(
    files=st.lists(st.tuples(st.sampled_from(["sub-1", "sub-2"]), TOKENS, ENDINGS), max_size=6),
    terms=st.lists(st.builds("{}={}".format, WORDS, WORDS), max_size=1),
    pattern=st.none() | st.lists(st.sampled_from([*"*?[]{}/_", "**/", "{participant}", ".nii"])).map("".join),
    repeated=st.sampled_from(["stop", "average", "sessions"]),
)
def test_any_names_give_each_participant_their_own_files_or_a_clear_error(
    tmp_path_factory, files, terms, pattern, repeated
):
    root = tmp_path_factory.mktemp("names")
    touch(root, *(f"{who}/{who}_{tokens}{ending}" for who, tokens, ending in files))
    try:
        selection = select(root, select=tuple(terms), pattern=pattern, repeated_scans=repeated)
    except PedecureError:
        return
    paths = [(scan.row, path) for scan in selection.scans for files in scan.acquisitions for path in files]
    assert len({path for _, path in paths}) == len(paths) > 0
    assert pattern or all(path.parent.name == row.participant for row, path in paths)


def test_a_time_series_is_never_the_default(tmp_path):
    tree(tmp_path, [GM, "ses-1/func/{s}_ses-1_task-a_space-MNI_bold.nii.gz"], pipeline="fMRIPrep")
    with pytest.raises(SelectionError, match=r"by-products \(bold\)"):
        select(tmp_path, session_label=("1",), repeated_scans="sessions")


def test_a_session_label_keeps_files_that_have_no_session(tmp_path):
    in_session = "ses-{0}/anat/{{s}}_ses-{0}_space-MNI_label-GM_probseg.nii.gz".format
    tree(tmp_path, [in_session(1), in_session(2), GM], ["sub-01"], pipeline="fMRIPrep")
    tree(tmp_path, [GM, "{s}_space-MNI_other.nii"], ["sub-02"])
    tree(tmp_path, [in_session(2)], ["sub-03"])
    selection = select(tmp_path, session_label=("1",))
    assert names(selection) + names(selection, 1) == [
        "sub-01_ses-1_space-MNI_label-GM_probseg.nii.gz",
        "sub-02_space-MNI_label-GM_probseg.nii.gz",
    ]
    assert list(selection.excluded) == [RowId("sub-03")]
    with pytest.raises(SelectionError, match="ses=7"):
        select(tmp_path, session_label=("7",))


def test_a_templates_cohort_is_part_of_the_space(tmp_path):
    tree(tmp_path, ["{s}_space-MNIInfant_cohort-2_acq-a+b_map.nii"], ["sub-a+1"])
    selection = select(tmp_path, select=("acq=a+b",))
    assert (selection.space, selection.scans[0].row) == ("MNIInfant+2", RowId("sub-a+1"))


@pytest.mark.parametrize(
    ("files", "pattern", "expected"),
    [
        ("aseg aseg+DKT lh.aparc.DKTatlas.mapped lh.BA_exvivo", None, "aseg lh.aparc.DKTatlas.mapped"),
        ("aseg lh.aparc lh.aparc.DKTatlas", None, "aseg lh.aparc"),
        ("aseg+DKT aseg+DKT.VINN cerebellum.CerebNet", None, "aseg+DKT"),
        ("aseg aseg+DKT", "{participant}/stats/aseg+DKT.stats", "aseg+DKT"),
        ("aseg lh.mine rh.mine", "{participant}/stats/?h.mine.stats", "lh.mine rh.mine"),
    ],
)
def test_fastsurfers_statistics(tmp_path, files, pattern, expected):
    tree(tmp_path, [f"stats/{name}.stats" for name in files.split()], ["bert", "ernie"])
    assert sorted(names(select(tmp_path, pattern=pattern))) == [f"{n}.stats" for n in expected.split()]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"desc": "Query.NONE"}, "sub-01_map.nii"),
        ({"desc": "<Query.REQUIRED: 2>"}, "sub-01_desc-preproc_map.nii"),
        ({"desc": "Query.OPTIONAL", "suffix": "other"}, "sub-01_other.nii"),
        ({"desc": "^pre", "regex_search": True}, "sub-01_desc-preproc_map.nii"),
    ],
)
def test_pybids_query_values(tmp_path, query, expected):
    tree(tmp_path, ["{s}_map.nii", "{s}_desc-preproc_map.nii"] + ["{s}_other.nii"] * ("suffix" in query))
    (tmp_path / "filter.json").write_text(json.dumps({"features": query}))
    assert names(select(tmp_path, bids_filter_file=tmp_path / "filter.json")) == [expected]


def test_the_fmriprep_filter_takes_maps_described_as_preprocessed(tmp_path):
    tree(tmp_path, ["{s}_space-MNI152NLin2009cAsym_label-GM_desc-preproc_probseg.nii.gz"])
    shipped = Path(__file__).parents[2] / "bids_spec/filters/fmriprep_grey_matter.json"
    assert len(select(tmp_path, bids_filter_file=shipped).scans) == 2
