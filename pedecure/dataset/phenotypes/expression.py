"""Terms and row filters as typed: which columns they use, and what they compute.

They are Python expressions over columns and formulaic's transforms, and can do nothing else.
"""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes.variable import Variable
from pedecure.errors import PedecureError, UsageError, suggestion

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|&&?|\|\|?|\^|:|[<>!=]?==?""")
# In R, which formulas come from, & and | bind more loosely than comparisons, and ^ is a power.
_PYTHON = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "^": "**", ":": "@"}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: np.float_power,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Not: np.logical_not, ast.Invert: np.logical_not,
    ast.And: np.logical_and, ast.Or: np.logical_or,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.In: lambda values, among: values.isin(among), ast.NotIn: lambda values, among: ~values.isin(among),
}  # fmt: skip
_NUMPY = (
    "log",
    "log2",
    "log10",
    "log1p",
    "exp",
    "sqrt",
    "abs",
    "square",
    "power",
    "minimum",
    "maximum",
    "where",
)
_FORMULAIC = ("poly", "bs", "cr", "cs", "cc", "center", "scale", "standardize")
_TESTS_FOR_MISSING = ("isna", "notna")


class Expression:
    """``columns`` are the names used. The ``labelled`` stand in ``C()``; the ``optional`` may be missing."""

    def __init__(self, text: str, *, is_column: bool = False) -> None:
        self.text = text
        self.columns: list[str] = []
        self.labelled: set[str] = set()
        self.optional: set[str] = set()
        try:
            source = f"Q({text!r})" if is_column else _TOKEN.sub(_python_token, text).strip()
            self.tree = ast.parse(source, mode="eval").body
            self._collect(self.tree)
        except PedecureError:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error("is not valid") from None

    def error(self, problem: str) -> UsageError:
        return UsageError(
            f"'{self.text}' {problem}. Write as in \"I(age >= 60)\" or \"I(sex == 'F')\", with backticks "
            "around a column name that has spaces or signs."
        )

    def evaluate(self, node: ast.expr, variables: Mapping[str, Variable]) -> Any:
        """The value of a part of the tree. Coded columns count as their numbers."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return _value(node, variables)
        except PedecureError:
            raise
        except Exception as error:  # whatever a transform raises about its arguments
            cause = re.split(r"\n|\. ", str(error))[0]  # a library may go on for a page
            raise self.error(f"cannot be computed ({cause})") from None

    def _collect(self, node: ast.AST) -> None:
        if name := column_name(node):
            self.columns += [name] * (name not in self.columns)
        elif isinstance(node, ast.Call):
            owner, _, function = (column_name(node.func) or "").rpartition(".")
            if isinstance(node.func, ast.Attribute) and node.func.attr in _TESTS_FOR_MISSING:
                self.optional.add(column_name(node.func.value) or "")
                self._collect(node.func.value)
            elif function == "C" and not owner:
                if len(node.args) != 1 or node.keywords:
                    raise UsageError(
                        f"In '{self.text}', C() takes one column. --outcome-levels sets the outcome's "
                        "reference level; that of a nuisance term changes no result."
                    )
                self.labelled.add(column_name(node.args[0]) or "")
            for argument in (*node.args, *node.keywords):
                self._collect(argument)
        else:
            for child in ast.iter_child_nodes(node):
                self._collect(child)


def column_name(node: ast.AST) -> str | None:
    """The column that a node names: ``age``, ``years.begin`` or ``Q("age (years)")``."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            return name
        case ast.Attribute(ast.Name() | ast.Attribute() as owner, attribute) if column_name(owner):
            return f"{column_name(owner)}.{attribute}"
    return None


def depends_on_the_sample(text: str) -> bool:
    """Whether a term's value for one person depends on the others, as that of ``scale(age)`` does."""
    return bool(re.search(rf"\b({'|'.join(_FORMULAIC)})\s*\(", text))


def without_c(node: ast.expr) -> ast.expr:
    """What stands inside ``C()``, or else the node itself."""
    match node:
        case ast.Call(ast.Name("C"), [inner]):
            return inner
    return node


def _python_token(match: re.Match[str]) -> str:
    token = match[0]
    return f"Q({token[1:-1]!r})" if token[0] == "`" else _PYTHON.get(token, token)


def _value(node: ast.expr, variables: Mapping[str, Variable]) -> Any:
    if name := column_name(node):
        return variables[name].categories if variables[name].values is None else variables[name].values
    match node:
        case ast.Constant(constant):
            return constant
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, variables) for item in items]
        case ast.UnaryOp(op, operand):
            return _ARITHMETIC[type(op)](_value(operand, variables))
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return _ARITHMETIC[type(op)](_number(left, variables), _number(right, variables))
        case ast.BoolOp(op, operands):
            return reduce(_ARITHMETIC[type(op)], (_value(operand, variables) for operand in operands))
        case ast.Compare(left, ops, rights) if all(type(op) in _ARITHMETIC for op in ops):
            steps = zip([left, *rights], ops, rights, strict=False)
            return reduce(np.logical_and, (_compare(*step, variables) for step in steps))
        case ast.Call(ast.Attribute(owner, "isna" | "notna" as test), []):
            return getattr(_value(owner, variables), test)()
        case ast.Call(ast.Name("I" | "linear"), [inner], []):
            return _value(inner, variables)
        case ast.Call(ast.Name("C"), _):
            raise ValueError("C() cannot stand inside a calculation")
        case ast.Call(function, arguments, keywords):
            options = {str(keyword.arg): _value(keyword.value, variables) for keyword in keywords}
            return _function(column_name(function) or "")(
                *(_value(a, variables) for a in arguments), **options
            )
    raise ValueError(f"{ast.unparse(node)} is not supported")


def _number(node: ast.expr, variables: Mapping[str, Variable]) -> Any:
    value = _value(node, variables)
    if isinstance(value, str | list) or isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        raise ValueError(f"{ast.unparse(node)} is not numeric")
    return value * 1.0  # so that conditions add up, and do not combine


def _compare(left: ast.expr, op: ast.cmpop, right: ast.expr, variables: Mapping[str, Variable]) -> Any:
    """A column is compared with a level by any of the level's spellings. An unknown level is an error."""
    if not isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
        return _ARITHMETIC[type(op)](_number(left, variables), _number(right, variables))
    if column_name(right) and not column_name(left) and isinstance(op, ast.Eq | ast.NotEq):
        left, right = right, left
    values, other = _value(left, variables), _value(right, variables)
    typed = other if isinstance(other, list) else [other]
    if (name := column_name(left)) and not isinstance(other, pd.Series):
        variable = variables[name]
        if variable.values is None or any(isinstance(item, str) for item in typed):
            values, typed = variable.categories, [variable.levels.label(str(item)) for item in typed]
    among = isinstance(op, ast.In | ast.NotIn)
    if isinstance(other, list) and not among:
        raise ValueError("use 'in' to compare with a list")
    return _ARITHMETIC[type(op)](values, typed if among else typed[0])


def _function(name: str) -> Callable[..., Any]:
    name = name.removeprefix("np.")
    if name in _NUMPY:
        return getattr(np, name)
    if name not in _FORMULAIC:
        raise UsageError(
            f"There is no function '{name}'. {suggestion(name, ('I', 'C', 'linear', *_FORMULAIC, *_NUMPY))}"
        )
    from formulaic.transforms import TRANSFORMS

    return TRANSFORMS[name]
