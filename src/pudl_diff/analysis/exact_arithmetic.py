"""Keep the arithmetic of a condition from wrapping or losing digits, as Polars' does silently."""

import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, permutations
from typing import NamedTuple

import polars as pl
from polars.datatypes import DataTypeClass

from pudl_diff.parquet.rows import create_aliases

type Operator = Callable[..., pl.Expr]

_ARITHMETIC_OPERATORS: dict[str, Operator] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "DIV": operator.floordiv,
    "POW": operator.pow,
}
_COMPARISON_OPERATORS: dict[str, Operator] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "<=>": pl.Expr.eq_missing,
    "IS DISTINCT FROM": pl.Expr.ne_missing,
    "IN": pl.Expr.is_in,
}
_OPERATORS_BY_ARITY: dict[int, dict[str, Operator]] = {
    1: {"ABS": operator.abs},
    2: _ARITHMETIC_OPERATORS | _COMPARISON_OPERATORS,
}
# Above the rounding error of one Float64 operation, and far below the error of a wrapped result.
_MAX_RELATIVE_ERROR = 1e-13
_NANOSECOND_YEARS = range(1678, 2262)
_TOKEN_PATTERN = re.compile(
    r"""
      '[^']*' | "[^"]*"
    # Polars requires plain literals as type parameters, list items and some later arguments.
    | (?: :: | \bAS\s ) \s* \w+ (?: \s+VARYING )? \s* \( [\d\s,]+ \)
    | (?P<list> \bIN \s* \( \s* [-+]? [\d.]* )
    | [,\[] \s* [-+]? \d+ \s* (?= [,)\]] )
    | (?P<call> \w* \s* \( )
    | (?P<end> \) )
    | (?P<integer> \d+ (?! [\w.] ) )
    | [\w.]+
    """,
    re.IGNORECASE | re.VERBOSE,
)


class _Operation(NamedTuple):
    symbol: str
    apply: Operator
    operands: tuple[pl.Expr, ...]


class ExactCondition:
    """The SQL `text` with every integer widened to Int128, for the column types of `frame`.

    Args:
        frame: Columns that `widen_column` returned.
    """

    def __init__(self, text: str, frame: pl.DataFrame) -> None:
        self._text = _widen_integer_terms(text, frame)
        operations = list(_iter_operations(pl.sql_expr(self._text)))[::-1]
        self._arithmetic = [o for o in operations if o.symbol not in _COMPARISON_OPERATORS]
        self._mixed_comparisons = [
            o for o in operations if o.symbol in _COMPARISON_OPERATORS and _is_mixed(frame, o)
        ]

    def evaluate(self, frame: pl.DataFrame) -> pl.Series:
        """Return the condition's values for the rows of `frame`.

        Raises:
            ArithmeticError: An operation overflows or loses digits in a row. The message has no
                cell value, because the JSON report records it.
        """
        # Only a complete query has the column types that it needs to parse '2025-01-01' as a date.
        values = frame.sql(f"SELECT ({self._text}) AS mask FROM self").to_series()
        for operation in self._arithmetic:
            _check_arithmetic(frame, operation)
        for operation in self._mixed_comparisons:
            _check_comparison(frame, operation)
        return values


def widen_column(values: pl.Series, text: str) -> pl.Series:
    """Return `values` with Int128 and Float64 numbers, and in a time unit that fits SQL `text`."""
    if getattr(values.dtype, "time_unit", None) == "ns" and (
        "interval" in text.lower()
        or any(int(year) not in _NANOSECOND_YEARS for year in re.findall(r"'(\d{4})-\d", text))
    ):
        return _cast_to_microseconds(values)
    widened = values.to_frame("values").select(_widen_numbers(pl.col("values"), values.dtype))
    return widened.to_series().alias(values.name)


def _widen_integer_terms(text: str, frame: pl.DataFrame) -> str:
    """Cast each integer literal in `text`, and each call that returns an integer, to Int128."""
    call_offsets: list[int | None] = []

    def widen_token(token: re.Match[str]) -> str:
        is_integer = token.lastgroup == "integer"
        if token.lastgroup in ("call", "list"):
            is_call = token.lastgroup == "call" and token.group()[0].isalpha()
            call_offsets.append(token.start() if is_call else None)
        elif token.lastgroup == "end" and (offset := call_offsets.pop()) is not None:
            # `AND (` is no call. `NOT (` and `CASE (` either fail or return no integer.
            with suppress(pl.exceptions.PolarsError):
                query = frame.lazy().sql(f"SELECT {text[offset : token.end()]} AS term FROM self")
                is_integer = query.collect_schema()["term"].is_integer()
        return f"{token.group()}::HUGEINT" if is_integer else token.group()

    return _TOKEN_PATTERN.sub(widen_token, text)


def _iter_operations(expression: pl.Expr) -> Iterator[_Operation]:
    """Yield the arithmetic operations and the comparisons in `expression`, outermost first."""
    stack = [expression]  # a long chain of OR would exceed the recursion limit
    while stack:
        node = stack.pop()
        stack += (children := node.meta.pop())
        matches = (
            _Operation(symbol, apply, operands)
            for symbol, apply in _OPERATORS_BY_ARITY.get(len(children), {}).items()
            for operands in permutations(children)
            if node.meta.eq(apply(*operands))
        )
        yield from islice(matches, 1)


