"""Do the test's false-positive rate and the leakage interval's coverage hold? Prints a Markdown table.

python -m benchmarks.calibration [--datasets 1000] [--permutations 39] [--data FOLDER] [SCENARIO ...]
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scenarios
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure
from pedecure.evaluation import permutation
from pedecure.evaluation.associations import association_table
from pedecure.evaluation.correlations import score_frame
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.leakage import leakage_table
from pedecure.resources import available_cpus, limited_threads

NEW_PEOPLE = 3000


def one_dataset(scenario, permutations, seed, penalty="auto", data=None):
    """What the app would conclude from one data set, and whether it would be right."""
    random = np.random.default_rng([seed, *scenario.encode()])
    population = scenarios.population(scenario, random, data)
    study = population.draw(population.size, random)
    plan, method = study.plan(seed), Pedecure.from_options(penalty=penalty)
    with limited_threads(1):
        gram = plan.reduce(MemoryMatrix(study.X), False, plan.design.k)
        fits = [validate(one, gram, plan, plan.design.k) for one in dict.fromkeys([method, method.adjusting])]
        test = permutation.outcome_test(fits, plan, permutations)
        found = {
            "`ADJ1` rejects": test.p <= 0.05,
            "`PC1` rejects": test.p_values["PC1"] <= 0.05,
            "The large-sample test rejects": permutation.large_sample_test(fits, plan).p <= 0.05,
        }
        if population.is_endless:
            new = population.draw(NEW_PEOPLE, random)
            found["Leakage intervals cover"] = _coverage(fits[0], plan, new)
    return found


def _coverage(fit, plan, new):
    """The share of PC1's intervals that hold the fitted model's leakage in many new people."""
    nothing = np.empty((len(new.X), 0))
    scores = score_frame(new.X @ fit.gram.loadings(fit.whole.directions[:1]).T, nothing)
    truth = association_table(scores, new.design, "", "").set_index("variable")["partial_r"]
    held_out = pd.DataFrame({"PC1": fit.held_out[:, 0]})
    intervals = leakage_table(held_out, plan.design, plan.groups, held_out=True).set_index("variable")
    shared = intervals.index.intersection(truth.index)
    return truth[shared].between(intervals["low"][shared], intervals["high"][shared]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--datasets", type=int, default=1000)
    parser.add_argument("--permutations", type=int, default=39)
    parser.add_argument("--penalty", default="auto")
    parser.add_argument("--jobs", type=int, default=available_cpus())
    parser.add_argument("--data", type=Path, default=os.environ.get("PEDECURE_TEST_DATA"))
    options = parser.parse_args()
    names = options.scenarios or [
        name for name in scenarios.TITLES if options.data or name not in scenarios.REAL
    ]
    headings = ["`ADJ1` rejects", "`PC1` rejects", "The large-sample test rejects", "Leakage intervals cover"]
    print(f"| Scenario | {' | '.join(headings)} |\n|{'---|' * (len(headings) + 1)}")
    with ProcessPoolExecutor(options.jobs) as pool:
        for name in names:
            one = partial(one_dataset, name, options.permutations, penalty=options.penalty, data=options.data)
            rates = (
                pd.DataFrame(pool.map(one, range(options.datasets), chunksize=10)).mean().reindex(headings)
            )
            cells = ("" if np.isnan(rate) else f"{rate:.3f}" for rate in rates)
            print(f"| {scenarios.TITLES[name]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
