"""The design D = [Y A], coded afresh for each set of training rows.

Shapes use the letters of docs/method.md: n rows, k outcome columns, q nuisance columns and m = k + q.
Many fits are made at once, so ``Columns`` and ``Coded`` have two more axes in front: s training sets, and
v versions of the outcome (its permutations). ``Design`` itself hands out plain arrays.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, Mask, ratio
from pedecure.decomposition.basis import Basis
from pedecure.decomposition.curves import Expansion, choose_knots
from pedecure.decomposition.terms import Kind, Term, with_ingredients
from pedecure.errors import DataError, some

ALL_NUISANCE = "all nuisance"
# A column with less than this share of its variance left, given the earlier ones, adds nothing.
_COLLINEAR = 1e-10


@dataclass(frozen=True)
class Columns:
    """Values with one row per design column, for s training sets and v versions of the outcome.

    ``outcome`` is (s, v, k, length) and ``nuisance`` is (s, q, length). Versions are permutations; they
    share the nuisance part, which is what makes them cheap.
    """

    outcome: Floats
    nuisance: Floats

    def times(self, matrix: Floats) -> "Columns":
        """Every row times a matrix, in one product."""
        parts = [part.reshape(-1, len(matrix)) for part in (self.outcome, self.nuisance)]
        outcome, nuisance = np.split(np.concatenate(parts) @ matrix, [len(parts[0])])
        return Columns(
            outcome.reshape(*self.outcome.shape[:-1], matrix.shape[1]),
            nuisance.reshape(*self.nuisance.shape[:-1], matrix.shape[1]),
        )

    def weighted(self, weights: Floats | Mask) -> "Columns":
        return Columns(self.outcome * weights[:, None, None], self.nuisance * weights[:, None])

    def centred(self, masks: Mask | Integers) -> "Columns":
        """Less the mean over each set's rows."""
        shares = (masks / masks.sum(axis=1, keepdims=True))[..., None]
        return Columns(self.outcome - self.outcome @ shares[:, None], self.nuisance - self.nuisance @ shares)

    def at(self, positions: Integers) -> "Columns":
        return Columns(self.outcome[..., positions], self.nuisance[..., positions])

    def of_set(self, index: int) -> "Columns":
        return Columns(self.outcome[index : index + 1], self.nuisance[index : index + 1])

    def dense(self, index: int = 0) -> Floats:
        """One set's rows with the outcome's first version, (m, length)."""
        return np.concatenate([self.outcome[index, 0], self.nuisance[index]])

    def dot(self, vectors: Floats) -> Floats:
        """Vectors (s, v, c, length) against every row: (s, v, c, m)."""
        sets, versions, count, length = vectors.shape
        shared = vectors.reshape(sets, versions * count, length) @ self.nuisance.mT
        return np.concatenate([vectors @ self.outcome.mT, shared.reshape(sets, versions, count, -1)], axis=-1)

    def combine(self, coefficients: Floats) -> Floats:
        """Sums of the rows with coefficients (s, v, c, m): (s, v, c, length)."""
        sets, versions, count, _ = coefficients.shape
        k = self.outcome.shape[2]
        shared = coefficients[..., k:].reshape(sets, versions * count, -1) @ self.nuisance
        shared = shared.reshape(sets, versions, count, self.nuisance.shape[-1])
        shared += np.einsum("svck,svkl->svcl", coefficients[..., :k], self.outcome)
        return shared

    def products(self) -> Floats:
        """Inner products of the rows: (s, v, m, m)."""
        top = self.dot(self.outcome)
        k, m = top.shape[-2:]
        products = np.empty((*top.shape[:2], m, m))
        products[..., :k, :] = top
        products[..., k:, :k] = top[..., k:].mT
        products[..., k:, k:] = (self.nuisance @ self.nuisance.mT)[:, None]
        return products


@dataclass(frozen=True)
class Coded:
    """The design of s training sets: centred, unit variance, orthogonal within a term, zero outside the set.

    ``present`` (s, m) is False for a column that a set lacks, such as an absent level. It is all zero there.
    """

    masks: Mask
    columns: Columns
    present: Mask

    @cached_property
    def products(self) -> Floats:
        """D'D (s, v, m, m), with a 1 on the diagonal for an absent column so that it can be inverted."""
        return self.columns.products() + (~self.present)[:, None, :, None] * np.eye(self.present.shape[1])

    @property
    def df(self) -> Integers:
        """Residual degrees of freedom, (s, 1)."""
        return (self.masks.sum(axis=1) - self.present.sum(axis=1) - 1)[:, None]

    def require_outcome(self) -> None:
        """Refuse sets of rows in which the outcome's effect cannot be estimated."""
        if not self.present[:, : self.columns.outcome.shape[2]].all() or self.df.min() < 0:
            raise DataError(
                f"Too few participants: with some held out, the {self.masks.sum(axis=1).min()} that remain "
                "cannot tell the outcome from the nuisance terms. Add participants, merge rare levels or "
                "use fewer terms."
            )


