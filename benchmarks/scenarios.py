"""Populations with a known truth. In all but the planted ones, the outcome adds nothing to the nuisance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks import real_studies
from pedecure.decomposition.design import Design
from pedecure.decomposition.terms import as_terms
from pedecure.evaluation.plan import Plan

TITLES = {
    "none": "No signal",
    "confounded": "Strong age effect, confounded outcome",
    "curved": "The same, age effect curved",
    "curved-modelled": "The same, with `I(age**2)` added",
    "age-by-sex": "Age slopes that differ by sex",
    "age-by-site": "Age slopes that differ by site",
    "logarithm": "A term given as its logarithm",
    "unequal-spread": "A small group with twice the spread",
    "growing-spread": "Both spreads grow with age",
    "sites": "Unequal site means and variances",
    "families": "Families of three, with `--groups`",
    "three-groups": "Three confounded groups",
    "paired": "Before and after, in the same people",
    "group-by-time": "Group by time, with each person's own slope",
    "soop": "SOOP's lesions, outcome drawn from their size",
    "ixi": "IXI's thickness, outcome drawn from age",
    "planted": "Planted outcome pattern (power)",
    "planted-paired": "Planted change between visits (power)",
}
REAL = ("soop", "ixi")
P, PLANTED = 300, 20


@dataclass
class Study:
    X: np.ndarray
    y: object
    nuisance: dict
    groups: np.ndarray | None = None

    @property
    def design(self):
        return Design.of(as_terms(self.y, "y"), as_terms(self.nuisance, "nuisance"))

    def plan(self, seed):
        """As the app would make it: permutations stay within sites."""
        blocks = pd.factorize(self.nuisance["site"])[0] if "site" in self.nuisance else None
        return Plan.make(self.design, 10, self.groups, blocks, seed)


def population(scenario, random, data=None):
    return RealFeatures(scenario, data) if scenario in REAL else Simulated(scenario, random)


class Simulated:
    """Features are effects times patterns plus noise, much of which lies in ten shared directions."""

    size, is_endless = 120, True

    def __init__(self, scenario, random):
        self.scenario = scenario
        self.patterns = np.linalg.qr(random.normal(size=(P, 14)))[0].T
        self.planted = (np.arange(P) < PLANTED) / np.sqrt(PLANTED)

    def draw(self, n, random):
        if "paired" in self.scenario or self.scenario == "group-by-time":
            return self._visits(n, random)
        scenario, family = self.scenario, np.arange(n) // 3
        age, site, luck = random.normal(size=n), random.permutation(np.arange(n) % 3), random.normal(size=n)
        sex, X = random.permutation(np.arange(n) % 2), self._noise(n, random)
        nuisance = {"age": age, "sex": sex}
        # A nuisance effect that the terms, taken as straight lines, miss. It acts on features and outcome.
        hidden = np.zeros(n)
        if scenario.startswith("curved"):
            hidden = 0.7 * (age**2 - 1)
        elif scenario == "age-by-sex":
            hidden = 0.7 * age * (2 * sex - 1)
        elif scenario == "age-by-site":
            hidden, nuisance["site"] = age * (site - 1), pd.Categorical(site)
        elif scenario == "logarithm":
            hidden = random.lognormal(size=n)
            nuisance["log(volume)"] = np.log(hidden)
        if scenario == "curved-modelled":
            nuisance["I(age**2)"] = age**2
        risk = luck if scenario == "none" else age + hidden + luck
        if scenario != "none":
            X += 6 * np.column_stack([age, hidden]) @ self.patterns[:2]
        if scenario == "sites":
            X = X * np.array([0.5, 1, 3])[site, None] + 4 * self.patterns[1:4][site]
            risk, nuisance["site"] = risk + np.array([-1.5, -1, 0.5])[site], pd.Categorical(site)
        if scenario == "families":
            X += random.normal(size=(n, P))[family]
            risk = risk + 2 * random.normal(size=n)[family]

        y = np.digitize(risk, [-0.6, 0.6] if scenario == "three-groups" else [0])
        if scenario == "unequal-spread":
            y = 1 * (luck > np.quantile(luck, 0.85))
            X *= 1 + y[:, None]
        if scenario == "growing-spread":
            return Study(X * np.exp(0.3 * age)[:, None], np.exp(risk), nuisance)
        if scenario == "planted":
            X += np.outer(3 * y, self.planted)
        y = risk if scenario == "logarithm" else pd.Categorical(y)
        return Study(X, y, nuisance, family if scenario == "families" else None)

    def _visits(self, n, random):
        visits = 3 if self.scenario == "group-by-time" else 2
        person, visit = np.divmod(np.arange(n), visits)
        age, group = random.normal(size=n)[person], person % 2
        X = 2 * self._noise(n, random)[person] + self._noise(n, random) + np.outer(6 * age, self.patterns[0])
        if self.scenario == "group-by-time":
            X += visit[:, None] * (self._noise(n, random)[person] + 3 * self.patterns[1])
            X += np.outer(3 * group, self.patterns[2])
            return Study(X, 1.0 * group * visit, {"group": group, "years": 1.0 * visit, "age": age}, person)
        if self.scenario == "planted-paired":
            X += np.outer(3 * visit, self.planted)
        return Study(X, pd.Categorical(visit), {"age": age}, person)

    def _noise(self, n, random):
        shared = 3 * random.standard_normal((n, 10), np.float32) @ self.patterns[4:]
        return shared + random.standard_normal((n, P), np.float32)


class RealFeatures:
    """Real people's features, with an outcome that is made from their nuisance values and chance."""

    size, is_endless = 200, False

    def __init__(self, scenario, data):
        self.scenario = scenario
        self.X, self.people = getattr(real_studies, scenario)(data)

    def draw(self, n, random):
        rows = random.permutation(len(self.X))[:n]
        people, luck = self.people.iloc[rows], random.normal(size=n)
        nuisance = {name: people[name].to_numpy() for name in ("age", "sex", "volume") if name in people}
        if self.scenario == "ixi":
            return Study(self.X[rows], (people["age"].to_numpy() - 50) / 10 + luck > 0, nuisance)
        # Like a stroke scale: it rises ever more slowly with size, and spreads as it rises.
        severity = np.sqrt(nuisance["volume"] / nuisance["volume"].mean())
        return Study(self.X[rows], (severity + 0.2) * np.exp(0.5 * luck), nuisance)
