"""The app, the estimator and the evidence, against what a user would run instead."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import permutation_test_score

from benchmarks.bench import CORE, PEDECURE, Cost, call, heading, process, row, simulated
from pedecure import PeDecURe, load_model
from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.biased_samples import StudySettings
from pedecure.evaluation.comparison import compare
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.permutation import permutation_test
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.resampling_study import resampling_study


def app(inputs):
    heading("The app, as whole processes")
    soop = partial(inputs.group, inputs.soop, outcome="nihss", repeats=2)
    script, given = inputs.baseline(inputs.soop, "mask", inputs.soop_mask), ("--mask", inputs.soop_mask)
    row("SOOP, mask given", "script", script, soop(*given, *CORE), "10×, a quarter of the memory")
    row("The same, with test, stability and report", "script", script, soop(*given), "1×")
    row("SOOP, default mask", "the same script", script, soop(*CORE), "2.5×, under 2.5 GB")
    row("The same, with test, stability and report", "the same script", script, soop(), "none")

    maps, mask, atlas = inputs.grey_matter(400)
    script, ours = inputs.baseline(maps, "mask", mask), inputs.group(maps, "--mask", mask, *CORE, repeats=2)
    row("400 maps at 2 mm, mask given", "script", script, ours, "4×")
    row("The same", "script with joblib", inputs.baseline(maps, "mask", mask, jobs=2), ours, "2×")
    row("400 maps at 2 mm, default mask", "script", script, inputs.group(maps, *CORE, repeats=2), "4×")
    ours = inputs.group(maps, "--atlas", atlas, *CORE, repeats=2)
    row("400 maps at 2 mm, 400 regions", "script", inputs.baseline(maps, "atlas", atlas), ours, "8×")


def fit(_):
    heading("`PeDecURe().fit`, tuning included")
    cases = [
        ("n = 1000, p = 200,000, float32", (1000, 200_000), "cv", 1, "1×"),
        ("n = 200, p = 145, `cv`", (200, 145, 0, float), "cv", 200, "0.05×"),
        ("n = 200, p = 145, `published`", (200, 145, 0, float), "published", 200, "0.05×"),
        ("n = 50,000, p = 1000, 30 sites", (50_000, 1000, 30, float), "cv", 1, "0.2×"),
    ]
    for work, shape, penalty, repeats, target in cases:
        X, y, nuisance = simulated(*shape)
        other = call(partial(PLSRegression(3).fit, X, y), repeats)
        row(
            work,
            "`PLSRegression(3)`",
            other,
            call(partial(PeDecURe(penalty=penalty).fit, X, y, nuisance), repeats),
            target,
        )


def evidence(inputs):
    heading("Evidence, on SOOP with the mask given")
    whole_run = inputs.group(inputs.soop, "--mask", inputs.soop_mask, *CORE, outcome="nihss", repeats=2)
    model = load_model(inputs.folder / "out/desc-nihss_model.npz")
    ids = pd.read_csv(inputs.folder / "out/phenotype/desc-nihss_scores.tsv", sep="\t")["participant_id"]
    X = np.stack([model.space.read(list((inputs.soop / name).glob("anat/*.nii.gz"))).values for name in ids])
    people = pd.read_csv(inputs.real / "soop/participants.tsv", sep="\t", index_col=0).loc[ids]
    y, nuisance = people["nihss"], {"age": people["age"].str.rstrip("+").astype(float), "sex": people["sex"]}
    plan = Plan.make(Design(as_terms(y, "y"), as_terms(nuisance, "a")))
    gram = plan.reduce(MemoryMatrix(X), False, 3)

    chosen = validate(Pedecure(), gram, plan, 3)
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
    ours = call(partial(permutation_test, Pedecure(), gram, plan, 1000))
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