@dataclass(frozen=True)
class Design:
    """Outcome and nuisance terms. ``versions`` (v, k, n), if given, stand in for the outcome's columns."""

    outcome: tuple[Term, ...]
    nuisance: tuple[Term, ...]
    versions: Floats | None = None

    @classmethod
    def of(cls, outcome: tuple[Term, ...], nuisance: tuple[Term, ...]) -> "Design":
        """The design, without the columns of an outcome such as ``group:years`` that the nuisance spans.

        The first ones go, which makes the first level the reference.
        """
        kept = []
        for term in outcome:
            backwards = cls((replace(term, columns=term.columns[:, ::-1]),), nuisance)
            is_product = term.kind is Kind.COLUMNS and len({len(one.columns) for one in backwards.terms}) == 1
            if is_product and (adds := backwards.present[: term.width][::-1]).any():
                term = replace(term, columns=term.columns[:, adds], labels=tuple(compress(term.labels, adds)))
            kept.append(term)
        return cls(tuple(kept), nuisance)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.outcome + self.nuisance

    @property
    def n(self) -> int:
        return len(self.terms[0].columns)

    @property
    def k(self) -> int:
        return sum(term.width for term in self.outcome)

    @property
    def m(self) -> int:
        return self.slices[-1].stop

    @cached_property
    def slices(self) -> list[slice]:
        """Where each term's columns lie in D."""
        return [slice(*ends) for ends in pairwise(accumulate((term.width for term in self.terms), initial=0))]

    @cached_property
    def entangled(self) -> bool:
        """Whether other nuisance terms explain over half of one, as with age and its square.

        Given each other, such terms hide what they leak together.
        """
        if len(self.nuisance) < 2:
            return False
        products = self.columns @ self.columns.T + np.diag(~self.present)
        inverse = np.zeros_like(products)
        inverse[self.k :, self.k :] = np.linalg.inv(products[self.k :, self.k :])
        blocks = (products[at, at] @ inverse[at, at] for at in self.slices[len(self.outcome) :])
        return any(np.linalg.eigvals(block).real.max() > 2 for block in blocks)

    @cached_property
    def reported(self) -> list[tuple[Term, slice]]:
        """Each term with its columns and then, if they are entangled, the nuisance terms as one."""
        pairs = list(zip(self.terms, self.slices, strict=True))
        if self.entangled:
            columns = np.hstack([term.columns for term in self.nuisance])
            pairs.append((Term(ALL_NUISANCE, columns), slice(self.k, self.m)))
        return pairs

    @cached_property
    def columns(self) -> Floats:
        """D' (m, n), coded on all rows. A column that adds nothing to the earlier ones is all zero."""
        return self.columns_within(np.ones(self.n, dtype=bool))

    @cached_property
    def curvable(self) -> list[Term]:
        """The nuisance terms and the numbers in their products.

        One that an outcome is computed from gets no curve, which would leave nothing of that outcome.
        """
        computed_from = {term.sources for term in self.outcome if term.sources}
        extra = with_ingredients(self.nuisance)[len(self.nuisance) :]
        terms = [*self.nuisance, *(term for term in extra if term.sources not in computed_from)]
        return [replace(term, kind=Kind.COLUMNS) if term.sources in computed_from else term for term in terms]

    @cached_property
    def curved(self) -> Expansion:
        """The nuisance terms as the whitened fit takes them."""
        return Expansion(self.curvable, self.n, choose_knots(self.curvable, [Kind.NUMBER]))

    @cached_property
    def basis(self) -> Basis:
        """The nuisance terms as the tests take them."""
        return Basis(self.curvable, self.columns[: self.k])

    @property
    def present(self) -> Mask:
        """Which of the m columns add something."""
        return np.asarray(self.columns.any(axis=1))

    def columns_within(self, rows: Mask) -> Floats:
        """D' (m, n), coded on these rows and zero outside them."""
        return replace(self, versions=None).code(rows[None]).columns.dense()

    def take(self, rows: Integers) -> "Design":
        outcome = tuple(term.take(rows) for term in self.outcome)
        return Design(outcome, tuple(term.take(rows) for term in self.nuisance))

    def with_outcome(self, columns: Floats) -> "Design":
        """The same design with other values (k, n) for the outcome's columns."""
        pairs = zip(self.outcome, self.slices, strict=False)
        return Design(tuple(Term(term.name, columns[at].T) for term, at in pairs), self.nuisance)

    def with_versions(self, versions: Floats) -> "Design":
        return replace(self, versions=versions)

    def code(self, masks: Mask) -> Coded:
        """Code the design on each set of rows (s, n)."""
        k, sizes = self.k, masks.sum(axis=1)[:, None, None]
        # 1. Centre on each set's rows: (s, m, n).
        values = self._standardized - (masks @ self._standardized.T)[..., None] / sizes
        values *= masks[:, None]
        covariance = values @ values.mT / np.maximum(sizes - 1, 1)
        # 2. Find the columns that add nothing. The nuisance goes first, so that if it determines the
        # outcome, it is the outcome that counts as absent.
        order = np.roll(np.arange(self.m), -k)
        present = np.roll(_orthonormalizer(covariance[:, order[:, None], order])[1], k, axis=1)
        # 3. Make each term's columns orthonormal among themselves, so that no reference level matters.
        within_terms = covariance * self._same_term * present[:, None] * present[..., None]
        transform = _orthonormalizer(within_terms)[0]
        values = transform @ values
        columns = Columns(values[:, None, :k], values[:, k:])
        if self.versions is not None:
            # Versions come as the outcome is coded on all rows, and are recoded for each set as it is.
            recoding = transform[:, :k, :k] @ (self._standardized[:k] @ np.linalg.pinv(self.columns[:k]))
            versions = Columns(recoding[:, None] @ self.versions, columns.nuisance)
            outcome = versions.centred(masks).weighted(masks).outcome
            outcome /= np.sqrt(np.einsum("svkn,svkn->svk", outcome, outcome) / (sizes - 1))[..., None]
            columns = replace(columns, outcome=outcome)
        return Coded(masks, columns, present)

    def check(self) -> None:
        """Refuse a design that cannot be fitted, naming the term at fault."""
        if len(lengths := {len(term.columns) for term in self.terms}) > 1:
            raise DataError(f"The variables have different numbers of rows: {some(sorted(lengths))}.")
        if self.n < self.m + 2:
            raise DataError(
                f"Too few participants: {self.n} sample(s) for {self.m} outcome and nuisance columns, which "
                f"need at least {self.m + 2}. Add participants or use fewer terms."
            )
        for term in self.terms:
            if (term.columns == term.columns[0]).all():
                raise DataError(
                    f"'{term.name}' is constant in these participants. Leave it out or widen the sample."
                )
        for index in np.roll(np.arange(len(self.terms)), -len(self.outcome)).tolist():
            if not self.present[self.slices[index]].all():
                raise self._collinear(index)

    def check_beyond_curves(self) -> None:
        """Refuse an outcome that curves of the nuisance terms determine, as a rating does a diagnosis."""
        if self.basis.outcome_rank < self.k:
            outcome = self.columns[: self.k]
            culprits = [term.name for term in self.curvable if Basis([term], outcome).outcome_rank < self.k]
            raise DataError(
                f"The outcome is determined by {some(map(repr, culprits or self.basis.curved))}, along a "
                "curve, so their effects cannot be told apart. Leave that out of the nuisance terms."
            )

    def _collinear(self, index: int) -> DataError:
        is_outcome = index < len(self.outcome)
        earlier = (
            self.nuisance + self.outcome[:index] if is_outcome else self.terms[len(self.outcome) : index]
        )
        term = self.terms[index]
        culprits = [other for other in earlier if not Design((term,), (other,)).present.all()] or earlier
        return DataError(
            f"The {'outcome' if is_outcome else 'nuisance term'} '{term.name}' is collinear with "
            f"{some(repr(other.name) for other in culprits) or 'itself'}, so their effects cannot be told "
            "apart. Leave one out, or add participants in whom they differ."
        )

    @cached_property
    def _standardized(self) -> Floats:
        values = np.concatenate([term.columns.T for term in self.terms])
        values = values - values[:, :1]
        values -= values.mean(axis=1, keepdims=True)
        return ratio(values, values.std(axis=1, keepdims=True))

    @cached_property
    def _same_term(self) -> Mask:
        owner = np.repeat(np.arange(len(self.terms)), [term.width for term in self.terms])
        return owner[:, None] == owner


def _orthonormalizer(covariance: Floats) -> tuple[Floats, Mask]:
    """Gram-Schmidt on columns given by their covariances (s, m, m): the transform, and which it kept."""
    transform = np.zeros_like(covariance)
    for column in range(covariance.shape[-1]):
        overlaps = transform @ covariance[:, :, column, None]
        left = covariance[:, column, column] - np.square(overlaps).sum(axis=(1, 2))
        row = -(overlaps.mT @ transform)[:, 0]
        row[:, column] = 1
        transform[:, column] = row * ((left > _COLLINEAR) / np.sqrt(np.maximum(left, _COLLINEAR)))[:, None]
    return transform, np.einsum("sii->si", transform) > 0