def _widen_numbers(values: pl.Expr, dtype: pl.DataType | DataTypeClass) -> pl.Expr:
    if dtype.is_integer():
        return values.cast(pl.Int128)
    if dtype.is_float() and dtype != pl.Float64:
        # A fraction keeps its printed value, so that it still equals a literal such as 0.1.
        printed = values.cast(pl.String).cast(pl.Float64)
        return pl.when(values == values.floor()).then(values.cast(pl.Float64)).otherwise(printed)
    if isinstance(dtype, pl.List):
        return values.list.eval(_widen_numbers(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct) and dtype.fields:
        aliases = create_aliases(field.name for field in dtype.fields)
        renamed = values.struct.rename_fields(list(aliases.values()))
        fields = (
            _widen_numbers(renamed.struct.field(alias), field.dtype).alias(alias)
            for alias, field in zip(aliases.values(), dtype.fields, strict=True)
        )
        widened = pl.struct(fields).struct.rename_fields(list(aliases))
        return pl.when(values.is_not_null()).then(widened)
    return values


def _cast_to_microseconds(values: pl.Series) -> pl.Series:
    if (values.to_physical() % 1000 != 0).any():
        raise ArithmeticError(
            f"{values.name!r} has nanoseconds, which may overflow with an INTERVAL or with a year "
            f"outside {_NANOSECOND_YEARS[0]} to {_NANOSECOND_YEARS[-1]}"
        )
    return values.dt.cast_time_unit("us")


def _evaluate_operands(frame: pl.DataFrame, operation: _Operation) -> list[pl.Series]:
    """Return the values of each operand of `operation`, and then those of its result."""
    expressions = [*operation.operands, operation.apply(*operation.operands)]
    try:
        return frame.select(e.alias(str(i)) for i, e in enumerate(expressions)).get_columns()
    except pl.exceptions.PolarsError as error:
        raise ArithmeticError(
            f"the operands of {operation.symbol} can't be checked for overflow. "
            f"Write a date in them as DATE '2025-01-01'. {error}"
        ) from error


def _check_arithmetic(frame: pl.DataFrame, operation: _Operation) -> None:
    *operands, result = _evaluate_operands(frame, operation)
    symbol, dtype = operation.symbol, result.dtype
    # Polars casts the result of DIV to Int64, with null on overflow.
    if (
        symbol == "DIV"
        and (result.is_finite() & result.cast(pl.Int64, strict=False).is_null()).any()
    ):
        raise ArithmeticError("the result of DIV overflows Int64. Use / instead")
    if dtype.is_float():
        if any(o.dtype.is_integer() and _find_rounded_integers(o, dtype).any() for o in operands):
            raise _build_rounding_error(symbol, dtype)
        return
    if isinstance(dtype, pl.Duration):
        units = {getattr(o.dtype, "time_unit", None) for o in operands if o.dtype.is_temporal()}
        if symbol == "/" or units != {dtype.time_unit}:
            return
    elif not dtype.is_numeric() or symbol in ("%", "DIV"):
        return
    *inputs, actual = (pl.lit(values.cast(pl.Float64)) for values in (*operands, result))
    magnitude = pl.sum_horizontal(values.abs() for values in (*inputs, actual))
    is_inexact = (operation.apply(*inputs) - actual).abs() > _MAX_RELATIVE_ERROR * magnitude
    if pl.select(is_inexact.any()).item():
        is_narrow = dtype.is_integer() and dtype != pl.Int128
        raise ArithmeticError(
            f"the result of {symbol} doesn't fit {dtype}. Cast an operand to a wider type, "
            f"as in x::{'HUGEINT' if is_narrow else 'DOUBLE'}"
        )


def _is_mixed(frame: pl.DataFrame, operation: _Operation) -> bool:
    """Return whether `operation` compares an integer with a float."""
    # An operand that compares a date with a string resolves only within a query.
    with suppress(pl.exceptions.PolarsError):
        dtypes = [frame.lazy().select(o).collect_schema().dtypes() for o in operation.operands]
        item_types = [getattr(d, "inner", d) for operand_dtypes in dtypes for d in operand_dtypes]
        return any(d.is_integer() for d in item_types) and any(d.is_float() for d in item_types)
    return False


def _check_comparison(frame: pl.DataFrame, operation: _Operation) -> None:
    """Reject an integer that rounds to the float, the only rounding that changes a comparison."""
    operands = [frame.select(operand).to_series() for operand in operation.operands]
    if operation.symbol == "IN":
        operands[1] = operands[1].list.explode(empty_as_null=False)
    integers, floats = sorted(operands, key=lambda values: values.dtype.is_float())
    rounded = integers.cast(floats.dtype)
    is_equal = rounded.is_in(floats.implode()) if operation.symbol == "IN" else rounded == floats
    if (is_equal & _find_rounded_integers(integers, floats.dtype)).any():
        raise _build_rounding_error(operation.symbol, floats.dtype)


def _find_rounded_integers(values: pl.Series, float_type: pl.DataType) -> pl.Series:
    return values.cast(float_type).cast(pl.Int128, strict=False).ne_missing(values.cast(pl.Int128))


def _build_rounding_error(symbol: str, float_type: pl.DataType) -> ArithmeticError:
    return ArithmeticError(
        f"an integer operand of {symbol} has more digits than {float_type} can represent. "
        "Use integers only, or accept the rounding with a cast, as in x::DOUBLE"
    )
