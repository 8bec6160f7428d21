"""Which files an analysis has, and what they are called."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.associations import association_table
from pedecure.evaluation.correlations import adjusted_names, component_names
from pedecure.features.space import BrainMap
from pedecure.outputs import descriptions
from pedecure.outputs.effects import effect_files
from pedecure.outputs.formats import File, as_json, id_columns, label, tsv
from pedecure.outputs.model_file import Model, describe_model, model_bytes, model_name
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
        fold=analysis.plan.folds + 1,
    )
    yield from tree.sample()
    yield from _evidence(tree, analysis)

    yield from tree.maps("mask", study.space.mask(), {}, Type="ROI", SpatialReference="orig")
    loadings = _by_component(analysis.fit.projection.components)
    if adjustment := analysis.fit.adjustment:
        weights = adjustment.projection.components
        loadings |= zip(adjusted_names(len(weights)), weights, strict=True)
    yield from tree.per_feature("loadings", loadings)
    if analysis.maps.patterns is not None:
        yield from tree.per_feature("pattern", analysis.maps.patterns)
        yield from tree.table("strongest", strongest_features(study, analysis))
    if analysis.maps.stability is not None:
        yield from tree.per_feature(
            "stability", _by_component(analysis.maps.stability), Resampling=analysis.maps.stability_method
        )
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

    description = describe_model(study.space, tree.shared, adjustment)
    model = Model(analysis.fit.projection, study.space, description, adjustment, study.baseline)
    yield model_name(study.name), model_bytes(model)
    yield f"desc-{study.name}_model.json", as_json(model.description)


def applied_files(
    study: Study, shared: Mapping[str, Any], scores: pd.DataFrame, associations: pd.DataFrame | None
) -> Iterator[File]:
    tree = Tree(study, shared)
    yield from tree.scores({"": scores})
    yield from tree.sample()
    if associations is not None:
        yield from tree.table("associations", associations, Coding=study.coding)


def _evidence(tree: Tree, analysis: Analysis) -> Iterator[File]:
    found = analysis.evidence.test
    test = found and {
        "Kind": found.kind,
        "Component": found.headline,
        "Statistic": found.statistic,
        "P": found.p,
        "Rows": found.n,
        "Permutations": len(found.null),
        "Components": {
            name: {"Statistic": found.statistics[name], "P": p} for name, p in found.p_values.items()
        },
        "Curves": analysis.plan.design.basis.curved,
        "Interactions": analysis.plan.design.basis.products,
    }
    method, rivals = analysis.evidence.method, analysis.comparison.associations
    in_sample = association_table(analysis.fit.in_sample, analysis.plan.design, method, "insample")
    associations = pd.concat([analysis.evidence.associations, in_sample, rivals[rivals["method"] != method]])
    yield from tree.table("associations", associations, Test=test, Coding=tree.study.coding)
    yield from tree.table("prediction", analysis.comparison.prediction)
    if len(analysis.evidence.leakage):
        checks = {
            "Overlap": analysis.evidence.overlap,
            "Confounding": analysis.evidence.confounding,
        }
        yield from tree.table("leakage", analysis.evidence.leakage, **checks)
    if sites := analysis.comparison.sites:
        # Each fit on other sites chose for itself, by the rule that made the saved model.
        table, rule = pd.concat([one.associations for one in sites]), tree.shared["Tuning"]["rule"]
        by_site = {one.site.name: one.tuning for one in sites}
        yield from tree.table("sitesheldout", table, Tuning={"rule": rule}, FoldTuning=by_site)
    if len(path := pd.DataFrame(analysis.fit.components.path)) > 1:
        yield from tree.table("tuning", path.replace(-np.inf, np.nan), FoldTuning=analysis.fit.fold_tuning)


def _by_component(vectors: Floats) -> dict[str, Floats]:
    return dict(zip(component_names(len(vectors)), vectors, strict=True))
