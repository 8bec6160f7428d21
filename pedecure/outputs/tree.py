"""Which files an analysis has, and what they are called."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.evidence import Evidence
from pedecure.features.space import BrainMap
from pedecure.outputs import descriptions
from pedecure.outputs.effects import effect_files
from pedecure.outputs.evidence_tables import (
    describe_test,
    feature_vectors,
    fitted_tables,
    predictions_and_folds,
    site_scores,
)
from pedecure.outputs.formats import File, as_json, id_columns, label, tsv
from pedecure.outputs.model_file import Model, describe_model, model_bytes, model_name
from pedecure.outputs.model_summaries import describe_summaries
from pedecure.outputs.provenance import describe_fit
from pedecure.outputs.strongest import strongest_features
from pedecure.outputs.study import Study
from pedecure.resources import in_threads


class Tree:
    """Names an analysis's files, and gives each a sidecar with the ``shared`` keys."""

    def __init__(self, study: Study, shared: Mapping[str, Any]) -> None:
        self.study, self.shared = study, shared

    def table(self, suffix: str, table: pd.DataFrame, folder: str = "", **keys: Any) -> Iterator[File]:
        stem = f"{folder}desc-{self.study.name}_{suffix}"
        columns = {
            name: {"Description": descriptions.COLUMNS[name]}
            for name in table
            if name in descriptions.COLUMNS
        }
        about = descriptions.TABLES.get(suffix) or descriptions.MAPS[suffix]
        general = {"Description": about, **self.shared}
        yield f"{stem}.tsv", tsv(table)
        yield f"{stem}.json", as_json(general | columns | keys)

    def scores(self, scores: Mapping[str, pd.DataFrame], **more: Any) -> Iterator[File]:
        """``scores`` maps an ending of the column names to the scores by name."""
        columns, about = {}, {}
        for ending, values in scores.items():
            for name, column in values.items():
                columns[f"{name}{ending}"], kind = column.to_numpy(), self._kind(str(name))
                meaning = descriptions.KINDS.get(kind, f"A {kind} component.")
                about[f"{name}{ending}"] = {"Description": f"{meaning} {descriptions.SCORES[ending]}"}
        table = id_columns(self.study.rows).assign(**columns, **more)
        # BIDS allows each participant only once in phenotype/.
        yield from self.table("scores", table, "" if "session_id" in table else "phenotype/", **about)

    def _kind(self, score: str) -> str:
        return str(self.shared["ComponentKinds"].get(score, "adjusted"))

    def sample(self) -> Iterator[File]:
        """Who and what was left out."""
        excluded = sorted(self.study.excluded, key=str)
        table = id_columns(excluded)
        table.insert(1, "reason", [str(self.study.excluded[row]) for row in excluded])
        yield from self.table("exclusions", table)
        if left_out := self.study.left_out:
            yield from self.table(
                "droppedfeatures", pd.DataFrame(left_out.items(), columns=["name", "reason"])
            )
        if self.study.checks is not None:
            yield from self.table(
                "checks",
                id_columns(self.study.rows).join(self.study.checks[["correlation", "filled", "outlier"]]),
            )

    def per_feature(
        self, suffix: str, vectors: Mapping[str, Floats], entity: str = "comp", **keys: Any
    ) -> Iterator[File]:
        """A table where features have names, and a map of each vector where they have places."""
        space = self.study.space
        if space.names:
            yield from self.table(suffix, pd.DataFrame({"name": space.names, **vectors}), **keys)
        for name, maps in zip(vectors, in_threads(space.maps, vectors.values()), strict=True):
            component = name if entity == "comp" else "PC1"
            kind = {"Component": component, "ComponentKind": self._kind(component)}
            yield from self.maps(
                suffix,
                maps,
                {entity: label(name)},
                **(kind if entity == "comp" else {"Method": name}),
                **keys,
            )

    def maps(
        self, suffix: str, maps: list[BrainMap], entities: Mapping[str, str], **keys: Any
    ) -> Iterator[File]:
        # BIDS writes a template's cohort after a plus in the space, and as an entity and a folder of its own.
        template, _, cohort = self.study.space.template.partition("+")
        place = {"tpl": label(template)} | ({"cohort": label(cohort)} if cohort else {})
        folder = "".join(f"{key}-{value}/" for key, value in place.items()) + "anat/"
        for one in maps:
            own = dict(one.entities)
            hemisphere = {"hemi": own.pop("hemi")} if "hemi" in own else {}
            parts = {
                **place,
                **hemisphere,
                "space": "+".join(place.values()),
                **own,
                **entities,
                "desc": self.study.name,
            }
            stem = folder + "".join(f"{key}-{value}_" for key, value in parts.items()) + suffix
            yield stem + one.extension, one.content
            yield f"{stem}.json", as_json({"Description": descriptions.MAPS[suffix], **self.shared, **keys})


