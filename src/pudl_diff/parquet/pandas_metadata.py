"""What pandas stores outside the plain column values: indexes, periods and timedeltas."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from pudl_diff.parquet.logical_type import get_extension

UNNAMED_INDEX = "__index_level_0__"
"""The name under which pandas stores an index that has none."""

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
# Frequencies that pandas renamed in version 2.2.
_FREQUENCY_ALIASES = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


class PeriodEncoding(NamedTuple):
    """A period with ordinal `n` starts `n * step + offset` units after 1970."""

    unit: Literal["M", "D", "s", "ms", "us", "ns"]
    step: int = 1
    offset: int = 0

    @property
    def value_type(self) -> Any:
        """The Arrow type of the periods' start times."""
        return pa.date32() if self.unit in ("M", "D") else pa.timestamp(self.unit)

    def decode(self, ordinals: Any) -> Any:
        """Return the start of each period. Raises `ArrowInvalid` on overflow."""
        import pyarrow.compute as pc

        ticks = pc.add_checked(pc.multiply_checked(ordinals, self.step), self.offset)
        if self.unit == "M":
            months = ticks.cast(pa.int32()).fill_null(0).to_numpy().astype("datetime64[M]")
            days = pa.array(months.astype("datetime64[D]").view("int64"))
            ticks = pc.if_else(ticks.is_valid(), days, None)
        is_date = self.value_type == pa.date32()
        return (ticks.cast(pa.int32()) if is_date else ticks).view(self.value_type)

    def encode(self, starts: Any) -> Any:
        """Return the ordinals of the periods that begin at `starts`."""
        import pyarrow.compute as pc

        if self.unit == "M":
            ticks = pc.add(pc.multiply(pc.subtract(pc.year(starts), 1970), 12), pc.month(starts))
            ticks = pc.subtract(ticks, 1)
        else:
            ticks = starts.view(pa.int32() if self.unit == "D" else pa.int64()).cast(pa.int64())
        return pc.divide(pc.subtract(ticks, self.offset), self.step)


def get_period_encoding(field: Any) -> PeriodEncoding | None:
    """Return the encoding of a field of pandas periods. Business days stay plain integers."""
    name, metadata = get_extension(field) or ("", b"")
    if name != "pandas.period":
        return None
    unit, _, anchor = str(_parse_object(metadata).get("freq")).lstrip("0123456789").partition("-")
    match _FREQUENCY_ALIASES.get(unit, unit):
        case "Y" | "Q" as unit if anchor in _MONTHS:
            return PeriodEncoding("M", 12 if unit == "Y" else 3, _MONTHS.index(anchor) - 11)
        case "W" if anchor in _WEEKDAYS:
            return PeriodEncoding("D", 7, (_WEEKDAYS.index(anchor) + 1) % 7 - 10)
        case "h" | "min" as unit:
            return PeriodEncoding("s", 3600 if unit == "h" else 60)
        case "M" | "D" | "s" | "ms" | "us" | "ns" as unit:
            return PeriodEncoding(unit)
    return None


class PandasMetadata:
    """The `pandas` entry of a schema's metadata. It is empty for other writers."""

    def __init__(self, schema: Any) -> None:
        self._entry = _parse_object((schema.metadata or {}).get(b"pandas", b"{}"))
        self._indexes = self._entry.get("index_columns") or []

    @property
    def has_unnamed_index(self) -> bool:
        """Whether the index has one level and no name."""
        match self._indexes:
            case [{"name": None}]:
                return True
        # A named index is stored under this name too, if a column has the index's name.
        return bool(self._indexes == [UNNAMED_INDEX]) and all(
            column.get("name") in (None, UNNAMED_INDEX)
            for column in self._entry.get("columns") or []
            if isinstance(column, dict) and column.get("field_name") == UNNAMED_INDEX
        )

    def get_range_indexes(self, row_count: int, column_names: Collection[str]) -> dict[str, range]:
        """Return the indexes that are stored as a range, except an unnamed 0, 1, 2 and so on.

        An index whose name is in `column_names` is named by its level, as pandas would store it.
        """
        ranges = {}
        for level, index in enumerate(self._indexes):
            match index:
                case {"name": name, "start": int(start), "stop": int(stop), "step": int(step)}:
                    values = range(start, stop, step or 1)
                    if len(values) == row_count and (name, values) != (None, range(row_count)):
                        has_own_name = name is not None and str(name) not in column_names
                        ranges[str(name) if has_own_name else f"__index_level_{level}__"] = values
        return ranges

    def get_timedelta_columns(self) -> set[str]:
        """Return the columns of durations, which fastparquet stores as times of day."""
        return {
            str(column.get("field_name"))
            for column in self._entry.get("columns") or []
            if isinstance(column, dict) and str(column.get("numpy_type")).startswith("timedelta64")
        }

    def apply_to_subset(self, schema: Any) -> Any:
        """Return `schema` for a subset of the rows, for which no range index is valid."""
        if not self._entry:
            return schema
        indexes = [index for index in self._indexes if index in schema.names]
        entry = json.dumps(self._entry | {"index_columns": indexes})
        return schema.with_metadata((schema.metadata or {}) | {b"pandas": entry})


def _parse_object(text: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}
