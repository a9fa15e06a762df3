"""Inferring the roles of a table's columns: from the descriptors, then from names and types."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pudl_diff.config.rules import ColumnRole
from pudl_diff.datasets.descriptor import DeclaredColumn, DeclaredSchema
from pudl_diff.parquet.table import Table
from pudl_diff.parquet.types import get_type_category

_WORD_PATTERN = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_IDENTIFIER_WORDS = {
    *("id", "ids", "identifier", "uid", "uuid", "guid", "zipcode"),
    *("fips", "geoid", "orispl", "naics", "sic", "cik", "huc"),
}
# A name such as `plantid`, but no English word such as `grid`, `paid` or `liquid`.
_JOINED_ID_PATTERN = re.compile(r"[a-z]{2,}(?:[bcdeghknstwy]|[aeo]r|[^aou]l)id")
# These also occur in the names of measures, such as `code_fraction`, but not as the last word.
_IDENTIFIER_SUFFIXES = {
    *("code", "codes", "key", "no", "nr", "num", "number", "serial", "account", "ein", "duns"),
    *("zip", "postcode", "phone", "date", "timestamp", "epoch"),
}
_GENERIC_IDENTIFIER_WORDS = {
    "id",
    "identifier",
    "uid",
    "uuid",
    "guid",
    "key",
    "no",
    "num",
    "number",
}
_NAME_WORDS = {"name", "title", "label"}
_EXACT_TYPES = ("integer", "string", "year", "date", "datetime")
_CATEGORY_WORDS = {"code", "type", "status", "state", "category", "class", "kind", "source", "fuel"}
_CALENDAR_WORDS = {"year", "yr", "quarter", "qtr", "month", "week", "day", "hour"}
_TIME_WORDS = {"date", "time", "datetime", "timestamp", "period", "yyyymm", "yearmonth"}
_PERIOD_PREFIXES = {"report", "reporting", "data", "fiscal", "calendar", "operating"}
_NON_ADDITIVE_WORDS = {
    *("per", "pct", "percent", "percentage", "share", "fraction", "ratio", "rate", "factor"),
    *("price", "avg", "average", "mean", "median", "min", "max", "index", "intensity", "score"),
    *("latitude", "longitude", "lat", "lon", "angle", "elevation", "height", "voltage", "age"),
    *("temperature", "temp", "efficiency", "speed", "pressure", "density"),
}
_NON_ADDITIVE_UNIT_PATTERN = re.compile(r"/|%|\*\* ?-|\bper|deg|radian|dimensionless|ppm|volt|kV")
_NUMBER_CATEGORIES = {"integer", "float", "decimal"}


@dataclass(frozen=True)
class TableRoles:
    """The role of each compared column."""

    by_column: Mapping[str, ColumnRole]
    time_columns: Sequence[str]
    """None, the one that has a row's time, or a year and then its month or quarter."""

    def list_columns(self, *roles: ColumnRole) -> list[str]:
        """Return the columns that have one of `roles`, in the table's order."""
        return [name for name, role in self.by_column.items() if role in roles]

    @property
    def measures(self) -> list[str]:
        """The quantities, whether or not their sum has a meaning."""
        return self.list_columns("measure", "non_additive")


def infer_roles(
    tables: Sequence[Table],
    columns: Sequence[str],
    key: Sequence[str],
    declared: DeclaredSchema | None,
    overrides: Mapping[str, ColumnRole],
) -> TableRoles:
    """Return the roles of the `columns` that `tables` share. `overrides` are from the rules."""
    categories = {name: _get_shared_category(tables, name) for name in columns}
    fields = {field.name: field for field in declared.fields} if declared else {}
    references = {
        *key,
        *(n for k in (declared.foreign_keys if declared else ()) for n in k.columns),
    }
    time_columns = [name for name in columns if overrides.get(name) == "time"][:2]
    if not time_columns:
        candidates = {name: c for name, c in categories.items() if name not in overrides}
        time_columns = _choose_time_columns(candidates, key)
    by_column: dict[str, ColumnRole] = {}
    for name, category in categories.items():
        role = overrides.get(name) or _infer_role(
            name, category, fields.get(name), name in references
        )
        if role in ("measure", "non_additive") and category not in _NUMBER_CATEGORIES:
            role = "none"
        by_column[name] = "time" if name in time_columns else role
    return TableRoles(by_column, sorted(time_columns, key=lambda name: not _is_year(name)))


def choose_partition_column(tables: Sequence[Table], key: Sequence[str]) -> str | None:
    """Return the shared column of dates, timestamps or years that dates the rows, or None."""
    names = [name for name in tables[-1].fields if name in tables[0].fields]
    categories = {name: _get_shared_category(tables, name) for name in names}
    candidates = {
        name: category
        for name, category in categories.items()
        if category == "instant" or (category == "integer" and name in ("report_year", "year"))
    }
    only_name = [name for name, category in candidates.items() if category == "instant"]
    names = _choose_time_columns(candidates, key) or only_name
    return names[0] if len(names) == 1 else None


def is_period_column(name: str, dtype: Any) -> bool:
    """Return whether a column of Arrow type `dtype` contains dates, timestamps or years."""
    return get_type_category(dtype) == "instant" or _is_year(name)


