"""Do the test's false-positive rate and the leakage interval's coverage hold? Prints a Markdown table.

python benchmarks/calibration.py [--datasets 500] [--permutations 99] [SCENARIO ...]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from pedecure.decomposition.design import Design
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.decomposition.methods import Pedecure
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation import importance, leakage
from pedecure.evaluation.correlations import correlation_table
from pedecure.evaluation.heldout import validate
from pedecure.evaluation.permutation import permutation_test, split_sample_test
from pedecure.evaluation.plan import Plan
from pedecure.resources import available_cpus, limited_threads

N, P, PLANTED, NEW_PEOPLE = 120, 300, 20, 6000
SCENARIOS = {
    "none": "No signal",
    "confounded": "Strong age effect, confounded outcome",
    "curved": "The same, age effect curved",
    "curved-modelled": "The same, with `I(age**2)` added",
    "sites": "Unequal site means and variances",
    "families": "Families of three, with `--groups`",
    "three-groups": "Three confounded groups",
    "planted": "Planted outcome pattern",
}


class Population:
    """Features are effects times patterns plus noise; half the noise lies in ten shared directions."""

    def __init__(self, scenario, random):
        self.scenario = scenario
        self.patterns = np.linalg.qr(random.normal(size=(P, 14)))[0].T
        self.planted = (np.arange(P) < PLANTED) / np.sqrt(PLANTED)

    def draw(self, n, random):
        """Features, outcome and nuisance terms."""
        scenario, family = self.scenario, np.arange(n) // 3
        age, site, luck = random.normal(size=n), random.permutation(np.arange(n) % 3), random.normal(size=n)
        X = random.normal(size=(n, P)) + 3 * random.normal(size=(n, 10)) @ self.patterns[4:]
        nuisance = {"age": age, "sex": random.permutation(np.arange(n) % 2)}
        risk = luck if scenario == "none" else age + luck
        if scenario != "none":
            X += np.outer(6 * age, self.patterns[0])
        if scenario.startswith("curved"):
            X += np.outer(4 * age**2, self.patterns[1])
            risk = risk + 0.7 * (age**2 - 1)
        if scenario == "curved-modelled":
            nuisance["I(age**2)"] = age**2
        if scenario == "sites":
            X = X * np.array([0.5, 1, 3])[site, None] + 4 * self.patterns[1:4][site]
            risk, nuisance["site"] = risk + np.array([-1.5, -1, 0.5])[site], pd.Categorical(site)
        if scenario == "families":
            X += random.normal(size=(n, P))[family]
            risk = risk + 2 * random.normal(size=n)[family]
        y = np.digitize(risk, [-0.6, 0.6] if scenario == "three-groups" else [0])
        if scenario == "planted":
            X += np.outer(3 * y, self.planted)
        return X, Design(as_terms(pd.Categorical(y), "y"), as_terms(nuisance, "nuisance"))


def one_dataset(scenario, permutations, seed):
    """What the app would conclude from one data set, and whether it would be right."""
    random = np.random.default_rng([seed, *scenario.encode()])
    population, method = Population(scenario, random), Pedecure()
    X, design = population.draw(N, random)
    groups = np.arange(N) // 3 if scenario == "families" else None
    plan = Plan.make(design, 10, groups, design.nuisance[-1].codes, seed)
    with limited_threads(1):
        gram = plan.reduce(MemoryMatrix(X), False, design.k)
        fit = validate(method, gram, plan, design.k)
        new_X, new_design = population.draw(NEW_PEOPLE, random)
        truth = correlation_table(new_X @ gram.loadings(fit.whole.directions).T, new_design)
        intervals = leakage.leakage_intervals(fit.held_out, design, groups).merge(
            truth, on=["component", "variable"]
        )
        covered = intervals["partial_r_y"].between(intervals["low"], intervals["high"])
        rejects = permutation_test(method, gram, plan, permutations).p <= 0.05
        curved = leakage.curvature(fit.held_out, design)["curved"].any()
        found = {
            "permutation test rejects": rejects,
            "split-sample test rejects": split_sample_test(method, gram, plan).p <= 0.05,
            "curvature check fires": curved,
            "rejects, and no check fires": rejects and not curved,
            "age interval covers": covered[intervals["variable"] == "age"].mean(),
            "other intervals cover": covered[intervals["variable"] != "age"].mean(),
        }
        if scenario == "planted":
            strongest = np.argsort(-importance.stability(fit, gram, plan, None)[0][0])[:PLANTED]
            found["planted features among the most stable"] = np.mean(strongest < PLANTED)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--datasets", type=int, default=500)
    parser.add_argument("--permutations", type=int, default=99)
    options = parser.parse_args()
    with ProcessPoolExecutor(available_cpus()) as pool:
        rates = {
            SCENARIOS[scenario]: pd.DataFrame(
                pool.map(partial(one_dataset, scenario, options.permutations), range(options.datasets))
            ).mean()
            for scenario in options.scenarios
        }
    table = pd.DataFrame(rates.values(), rates.keys())
    print(f"| Scenario | {' | '.join(table.columns)} |\n|{'---|' * (len(table.columns) + 1)}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join('' if np.isnan(rate) else f'{rate:.3f}' for rate in row)} |")


if __name__ == "__main__":
    main()
