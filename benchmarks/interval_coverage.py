"""How often does each 95% interval hold the fitted model's figure in many new people? Prints Markdown.

python -m benchmarks.interval_coverage [--datasets 1000] [SCENARIO[+STRENGTH] ...]

A strength plants an outcome pattern in a scenario: `sites+1.5` moves the features by 1.5 for each SD of the
outcome. Each cell has the coverage for held-out scores and then for a second cohort, over PC1 and ADJ1.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import scenarios
from pedecure.decomposition.curves import total_effect
from pedecure.decomposition.folds import assign_folds, members
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Whitened
from pedecure.decomposition.model import project
from pedecure.decomposition.terms import as_categories
from pedecure.evaluation.associations import Dependence, association_table
from pedecure.evaluation.calibration import Calibration, observed
from pedecure.evaluation.correlations import score_frame
from pedecure.evaluation.evidence import with_intervals
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.intervals import Sampling
from pedecure.evaluation.prediction import Predictor, added_value_table, auc, prediction_table
from pedecure.resources import available_cpus, limited_threads

NEW_PEOPLE = 3000
CASES = (
    "none", "confounded+0.7", "confounded+1.5", "confounded+4", "curved+1", "sites+1.5", "families+1.5",
    "unequal-spread+1.5", "planted-paired", "logarithm", "logarithm+2", "growing-spread+1.5",
)  # fmt: skip
FIGURES = ("Partial correlation", "AUC or R²", "Added value")


def one_dataset(case, seed):
    """For each kind of sample and figure, the share of its intervals that hold the truth."""
    scenario, _, strength = case.partition("+")
    random = np.random.default_rng([seed, *case.encode()])
    population = scenarios.population(scenario, random)
    new, study, cohort = (population.draw(n, random) for n in (NEW_PEOPLE, population.size, population.size))
    spread = new.design.outcome[0].columns.std()
    for one in (new, study, cohort):
        one.X = one.X + np.outer(
            one.design.outcome[0].columns / spread, float(strength or 0) * population.planted
        )

    with limited_threads(1):
        plan = study.plan(seed)
        gram = plan.reduce(MemoryMatrix(study.X), False, 1)
        fit = validate(Whitened(), gram, plan, 1)
        score = partial(_model_scores, fit, *project(gram, [fit.whole], fit.whole.adjusted))
        folds = assign_folds(cohort.design, 10, cohort.groups, random)
        samples = {
            "held out": (score_frame(fit.held_out, fit.adjusted_held_out), study, plan.training),
            "second cohort": (score(cohort), cohort, ~members(folds)),
        }
        new_scores, new_design, found = score(new), new.design, {}
        for kind, (scores, people, training) in samples.items():
            design = people.design
            tables = _intervals(scores, design, training, Sampling(people.groups, kind == "held out"))
            truths = np.transpose(
                [_truth(scores[name], design, new_scores[name], new_design) for name in scores]
            )
            for figure, table, truth in zip(FIGURES, tables, truths, strict=True):
                found[figure, kind] = np.mean((table["low"] <= truth) & (truth <= table["high"]))
    return found


def _model_scores(fit, projected, adjustment, people):
    """The whole fit's scores, in the units of the held-out ones."""
    matrix = MemoryMatrix(people.X)
    adjusted = adjustment.adjusted(adjustment.projection.scores(matrix), people.design.nuisance)
    return score_frame(projected[0][0].scores(matrix) * fit.whole.gain, adjusted * fit.whole.adjusted.gains)


def _intervals(scores, design, training, sampling):
    predictors = {name: Predictor(scores[[name]].to_numpy(), True) for name in scores}
    named = {("pedecure", name): one for name, one in predictors.items()}
    tables = (
        with_intervals(association_table(scores, design, "", ""), scores, design, sampling),
        prediction_table(named, None, design, training, sampling),
        added_value_table(predictors, design, training, sampling),
    )
    return [table[(table["variable"] == "y") & table["component"].notna()] for table in tables]


def _truth(scores, design, new_scores, new):
    """The three figures in the new people, with every regression fitted to the sample."""
    scores, new_scores = scores.to_numpy(), new_scores.to_numpy()
    term = as_categories(design.outcome[0])
    y, new_y = observed(term), observed(as_categories(new.outcome[0]))

    def accuracy(predicted):
        return (
            auc(predicted, new_y == 1) if term.levels else 1 - np.mean((new_y - predicted) ** 2) / new_y.var()
        )

    def from_nuisance(with_score):
        columns = np.column_stack([design.curved.columns, (scores - scores.mean()) * with_score])
        slopes = np.linalg.lstsq(columns, y - y.mean())[0]
        if slopes[-1] < -1e-12:
            return from_nuisance(False)
        effects = design.curved.effects(slopes[:-1, None], np.ones(design.n, dtype=bool))
        return (
            y.mean() + total_effect(effects, new.nuisance)[:, 0] + slopes[-1] * (new_scores - scores.mean())
        )

    return (
        Dependence(new, new_scores[None]).outcome_r(slice(0, 1)).item(),
        accuracy(new_scores if term.levels else Calibration.fit(scores, term).predict(new_scores)),
        accuracy(from_nuisance(True)) - accuracy(from_nuisance(False)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--datasets", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=available_cpus())
    options = parser.parse_args()
    print(f"| Scenario | Planted | {' | '.join(FIGURES)} |\n|{'---|' * (len(FIGURES) + 2)}")
    with ProcessPoolExecutor(options.jobs) as pool:
        for case in options.cases:
            scenario, _, strength = case.partition("+")
            rates = pd.DataFrame(
                pool.map(partial(one_dataset, case), range(options.datasets), chunksize=10)
            ).mean()
            cells = (
                f"{rates[name, 'held out']:.3f} / {rates[name, 'second cohort']:.3f}" for name in FIGURES
            )
            print(f"| {scenarios.TITLES[scenario]} | {strength} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