def fitted_files(study: Study, analysis: Analysis) -> Iterator[File]:
    tree = Tree(study, describe_fit(study, analysis))
    yield from tree.scores(
        {"_heldout": analysis.evidence.scores, "_insample": analysis.fit.in_sample},
        **predictions_and_folds(analysis),
    )
    yield from tree.sample()
    yield from _evidence(
        tree, analysis.evidence, fitted_tables(analysis), sitesheldout=_site_tuning(tree, analysis)
    )
    if analysis.comparison.sites:
        yield from tree.table("sitescores", site_scores(analysis, id_columns(study.rows)))
    if len(path := pd.DataFrame(analysis.fit.components.path)) > 1:
        yield from tree.table("tuning", path.replace(-np.inf, np.nan), FoldTuning=analysis.fit.fold_tuning)

    yield from tree.maps("mask", study.space.mask(), {}, Type="ROI", SpatialReference="orig")
    for suffix, vectors in feature_vectors(analysis).items():
        keys: dict[str, Any] = {"Resampling": analysis.maps.stability_method} if suffix == "stability" else {}
        yield from tree.per_feature(suffix, vectors, **keys)
    if analysis.maps.patterns is not None:
        yield from tree.table("strongest", strongest_features(study, analysis))
    if analysis.maps.effects:
        yield from effect_files(tree, analysis.maps.effects)
    if found := analysis.resampling:
        sizes = {
            "Replicates": found.replicates,
            "TrainSize": found.train_size,
            "TestSize": found.test_size,
            "Bias": found.bias,
        }
        yield from tree.per_feature("topshare", found.top_share, "method", Study=sizes)
        for suffix, table in (
            ("correlations", found.correlations),
            ("confounding", found.confounding),
            ("auc", found.auc),
        ):
            if len(table):
                yield from tree.table(f"study{suffix}", table, Study=sizes)

    adjustment = analysis.fit.adjustment
    description = describe_model(study.space, tree.shared, adjustment) | describe_summaries(analysis.fit)
    model = Model(analysis.fit.projection, study.space, description, adjustment, study.baseline)
    yield model_name(study.name), model_bytes(model)
    yield f"desc-{study.name}_model.json", as_json(model.description)


def applied_files(
    study: Study,
    shared: Mapping[str, Any],
    scores: pd.DataFrame,
    predicted: pd.DataFrame,
    evidence: Evidence | None,
    tables: Mapping[str, pd.DataFrame],
) -> Iterator[File]:
    tree = Tree(study, shared)
    yield from tree.scores({"": scores}, **{str(name): column for name, column in predicted.items()})
    yield from tree.sample()
    yield from _evidence(tree, evidence, tables)


def _evidence(
    tree: Tree, evidence: Evidence | None, tables: Mapping[str, pd.DataFrame], **keys: dict[str, Any]
) -> Iterator[File]:
    """Each table that has rows. ``keys`` are more keys for the sidecars, by suffix."""
    if evidence:
        keys["associations"] = {"Test": describe_test(evidence), "Coding": tree.study.coding}
        keys["leakage"] = {"Overlap": evidence.overlap, "Confounding": evidence.confounding}
    for suffix, table in tables.items():
        if len(table):
            yield from tree.table(suffix, table, **keys.get(suffix, {}))


def _site_tuning(tree: Tree, analysis: Analysis) -> dict[str, Any]:
    """Each fit on other sites chose for itself, by the rule that made the saved model."""
    by_site = {one.site.name: one.tuning for one in analysis.comparison.sites}
    return {"Tuning": {"rule": tree.shared["Tuning"]["rule"]}, "FoldTuning": by_site}
