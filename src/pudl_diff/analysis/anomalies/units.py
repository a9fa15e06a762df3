"""Changes of declared units, and what they imply for values. Pint loads only if one changed."""

import logging
import math
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from pudl_diff.analysis.schemas import compare_descriptors
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.table import ColumnRename
from pudl_diff.datasets.descriptor import DeclaredSchema
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.types import get_type_category
from pudl_diff.utilities.labels import format_label

logger = logging.getLogger(__name__)

# The variants of one unit, such as those of the Btu, differ by less.
_SAME_UNIT_TOLERANCE = 2e-3
_DEFINITIONS = (
    "USD = [currency_usd] = _ = usd = dollar",
    "cent = USD / 100",
    *(f"{code} = [currency_{code.lower()}]" for code in ("EUR", "GBP", "CAD")),
    "MMBtu = 1e6 * Btu = _ = MMBTU = mmbtu = mmBtu",
    "Mcf = 1e3 * foot ** 3 = _ = MCF = mcf",
    "MMcf = 1e6 * foot ** 3 = _ = MMCF = mmcf",
)
# Pint reads these as a 31.5-gallon barrel, a picocarat, a megatesla and a millitonne.
_SYNONYMS = {
    **dict.fromkeys(("barrel", "barrels", "bbl"), "oil_barrel"),
    "pct": "percent",
    "%": "percent",
    "$": "USD",
    "MT": "tonne",
    "mt": "tonne",
}
_TOKEN_PATTERN = re.compile(
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[A-Za-z_°µ][A-Za-z0-9_]*|[%$])"
    r"|(?P<operator>\*\*|[-*/^()])|(?P<power>[²³])|\S"
)
_REGISTRY_LOCK = threading.Lock()


class UnitChange(NamedTuple):
    """A column's two units. A value `x` in the old one is `x * factor + offset` in the new."""

    column: str
    old_unit: str
    new_unit: str
    factor: float | None
    """None if the units have different dimensions."""
    offset: float

    def describe(self, finding: str) -> str:
        """Return a sentence about the change that ends with `finding`."""
        column, old, new = map(format_label, (self.column, self.old_unit, self.new_unit))
        if self.factor is None:
            implied = "measures another quantity"
        else:
            implied = f"implies a factor of {format_factor(self.factor)}"
            implied += f" and an offset of {format_factor(self.offset)}" if self.offset else ""
        return f"The unit of {column} changed from {old} to {new}, which {implied}, but {finding}"


def format_factor(factor: float) -> str:
    """Format `factor` with 4 significant digits and thousands separators."""
    return f"{float(f'{factor:.4g}'):,.12g}"


def iter_unit_changes(
    declared: tuple[DeclaredSchema | None, DeclaredSchema | None],
    renames: Sequence[ColumnRename],
    table: Table,
    columns: Sequence[str],
) -> Iterator[UnitChange]:
    """Yield the changes of unit among the numeric `columns` of `table`, other than respellings."""
    for name, (old_unit, new_unit) in find_changed_units(declared, renames).items():
        if (
            name in columns
            and get_type_category(table.fields[name].type) in ("integer", "float", "decimal")
            and (conversion := _find_conversion(old_unit, new_unit))
        ):
            yield UnitChange(name, old_unit, new_unit, *conversion)


def find_changed_units(
    declared: tuple[DeclaredSchema | None, DeclaredSchema | None], renames: Sequence[ColumnRename]
) -> dict[str, tuple[str, str]]:
    """Return the old and the new unit by right column name, unless they are known to be equal."""
    return {
        change.column: (old_unit, new_unit)
        for change in compare_descriptors(*declared, renames)
        if change.aspect == "unit" and change.column is not None
        for old_unit, new_unit in zip(change.only_in_left, change.only_in_right, strict=False)
        if _find_conversion(old_unit, new_unit) != (1, 0)
    }


def detect_unconverted_columns(
    declared: tuple[DeclaredSchema | None, DeclaredSchema | None],
    renames: Sequence[ColumnRename],
    table: Table,
    columns: Sequence[str],
    row_count: int,
) -> tuple[list[Anomaly], str | None]:
    """Return the `unit_mismatch` anomalies of a table whose rows are equal, and any error.

    It reads no more of `table` than its footers.
    """
    try:
        return [
            Anomaly(
                kind="unit_mismatch",
                columns=[change.column],
                row_count=row_count,
                message=change.describe("its values did not change"),
            )
            for change in iter_unit_changes(declared, renames, table, columns)
            if row_count and _may_need_conversion(table, change)
        ], None
    except Exception as error:  # the comparison's results must survive any failure here
        logger.info("Checking the declared units failed", exc_info=True)
        return [], f"detect_unconverted_columns failed with {type(error).__name__}"


def _may_need_conversion(table: Table, change: UnitChange) -> bool:
    """Return False if the footers show only nulls, or only values that the change preserves."""
    for row_group in table.row_groups:
        file = row_group.file
        if not (indices := file.schema.leaf_indices.get(change.column)):
            return True
        statistics = file.metadata.row_group(row_group.index).column(indices[0]).statistics
        if statistics is None:
            return True
        is_zero = statistics.has_min_max and statistics.min_raw == statistics.max_raw == 0
        if statistics.null_count != row_group.row_count and (change.offset or not is_zero):
            return True
    return False


@cache
def _find_conversion(old_unit: str, new_unit: str) -> tuple[float | None, float] | None:
    """Return the factor and the offset, or None if the units are unknown or malformed."""
    with _REGISTRY_LOCK:
        registry = _create_registry()
        try:
            (old, old_names), (new, new_names) = (
                _parse_unit(registry, unit) for unit in (old_unit, new_unit)
            )
            if old_names != new_names:
                return None
            if old.dimensionality != new.dimensionality:
                return None, 0
            offset, unit_value = (
                registry.Quantity(value * old.magnitude, old.units).m_as(new.units) / new.magnitude
                for value in (0.0, 1.0)
            )
        except Exception:  # Pint's parser raises errors of many types
            logger.info("Converting %r to %r failed", old_unit, new_unit, exc_info=True)
            return None
    factor, offset = unit_value - offset, round(offset, 9)
    if math.isclose(factor, 1, rel_tol=_SAME_UNIT_TOLERANCE):
        factor = 1
    return (factor, offset) if 0 < abs(factor) < math.inf else None


def _parse_unit(registry: Any, unit: str) -> tuple[Any, list[str]]:
    """Return `unit` as a quantity in which each unknown name counts as 1, and those names."""
    tokens, unknown_names = [], []
    for match in _TOKEN_PATTERN.finditer(unit):
        token = _SYNONYMS.get(match[0], match[0])
        if match["number"]:
            token = repr(float(token))  # a power of floats overflows, but one of integers may hang
        elif match["power"]:
            token = "** 2.0" if token == "²" else "** 3.0"
        elif token == "per":
            token = "/"
        elif match["name"] and token != "dimensionless" and not registry.parse_unit_name(token):
            unknown_names.append(token)
            token = "1.0"
        elif not match.lastgroup:
            raise ValueError(f"Unexpected character {token!r} in the unit {unit!r}")
        tokens.append(token)
    return registry.Quantity(" ".join(tokens)), sorted(unknown_names)


@cache
def _create_registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    for definition in _DEFINITIONS:
        registry.define(definition)
    return registry
