"""Inferring what a column is for, from the descriptors and from its name."""

import re
from collections.abc import Iterable

from pudl_diff.datasets.descriptor import DeclaredSchema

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
_EXACT_TYPES = ("integer", "string", "year", "date", "datetime")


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
