"""How much of the exact whitened fit's signal does the fit for large studies keep? Prints a Markdown table.

python -m benchmarks.large_signal
"""

from unittest.mock import patch

import numpy as np

from pedecure import PeDecURe
from pedecure.decomposition import reduction

N, P, NEW_PEOPLE = 2400, 4000, 6000
SPECTRA = {
    "White noise": np.ones(P),
    "30 shared factors": 1 + np.r_[1500 / np.arange(1, 31), np.zeros(P - 30)],
    "Variances that fall as 1/√rank": np.arange(1, P + 1) ** -0.5,
    "Variances that fall as 1/rank": np.arange(1, P + 1) ** -1.0,
}


def signal(X, y, age, **limits):
    """The correlation of ADJ1 with the outcome in new people, in whom it is independent of age."""
    with patch.multiple(reduction, **limits):
        model = PeDecURe(1).fit(X[:N], y[:N], age[:N])
    return np.corrcoef(model.adjusted_scores(X[N:], age[N:])[:, 0], y[N:])[0, 1]


def main():
    print("| Noise | Exact fit | Share kept | With the fewest directions |\n|---|---|---|---|")
    for title, variances in SPECTRA.items():
        random = np.random.default_rng(0)
        y, age = random.standard_normal((2, N + NEW_PEOPLE), np.float32)
        y[:N] = (y[:N] + age[:N] / 2) / np.sqrt(1.25)
        # The patterns are spread evenly over all directions, which is the hardest case.
        patterns = random.standard_normal((2, P), np.float32) * np.sqrt(
            1.5 * np.median(variances) / P, dtype="f"
        )
        X = random.standard_normal((len(y), P), np.float32) * np.sqrt(variances, dtype="f")
        X += np.column_stack([y, 2 * age]) @ patterns
        exact = signal(X, y, age, LARGEST_COMPLETE=N)
        shares = [signal(X, y, age, _WORK_PER_PASS=work) / exact for work in (reduction._WORK_PER_PASS, 0)]
        print(f"| {title} | {exact:.3f} | {shares[0]:.3f} | {shares[1]:.3f} |", flush=True)


if __name__ == "__main__":
    main()
