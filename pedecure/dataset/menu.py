"""Messages that show what a dataset holds, and the ``--select`` that would choose each thing."""

from pathlib import Path

from pedecure.dataset.filters import ABSENT, Filters, as_option, matches
from pedecure.dataset.inventory import Inventory
from pedecure.dataset.names import Form, differing, part_keys, value_of
from pedecure.errors import STACK_ADVICE, some, suggestion
from pedecure.scan import REPEATS

_MOST_KINDS = 80


def kinds_menu(root: Path, kinds: list[list[Form]], inventory: Inventory, filters: Filters) -> str:
    keys = [key for key in differing([kind[0] for kind in kinds]) if key not in REPEATS]
    lines = []
    for kind in kinds[:_MOST_KINDS]:
        others = [form for other in kinds if other is not kind for form in other]
        count = len({who for form in kind for who, _ in inventory.files[form]})
        option = as_option({**filters, **_telling_apart(kind, others)})
        space = value_of(kind[0], "space") if "space" in keys and "space=" not in option else None
        lines.append(
            f"  {option}   ({count} participant{'s' * (count != 1)}{f', in {space}' if space else ''})"
        )
    rest = f"\n  and {len(kinds) - _MOST_KINDS} more" if len(kinds) > _MOST_KINDS else ""
    return (
        f"{len(kinds)} kinds of file in {root} could be analysed. They differ in {', '.join(keys)}. "
        "Choose one:\n" + "\n".join(sorted(lines)) + rest
    )


def _telling_apart(kind: list[Form], others: list[Form]) -> Filters:
    """A few filters that this kind passes and no other does, taken greedily."""
    keys = sorted({key for form in kind + others for key, _ in form} - set(REPEATS))
    own = {key.lower(): tuple(sorted({value_of(form, key) or ABSENT for form in kind})) for key in keys}
    chosen = {"suffix": own.pop("suffix")} if "suffix" in own else {}
    while own and (others := [form for form in others if matches(form, chosen)]):
        key = min(
            own,
            key=lambda key: (
                key in part_keys(kind[0]),
                sum(matches(form, {key: own[key]}) for form in others),
                own[key] == (ABSENT,),
            ),
        )
        values = own.pop(key)
        if not all(matches(form, {key: values}) for form in others):
            chosen[key] = values
    return chosen


def nothing_matches(root: Path, forms: list[Form], filters: Filters) -> str:
    """Name the first filter that leaves no file, and the values that would have."""
    passed: dict[str, tuple[str, ...]] = {}
    for key, values in filters.items() if forms else ():
        if not any(matches(form, {key: values}) for form in forms):
            start = f"No file in {root} matches {as_option(passed | {key: values})}."
            seen = sorted({value for form in forms for name, value in form if name.lower() == key})
            if seen:
                return f"{start} Values of '{key}' here: {some(seen, 20)}."
            known = sorted({name for form in forms for name, _ in form})
            return f"{start} None has the entity '{key}'. {suggestion(key, known)}"
        passed[key] = values
        forms = [form for form in forms if matches(form, passed)]
    return (
        f"Found no image or table of features in {root}. BIDS_DIR should be a pipeline's output, with "
        "files named sub-<label>_.... For other names use --pattern, and for group tables --table. "
        + STACK_ADVICE
    )
