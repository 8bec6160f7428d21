"""Which features matter: each one's association with the score, and how stable its weight is."""

from functools import partial

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Mask, nearest_rotation, ratio
from pedecure.decomposition.folds import assign_folds, members
from pedecure.decomposition.reduction import FeatureGram
from pedecure.evaluation.featurewise.covariates import Covariates
from pedecure.evaluation.heldout import Validated
from pedecure.evaluation.plan import Plan
from pedecure.progress import tracked
from pedecure.resources import in_threads

DEFAULT_SUBSAMPLES = 100
_VALUES_PER_BATCH, _MOST_PER_BATCH = 2**20, 25


def patterns(gram: FeatureGram, plan: Plan, scores: pd.DataFrame) -> dict[str, Floats]:
    """The slope of each feature on each training score, by the score's name: Haufe et al. (2014).

    The nuisance terms are held fixed. A score goes with whatever the outcome goes with, so a plain slope
    would show their effects too.
    """
    residuals = Covariates(plan).residuals(scores.to_numpy().T)
    # The components share one regression, and the adjusted scores another.
    weights, kinds = np.empty_like(residuals), scores.columns.str.rstrip("0123456789")
    for kind in kinds.unique():
        weights[kinds == kind] = np.linalg.pinv(residuals[kinds == kind].T)
    return dict(zip(scores.columns, gram.row_sums(weights), strict=True))


def stability(validated: Validated, gram: FeatureGram, plan: Plan, count: int | None) -> tuple[Floats, str]:
    """Each outcome weight over its standard error (k, p), and how that error was estimated.

    Subsamples repeat no row: a repeated row's noise would pass for signal in the noise correction. The
    tuning stays at the whole fit's choice.
    """
    if is_jackknife := count is None and not gram.complete:
        masks, how = plan.training, f"jackknife over {len(plan.training)} folds"
    else:
        masks = _halves(plan, count or DEFAULT_SUBSAMPLES)
        how = f"{len(masks)} half-samples"
        gram = gram.covering(plan.design, np.concatenate([np.ones_like(masks[:1]), masks[::2]]))
    k, method = validated.whole.n_outcome, validated.method.frozen(validated.whole)
    batch = min(max(_VALUES_PER_BATCH // (plan.design.n * plan.design.m), 1), _MOST_PER_BATCH)
    starts = range(0, len(masks), batch)
    found = in_threads(lambda at: method.fit(gram, plan.design, masks[at : at + batch], [], k), starts)
    fits = [fit for each in tracked(found, len(starts), "Subsamples") for fit in each]
    directions = np.stack([fit.directions for fit in fits])
    if k > 1:
        similarity = (validated.in_sample[:, :k].T @ gram.factor) @ directions.mT
        directions = nearest_rotation(similarity) @ directions
    # The delete-d jackknife: the spread of subsamples times this is the whole sample's standard error.
    to_standard_error = np.sqrt(masks.mean() / (1 - masks.mean()))
    summary = partial(_mean_over_error, k=k, to_standard_error=to_standard_error)
    ratios = gram.loadings(directions.reshape(-1, directions.shape[-1]), summary)
    # An error that was estimated from a few subsamples gives heavy tails. Complementary halves count once.
    df = len(masks) - 1 if is_jackknife else len(masks) // 2
    return _as_normal(ratios, df), how


def _as_normal(ratios: Floats, df: int) -> Floats:
    """The normal deviates that are as rare as these values of Student's t (Wallace 1959)."""
    return np.sign(ratios) * (8 * df + 1) / (8 * df + 3) * np.sqrt(df * np.log1p(ratios**2 / df))


def _halves(plan: Plan, count: int) -> Mask:
    """Complementary halves, balanced on the outcome, with groups whole."""
    random = plan.random("stability")
    return np.concatenate(
        [members(assign_folds(plan.design, 2, plan.groups, random)) for _ in range(max(-(-count // 2), 2))]
    )


def _mean_over_error(weights: Floats, *, k: int, to_standard_error: float) -> Floats:
    weights = weights.reshape(-1, k, weights.shape[-1])
    mean = weights.mean(axis=0)
    variance = np.einsum("bkp,bkp->kp", weights, weights) / len(weights) - mean**2
    return ratio(mean, np.sqrt(np.maximum(variance, 1e-14 * mean**2)) * to_standard_error)
