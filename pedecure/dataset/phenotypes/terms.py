"""A term's values for the sample, and a line that says how it was coded."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes.expression import Expression, column_name, without_c
from pedecure.dataset.phenotypes.levels import Levels
from pedecure.dataset.phenotypes.variable import Variable
from pedecure.decomposition.terms import MOST_LEVELS
from pedecure.errors import DataError, UsageError, some

_LEVELS_THAT_NEED_NO_REPEATS = 10

Values: TypeAlias = pd.Series | pd.DataFrame


def term_values(
    term: Expression, variables: Mapping[str, Variable], beside: Sequence[Expression] = ()
) -> Values:
    """Floats, categories, or a frame of floats for a term of several columns. Indexed by the rows' ids.

    As in R, a product leaves out what the plain columns among the terms ``beside`` it already cover.
    """
    factors: dict[str, Values] = {}
    texts: list[str] = []

    def formula(node: ast.expr) -> str:
        match node:
            case ast.BinOp(left, ast.MatMult() | ast.Mult() | ast.Add() as op, right):
                sign = ":" if isinstance(op, ast.MatMult) else "*" if isinstance(op, ast.Mult) else "+"
                return f"({formula(left)}{sign}{formula(right)})"
            case ast.Name() | ast.Attribute() | ast.Call():
                name = f"factor{len(factors)}"
                factors[name] = _factor(term, node, variables)
                texts.append(column_name(without_c(node)) or ast.unparse(node))
                return name
        raise UsageError(f"'{term.text}' is not a column or a term. To compute it, write \"I({term.text})\".")

    text = formula(term.tree)
    if len(factors) == 1:
        return factors[text]
    from formulaic import model_matrix

    index = next(iter(factors.values())).index
    context = {name: values.to_numpy() if values.ndim == 2 else values for name, values in factors.items()}
    plain = {(column_name(without_c(other.tree)) or "").casefold() for other in beside}
    covered = [name for name, column in zip(factors, texts, strict=True) if column.casefold() in plain]
    matrix = model_matrix(" + ".join([*covered, text]), pd.DataFrame(index=index), context=context)
    own = [label for label in matrix.columns[1:] if not _is_main_effect(label, covered)]
    values = _numeric(term, matrix[own].to_numpy(dtype=float), index)
    if isinstance(values, pd.DataFrame):
        # formulaic's factor0[T.patient]:factor1 becomes group[patient] × years.
        labels = (re.sub(r":(?=factor\d)", " × ", label).replace("[T.", "[") for label in own)
        values.columns = pd.Index([re.sub(r"factor(\d+)", lambda m: texts[int(m[1])], one) for one in labels])
    return values


def ingredients(term: Expression, values: Values, variables: Mapping[str, Variable]) -> dict[str, Values]:
    """The plain columns that a product, or a term of several columns, is made of."""
    if not isinstance(term.tree, ast.BinOp) and not isinstance(values, pd.DataFrame):
        return {}
    found: dict[str, Values] = {}
    for name, variable in variables.items():
        if variable.values is None or variable.is_categorical or name in term.labelled:
            found[name] = variable.categories
        else:
            found[name] = variable.values
    return {name: column for name, column in found.items() if column.notna().all(axis=None)}


def is_categorical(values: Values) -> bool:
    return isinstance(values, pd.Series) and isinstance(values.dtype, pd.CategoricalDtype)


def categories_of(name: str, values: Any, index: pd.Index) -> pd.Series:
    """Computed values as categories."""
    cells = pd.Series([str(value) for value in np.asarray(values).tolist()], index=index, dtype=object)
    return Levels(name, cells, {}).categorical(cells)


def require_usable(name: str, values: Values) -> None:
    """Refuse a term that cannot be modelled: one that is constant, or has a level for nearly everyone."""
    frame = pd.DataFrame(values)
    if (frame.nunique() < 2).all():
        raise DataError(
            f"{name} is {frame.iloc[0, 0]} for all {len(frame)} included, so it explains nothing. "
            "Leave it out, or widen the sample."
        )
    count = values.nunique() if is_categorical(values) else 0
    if count > min(MOST_LEVELS, max(_LEVELS_THAT_NEED_NO_REPEATS, len(values) // 2)):
        raise DataError(
            f"{name} has {count} levels among {len(values)} rows, such as {some(values.unique(), 3)}. The "
            f"limit is {MOST_LEVELS}, and half the rows. If it is a quantity, keep only numbers in its cells."
        )


def coding(values: Values, *, is_outcome: bool) -> str:
    """One line on a term's type and values."""
    if isinstance(values, pd.DataFrame):
        return f"numeric, {values.shape[1]} columns"
    if not is_categorical(values):
        line = f"numeric, {_short(values.min())} to {_short(values.max())}, mean {_short(values.mean())}"
        return f"{line}; higher is positive" if is_outcome else line
    counts = values.value_counts(sort=False)
    line = "categories: " + some((f"{level} ({count})" for level, count in counts.items()), 30)
    if is_outcome and len(counts) == 2:
        return f"{line}; {counts.index[1]} is positive"
    return f"{line}; the reference is {counts.index[0]}"


def _is_main_effect(label: str, factors: list[str]) -> bool:
    """Whether formulaic's column, such as ``factor0[T.b]``, belongs to one of these factors alone."""
    return label.partition("[")[0] in factors and not re.search(r":factor\d", label)


def _short(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _factor(term: Expression, node: ast.expr, variables: Mapping[str, Variable]) -> Values:
    forced, node = without_c(node) is not node, without_c(node)
    if (name := column_name(node)) and (forced or variables[name].is_categorical):
        return variables[name].categories
    if not variables:
        raise term.error("uses no column")
    index = next(iter(variables.values())).cells.index
    result = term.evaluate(node, variables)
    result = getattr(result, "__wrapped__", result)  # formulaic wraps what its transforms return
    if isinstance(result, dict):
        result = np.column_stack(list(result.values()))
    if is_categorical(result):
        return result
    array = np.asarray(result, dtype=object if isinstance(result, list) else None)
    if array.shape[:1] != index.shape or array.ndim > 2 or array.dtype.kind == "c":
        raise term.error("does not give a value for each participant")
    if array.ndim == 1 and (forced or array.dtype.kind not in "fiu"):
        return categories_of(term.text, array, index)
    return _numeric(term, array.astype(float).reshape(len(index), -1), index)


def _numeric(term: Expression, array: np.ndarray, index: pd.Index) -> Values:
    if (undefined := ~np.isfinite(array).all(axis=1)).any():
        raise DataError(
            f"{term.text} is not a finite number for {some(index[undefined], 3)}. Change the term, or leave "
            "them out with --where."
        )
    if array.shape[1] == 1:
        return pd.Series(array[:, 0], index=index)
    return pd.DataFrame(array, index=index, columns=[f"{term.text}[{i + 1}]" for i in range(array.shape[1])])