def _get_shared_category(tables: Sequence[Table], name: str) -> str | None:
    """Return the category of the column's types, or None if the sides' are unrelated."""
    categories = {get_type_category(table.fields[name].type) for table in tables} - {"null"}
    if len(categories) > 1:
        return "float" if categories <= _NUMBER_CATEGORIES else None
    return next(iter(categories), None)


def _choose_time_columns(categories: Mapping[str, str | None], key: Sequence[str]) -> list[str]:
    """Prefer a part of the key, then a name such as `report_date`, then the finer type."""

    def rank_column(name: str) -> tuple[bool, bool, bool] | None:
        words, is_instant = split_words(name), categories[name] == "instant"
        stem = [word for word in words if word not in _PERIOD_PREFIXES and word != "utc"]
        is_named = len(stem) == 1 and (stem[0] in _TIME_WORDS or _is_year(stem[0]))
        is_named |= stem == ["month"] and categories[name] != "integer"
        is_named |= is_instant and not {"datetime", "timestamp"}.isdisjoint(words)
        is_keyed = name in key and (is_instant or is_named or _is_year(name))
        is_typed = is_instant or categories[name] in ("integer", "text")
        return (
            (not is_keyed, not is_named, not is_instant)
            if is_typed and (is_keyed or is_named)
            else None
        )

    ranks = {name: rank for name in categories if (rank := rank_column(name))}
    if not ranks:
        return []
    best = min(ranks, key=ranks.__getitem__)
    parts = [
        name
        for unit in ("month", "quarter")
        for name, category in categories.items()
        if category == "integer" and split_words(name) == [*split_words(best)[:-1], unit]
    ]
    return [best, *parts[:1]] if _is_year(best) and categories[best] == "integer" else [best]


def _infer_role(
    name: str, category: str | None, field: DeclaredColumn | None, is_reference: bool
) -> ColumnRole:
    words, unit = split_words(name), field.unit if field else None
    is_label = category in ("text", "boolean")
    if not (is_label or category in _NUMBER_CATEGORIES):
        return "none"
    has_enum = field and field.constraints and field.constraints.enum
    if (
        has_enum
        or category == "boolean"
        or (not unit and _CATEGORY_WORDS & {*words[-1:]} and category != "float")
    ):
        return "category"
    if is_reference or (not unit and has_identifier_name(name)):
        return "category" if "code" in words else "entity"
    if is_label:
        return "category"
    if unit:
        return "non_additive" if _NON_ADDITIVE_UNIT_PATTERN.search(unit) else "measure"
    if _NON_ADDITIVE_WORDS.intersection(words):
        return "non_additive"
    return "none" if _CALENDAR_WORDS & {*words[-1:]} else "measure"


def _is_year(name: str) -> bool:
    words = split_words(name)
    return words[-1:] in (["year"], ["yr"]) and "per" not in words


def find_identifiers(names: Iterable[str], schemas: Iterable[DeclaredSchema | None]) -> set[str]:
    """Return those of `names` whose values label something, so that near ones are unrelated.

    A descriptor shows that with a key, a foreign key, an enum or a type that isn't a float.
    Otherwise the name decides, unless the column has a declared unit.
    """
    declared_identifiers, measures = set[str](), set[str]()
    for schema in filter(None, schemas):
        declared_identifiers.update(schema.key, *(key.columns for key in schema.foreign_keys))
        for field in schema.fields:
            if field.type in _EXACT_TYPES or (field.constraints and field.constraints.enum):
                declared_identifiers.add(field.name)
            elif field.unit:
                measures.add(field.name)
    return {
        name
        for name in names
        if name in declared_identifiers or (name not in measures and has_identifier_name(name))
    }


def split_words(name: str) -> list[str]:
    """Return the lower-case words of a name in snake case or camel case, without its digits."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)]


def has_identifier_name(name: str) -> bool:
    """Return whether `name` is like `plant_id_eia`, `PlantID` or `account_number`."""
    words = split_words(name)
    return bool(words) and (
        not _IDENTIFIER_WORDS.isdisjoint(words)
        or words[-1] in _IDENTIFIER_SUFFIXES
        or bool(_JOINED_ID_PATTERN.fullmatch(words[-1]))
    )


def get_identifier_stem(name: str) -> list[str]:
    """Return the words that say what a column identifies: `plant` and `eia` in `plant_id_eia`."""
    return [word for word in split_words(name) if word not in _GENERIC_IDENTIFIER_WORDS]


def find_name_column(identifier: str, names: Sequence[str], *, is_key: bool = False) -> str | None:
    """Return the one of `names` that names what the column `identifier` identifies, or None.

    That is one such as `plant_name` for `plant_id_eia`. If `is_key`, the table lists these
    entities, so a plain `name` also matches, and for a plain `id` the only column of names does.
    """
    stem = get_identifier_stem(identifier)
    stems = {
        name: [word for word in words if word not in _NAME_WORDS]
        for name in names
        if name != identifier and _NAME_WORDS.intersection(words := split_words(name))
    }
    matches = [
        name
        for name, words in stems.items()
        if (words[:1] == stem[:1] and {*words} <= {*stem})
        or (is_key and (not words or (not stem and len(stems) == 1)))
    ]
    return max(matches, key=lambda name: len(stems[name]), default=None)
