"""The app, the estimator and the evidence, against what a user would run instead."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import permutation_test_score

from benchmarks.bench import CORE, PEDECURE, Cost, call, heading, process, row, save_people, simulated
from pedecure import PeDecURe, load_model
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Whitened
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.biased_samples import StudySettings
from pedecure.evaluation.comparison import compare
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.permutation import outcome_test
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.resampling_study import resampling_study


def app(inputs):
    heading("The app, as whole processes")
    soop = partial(inputs.group, inputs.soop, outcome="nihss")
    script, given = inputs.baseline(inputs.soop, "mask", inputs.soop_mask), ("--mask", inputs.soop_mask)
    row("SOOP, mask given, no test or report", "script", script, soop(*given, *CORE), "15×")
    row(
        "SOOP, mask given, all defaults",
        "tuned script",
        inputs.tuned_script(inputs.soop, given[1]),
        soop(*given),
        "10×",
    )

    maps, mask, atlas = inputs.grey_matter(400)
    script, ours = inputs.baseline(maps, "mask", mask), inputs.group(maps, "--mask", mask, *CORE)
    row("400 maps at 2 mm, mask given, no test or report", "script", script, ours, "5×")
    row("The same, default mask", "script", script, inputs.group(maps, *CORE), "4×")
    ours = inputs.group(maps, "--atlas", atlas, *CORE)
    row("The same, 400 regions", "script", inputs.baseline(maps, "atlas", atlas), ours, "8×")
    ours = inputs.group(maps, "--mask", mask)
    row("400 maps, mask given, all defaults", "tuned script", inputs.tuned_script(maps, mask), ours, "10×")


def release(inputs):
    heading("All defaults, against version 0.1.0")
    oasis = inputs.real / "oasis"
    for work, dataset, outcome, options in (
        ("OASIS", oasis, "group", ("--table", oasis / "thickness.tsv")),
        ("SOOP, default mask", inputs.soop, "nihss", ()),
    ):
        run = partial(inputs.group, dataset, *options, outcome=outcome)
        row(work, "0.1.0", run(program=inputs.first_release), run(), "0.5×")


def designs(inputs):
    heading("Wide designs: 1000 people × 150 regions, all defaults")
    (folder := inputs.folder / "designs").mkdir(exist_ok=True)
    X, y, nuisance = simulated(1000, 150, 100)
    others = {f"score{number}": np.random.default_rng(number).normal(size=1000) for number in range(2, 11)}
    ids = save_people(folder, y, nuisance.assign(**others))
    pd.DataFrame(X, ids).add_prefix("region").to_csv(folder / "x.tsv", sep="\t", index_label="participant_id")
    run = partial(inputs.group, folder, "--table", folder / "x.tsv")
    plain = run()
    row("100 sites", "no sites", plain, run("--nuisance", "site"), "0.25×")
    row("Ten outcome columns", "one", plain, run("--outcome", *others), "0.1×")


def fit(_):
    heading("`PeDecURe().fit`, tuning included")

    def regress_out_then_ridge(X, y, nuisance):
        columns = pd.get_dummies(nuisance, drop_first=True).to_numpy(X.dtype)
        left = X - LinearRegression().fit(columns, X).predict(columns)
        RidgeCV(X.shape[1] * np.logspace(-2, 3, 11)).fit(left, y)

    for work, shape, repeats, target in (
        ("700 × 150,000, float32", (700, 150_000), None, "2×"),
        ("200 × 145", (200, 145, 0, float), 50, "none"),
        ("50,000 × 1000, 30 sites", (50_000, 1000, 30, float), None, "none"),
    ):
        data = simulated(*shape)
        ours = call(partial(PeDecURe().fit, *data), repeats)
        row(
            work,
            "regress out, `RidgeCV`",
            call(partial(regress_out_then_ridge, *data), repeats),
            ours,
            target,
        )
        if shape[1] > shape[0]:
            X, y, _ = data
            row("The same", "one float32 XX'", call(partial(np.matmul, X, X.T)), ours, "0.5×")
            row("The same", "`PLSRegression(3)`", call(partial(PLSRegression(3).fit, X, y)), ours, "none")


def evidence(inputs):
    heading("Evidence, on SOOP with the mask given")
    whole_run = inputs.group(inputs.soop, "--mask", inputs.soop_mask, *CORE, outcome="nihss")
    model = load_model(inputs.folder / "out/desc-nihss_model.npz")
    ids = pd.read_csv(inputs.folder / "out/phenotype/desc-nihss_scores.tsv", sep="\t")["participant_id"]
    X = np.stack([model.space.read(list((inputs.soop / name).glob("anat/*.nii.gz"))).values for name in ids])
    people = pd.read_csv(inputs.real / "soop/participants.tsv", sep="\t", index_col=0).loc[ids]
    y, nuisance = people["nihss"], {"age": people["age"].str.rstrip("+").astype(float), "sex": people["sex"]}
    plan = Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")))
    gram = plan.reduce(MemoryMatrix(X), False, 3)

    chosen = validate(Whitened(), gram, plan, 3)
    comparison = call(partial(compare, chosen, gram, plan))
    row(
        "Comparing the methods",
        "the rest of the run",
        Cost(whole_run.seconds - comparison.seconds),
        comparison,
        "2×",
    )
    # One permutation costs scikit-learn two cross-validations, since it also scores the true outcome.
    two = call(partial(permutation_test_score, PLSRegression(1, scale=False), X, y, cv=5, n_permutations=1))
    ours = call(partial(outcome_test, [chosen], plan, 1000))
    row(
        "1000 permutations",
        "`permutation_test_score`, 5 folds, scaled up",
        Cost(500 * two.seconds),
        ours,
        "100×",
    )

    def refit():
        rows = np.random.default_rng(0).permutation(len(X))[:200]
        PCA(3).fit(X[rows]), PLSRegression(3, scale=False).fit(X[rows], y.iloc[rows])

    methods = {name: (one.method, one.whole.directions) for name, one in compare(chosen, gram, plan).items()}
    ours = call(partial(resampling_study, methods, gram, plan, StudySettings(1000)))
    row(
        "Resampling study of 1000",
        "refitting PCA and PLS, scaled up",
        Cost(1000 * call(refit, 3).seconds),
        ours,
        "10×",
    )
    oasis = inputs.real / "oasis"
    options = ("--table", oasis / "thickness.tsv", "--outcome", "group", "--nuisance", "age", "sex", *CORE)
    ours = process(*PEDECURE, oasis, inputs.out, "group", *options, "--resampling-study", "1000")
    row("The same on OASIS's regions, whole process", "a minute", Cost(60), ours, "1×")
