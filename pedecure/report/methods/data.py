"""The methods text's account of the sample and the features."""

from collections.abc import Iterator

from pedecure.decomposition.design import Design
from pedecure.decomposition.terms import Term, as_categories
from pedecure.errors import by_reason, some
from pedecure.features.screening.lesions import holds_lesions
from pedecure.features.volumes.reader import VolumeReader
from pedecure.outputs.study import Study
from pedecure.report.wording import listed
from pedecure.scan import UNKNOWN_SPACE


def sample_sentences(study: Study, design: Design) -> Iterator[str]:
    people = len({row.participant for row in study.rows})
    sessions = f", with {design.n:,} sessions as separate observations" if design.n > people else ""
    yield f"We analysed {people:,} participants{sessions}."
    if study.settings.where:
        yield f"The sample was restricted to {study.settings.where}."
    if study.excluded:
        unit = "sessions or participants" if any(row.session for row in study.excluded) else "participants"
        reasons = some((f"{len(rows):,}: {reason}" for reason, rows in by_reason(study.exclusion_reasons)), 6)
        yield f"We excluded {len(study.excluded):,} of the {unit} in the dataset ({reasons})."
    for role, terms in (("outcome", design.outcome), ("nuisance term", design.nuisance)):
        names = listed(list(map(_described, terms))) if terms else ""
        yield (
            f"The {role}{'s were' if terms[1:] else ' was'} {names}." if terms else f"No {role} was modelled."
        )


def _described(term: Term) -> str:
    term = as_categories(term)
    if len(term.levels) > 5:
        return f"{term.name} ({len(term.levels)} categories)"
    if term.levels:
        return f"{term.name} ({listed(list(term.levels[1:]))} versus {term.levels[0]})"
    return f"{term.name} ({'numeric' if term.width == 1 else f'{term.width} numeric columns'})"


def feature_sentences(study: Study) -> Iterator[str]:
    space, settings = study.space, study.settings
    files = [path.name for path in (*settings.table, *settings.stack)]
    source = f" from {listed(files)}" if files else ""
    template = f" in {space.template} space" if space.template != UNKNOWN_SPACE and not space.names else ""
    unit = "measures" if space.unit == "features" else space.unit
    yield f"The features were {space.n_features:,} {unit}{source}{template}."
    if study.selection and (content := study.selection.content):
        entities = listed([f"{key} {value}" for key, value in content.items()])
        yield f"They were read from files with {entities}."
    if settings.connectivity and settings.atlas:
        yield (
            f"They were correlations (Ledoit-Wolf estimates) between the mean time series of the regions of "
            f"{settings.atlas.name}, denoised with nilearn's {settings.connectivity} strategy."
        )
    elif settings.atlas and space.unit == "regions":
        yield f"Each was the {settings.region_summary} within a region of {settings.atlas.name}."
    elif settings.atlas and space.kind == "maps":
        yield (
            f"Each was the least-squares weight of a map of {settings.atlas.name}, as nilearn's "
            "NiftiMapsMasker gives it."
        )
    elif settings.atlas and (radius := getattr(space, "radius", None)):
        yield f"Each was the mean within {radius:g} mm of a coordinate of {settings.atlas.name}."
    if holds_lesions(space):
        yield "The masks were read as present or absent."
    if space.unit in ("voxels", "vertices", "regions"):
        if settings.mask:
            yield f"The analysis was confined to the mask {settings.mask.name}."
        if study.mask_rule:
            yield f"The mask held the {space.unit} with {study.mask_rule}."
    if isinstance(reader := getattr(space, "reader", None), VolumeReader) and not settings.connectivity:
        if settings.resample:
            yield "Images on another grid were resampled to the commonest one."
        if reader.smoothing_fwhm:
            yield f"Images were first smoothed with a Gaussian kernel of {reader.smoothing_fwhm:g} mm FWHM."
    included = set(study.rows)
    if study.selection and any(
        scan.acquisitions[1:] for scan in study.selection.scans if scan.row in included
    ):
        yield "Repeated scans were averaged."
    if settings.repeated_scans == "change":
        yield "We analysed each later session less the earlier one, with the earlier session's phenotypes."
    yield from _screening_sentences(study)
    if study.left_out:
        yield f"Other {space.unit} were left out ({'; '.join(sorted(set(study.left_out.values()))[:5])})."
    yield (
        "Each feature was z-scored once, on all included participants, without reference to any variable."
        if study.standardized
        else "Features were centred and not scaled."
    )


def _screening_sentences(study: Study) -> Iterator[str]:
    if study.checks is None:
        return
    yield "Features were screened for gaps, gross outliers and duplicates without reference to any variable."
    if kept := study.checks["outlier"].sum():
        yield f"We kept {kept:,} of the participants although they were gross outliers."
    if (filled := study.checks["filled"]).any():
        yield (
            f"Missing values ({filled.sum():,} in all, in {(filled > 0).sum():,} of the participants) were "
            "replaced by their features' means."
        )
