"""How much outcome signal each score keeps, and how much nuisance, in people that it has never seen.

python -m benchmarks.leaderboard [--replicates 24] [--data FOLDER] [--by-task]

docs/validation.md defines the two kinds of training sample and the three figures.
"""

import argparse
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, RidgeCV

from benchmarks import real_studies
from pedecure import PeDecURe

# The study, the outcome, the nuisance terms, and the size of a confounded training sample.
REAL_TASKS = [
    ("oasis", "dx", "age sex", 100),
    ("sudmex", "dx", "age sex", 65),
    ("abide", "dx", "age sex site", 300),
    ("abide", "sex", "age site", 300),
    ("aomic", "sex", "age bmi", 100),
    ("ixi", "sex", "age", 200),
    ("ixi", "age", "sex", 200),
    ("soop", "nihss", "age sex", 250),
    ("soop", "nihss", "age sex volume", 250),
]
SHARED_FACTORS = {"white noise": 0, "shared noise": 30}


@cache
def simulated(factors, n=900, p=5000):
    """Disease and age have patterns that correlate 0.5. Shared factors fall off in size, as anatomy's do."""
    random = np.random.default_rng(0)
    people = pd.DataFrame(
        {"age": random.normal(size=n), "dx": random.random(n) < 0.5, "sex": random.random(n) < 0.5}
    )
    patterns = random.normal(size=(2, p))
    ageing, distinct = 4 * patterns / np.linalg.norm(patterns, axis=1, keepdims=True)
    X = np.outer(people["age"], ageing) + np.outer(people["dx"], ageing / 2 + np.sqrt(0.75) * distinct)
    X += random.normal(size=(n, p))
    X += (
        random.normal(size=(n, factors))
        * (0.6 * np.arange(1, factors + 1) ** -0.5)
        @ random.normal(size=(factors, p))
    )
    return real_studies.narrowed(X), people.astype(float)


def standard(values):
    return (values - values.mean()) / values.std()


def confounding_direction(nuisance, y):
    """The z-scored terms added up, each turned the way it goes with the outcome. Sites get random numbers."""
    terms = []
    for name, values in nuisance.items():
        if name == "site":
            values = np.random.default_rng(1).normal(size=values.nunique())[
                pd.factorize(values, sort=True)[0]
            ]
        term = standard(np.asarray(values))
        terms.append(-term if np.mean(term * standard(y)) < -0.05 else term)
    return standard(np.sum(terms, axis=0))


def samples(random, y, direction, confounded_size):
    """Training rows, and test rows that are a plain random sample."""
    n, order = len(y), random.permutation(len(y))
    if not confounded_size:
        return order[: int(0.7 * n)], order[int(0.7 * n) :]
    n_test = min(n - int(confounded_size * (1.8 if n >= 300 else 1.4)), 500)
    test, pool = order[:n_test], order[n_test:]
    is_case = y[pool] > (0 if len(np.unique(y)) == 2 else np.median(y))
    chances = expit(np.where(is_case, 2, -2) * direction[pool])
    return random.choice(pool, confounded_size, replace=False, p=chances / chances.sum()), test


def new_peoples_scores(X, y, nuisance, columns, train, test):
    models = {
        penalty: PeDecURe(1, penalty=penalty).fit(X[train], y[train], nuisance.iloc[train])
        for penalty in ("auto", "cv", "published")
    }
    scores = {f"`PC1`, `{penalty}`": model.transform(X[test])[:, 0] for penalty, model in models.items()}
    scores["`ADJ1`"] = models["auto"].adjusted_scores(X[test], nuisance.iloc[test])[:, 0]
    left = X - LinearRegression().fit(columns[train], X[train]).predict(columns)
    ridge = RidgeCV(X[train].var(axis=0).sum() * np.logspace(-2, 3, 11)).fit(left[train], y[train])
    return scores | {"Regress out, then `RidgeCV`": ridge.predict(left[test])}


def figures(score, y, columns, direction):
    """Signal, squared leakage and lean, from regressions of the score in the test sample."""

    def regressed(values, *predictors):
        design = np.column_stack([*predictors, np.ones(len(y))])
        slopes, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-10)
        left = values - design @ slopes
        return slopes[0], left, left @ left / (len(y) - rank)

    slope, _, given_everything = regressed(score, standard(y), columns - columns.mean(axis=0))
    _, left, given_outcome = regressed(score, y)
    return {
        "signal": slope / np.sqrt(slope**2 + max(given_outcome, given_everything)),
        "leakage": 1 - given_everything / given_outcome,
        "lean": np.corrcoef(left, regressed(direction, y)[1])[0, 1],
    }


def one_task(X, people, outcome, terms, size, replicates):
    """Mean figures, with a row for each score and a column for each kind of sample and figure."""
    y, nuisance = people[outcome].to_numpy(), people[terms.split()]
    columns = pd.get_dummies(nuisance, drop_first=True).to_numpy(float)
    direction, tables = confounding_direction(nuisance, y), {}
    for kind, confounded_size in (("natural", None), ("confounded", size)):
        random, rows = np.random.default_rng(0), []
        for _ in range(replicates):
            train, test = samples(random, y, direction, confounded_size)
            for name, score in new_peoples_scores(X, y, nuisance, columns, train, test).items():
                rows.append({"score": name, **figures(score, y[test], columns[test], direction[test])})
        means = pd.DataFrame(rows).groupby("score", sort=False).mean()
        tables[kind] = means.assign(leakage=np.sqrt(means["leakage"].clip(0)))
    return pd.concat(tables, axis=1).drop(columns=("natural", "lean"))


def show(title, table):
    headings = [f"{kind.capitalize()}: {figure}" for kind, figure in table.columns]
    print(f"\n### {title}\n\n| Score | {' | '.join(headings)} |\n|{'---|' * (len(headings) + 1)}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(f'{value:z.3f}' for value in row)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=24)
    parser.add_argument("--data", type=Path, default=os.environ.get("PEDECURE_TEST_DATA"))
    parser.add_argument("--by-task", action="store_true")
    options = parser.parse_args()
    tables = []
    for study, outcome, terms, size in REAL_TASKS if options.data else ():
        X, people = getattr(real_studies, study)(options.data)
        tables.append(one_task(X, people, outcome, terms, size, options.replicates))
        if options.by_task:
            show(f"{study}: {outcome}, given {terms}", tables[-1])
    if tables:
        show("Mean size over the real tasks", sum(table.abs() for table in tables) / len(tables))
    for title, factors in SHARED_FACTORS.items():
        show(f"Simulated, {title}", one_task(*simulated(factors), "dx", "age sex", 200, options.replicates))


if __name__ == "__main__":
    main()
