"""Column types, geometry included, as a schema comparison sees them: without storage details."""

import hashlib
import json
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyarrow import types

from pudl_diff.parquet.types import get_child_fields, get_type_category, is_interval

ENUM_METADATA_KEYS = (b"_PL_ENUM_VALUES2", b"_PL_ENUM_VALUES")

_DEFAULT_CRS = "OGC:CRS84"


@dataclass(frozen=True)
class LogicalType:
    """A type's name, parameters and child types. `str()` gives a label in the style of Polars."""

    name: str
    parameters: tuple[Hashable, ...] = ()
    children: tuple[LogicalType, ...] = ()
    label: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.label or self.name


def get_extension(arrow_field: Any) -> tuple[str, bytes] | None:
    """Return the name and metadata of a field's extension type, registered or not."""
    dtype, metadata = arrow_field.type, arrow_field.metadata or {}
    if isinstance(dtype, pa.ExtensionType):
        return dtype.extension_name, dtype.__arrow_ext_serialize__()
    if isinstance(dtype, pa.BaseExtensionType):
        return str(dtype), b""
    if b"ARROW:extension:name" in metadata:
        name = metadata[b"ARROW:extension:name"].decode(errors="backslashreplace")
        return name, metadata.get(b"ARROW:extension:metadata", b"")
    return None


def get_logical_type(arrow_field: Any) -> LogicalType:
    """Return the logical type of an Arrow field."""
    if is_interval(arrow_field.type):
        return LogicalType("Interval")
    if isinstance(arrow_field.type, pa.UuidType):
        return LogicalType("UUID")
    storage = get_storage_type(arrow_field)
    if not (extension := get_extension(arrow_field)):
        return storage
    label = f"{extension[0]}{extension[1].decode(errors='backslashreplace')}({storage})"
    return LogicalType("Extension", extension, (storage,), label)


def get_storage_type(arrow_field: Any) -> LogicalType:
    """Return the logical type of an Arrow field, without any extension type."""
    dtype = getattr(arrow_field.type, "storage_type", arrow_field.type)
    if types.is_dictionary(dtype):
        metadata = arrow_field.metadata or {}
        if members := [metadata[key] for key in ENUM_METADATA_KEYS if key in metadata]:
            return _create_type("Enum", categories=_parse_enum_members(members[0]))
        if get_type_category(dtype) == "text":
            return LogicalType("Categorical")
        values = get_logical_type(pa.field("", dtype.value_type))
        return LogicalType("Categorical", (), (values,), f"Categorical({values})")
    if types.is_nested(dtype):
        return _get_nested_type(dtype)
    match get_type_category(dtype):
        case "integer" | "float":
            sign = "U" if types.is_unsigned_integer(dtype) else ""
            name = "Int" if types.is_integer(dtype) else "Float"
            return LogicalType(f"{sign}{name}{dtype.bit_width}")
        case "decimal":
            return _create_type("Decimal", precision=dtype.precision, scale=dtype.scale)
        case "instant" if types.is_date(dtype):
            return LogicalType("Date")
        case "instant":
            return _create_type("Datetime", time_unit=dtype.unit, time_zone=dtype.tz)
        case "duration":
            return _create_type("Duration", time_unit=dtype.unit)
        case "time":
            return _create_type("Time", time_unit=dtype.unit)
        case category:
            return LogicalType(
                {"text": "String", "bytes": "Binary"}.get(category, category.title())
            )


def _get_nested_type(dtype: Any) -> LogicalType:
    fields = [dtype.key_field, dtype.item_field] if types.is_map(dtype) else get_child_fields(dtype)
    child_types = tuple(map(get_logical_type, fields))
    if types.is_struct(dtype):
        names = tuple(child.name for child in fields)
        entries = ", ".join(f"{n!r}: {t}" for n, t in zip(names, child_types, strict=True))
        return LogicalType("Struct", names, child_types, f"Struct({{{entries}}})")
    entries = ", ".join(map(str, child_types))
    if types.is_fixed_size_list(dtype):
        label = f"Array({entries}, shape=({dtype.list_size},))"
        return LogicalType("Array", (dtype.list_size,), child_types, label)
    name = "Map" if types.is_map(dtype) else "List"
    return LogicalType(name, (), child_types, f"{name}({entries})")


def _create_type(name: str, **parameters: Any) -> LogicalType:
    arguments = ", ".join(f"{key}={value!r}" for key, value in parameters.items())
    values = tuple(tuple(v) if isinstance(v, list) else v for v in parameters.values())
    return LogicalType(name, values, label=f"{name}({arguments})")


def _parse_enum_members(packed: bytes) -> list[str]:
    """Parse Polars' metadata: each member is its length in bytes, a semicolon and its text."""
    members, start = [], 0
    while start < len(packed):
        text_start = packed.index(b";", start) + 1
        start = text_start + int(packed[start : text_start - 1])
        members.append(packed[text_start:start].decode())
    return members


def get_geometry_type(
    field: Any, footer: Mapping[bytes, bytes], leaf_types: Sequence[str]
) -> LogicalType | None:
    """Return the type of a geometry column, or None for any other column.

    GeoParquet's footer, GeoArrow's field metadata and Parquet's logical type can each name the CRS.
    """
    metadata_sources = []
    if b"geo" in footer:
        geo_columns = _parse_json_object(footer[b"geo"]).get("columns", {})
        if field.name in geo_columns:
            metadata_sources.append({"crs": _DEFAULT_CRS, **geo_columns[field.name]})
    if (extension := get_extension(field)) and extension[0].startswith("geoarrow."):
        metadata_sources.append(_parse_json_object(extension[1]))
    for leaf_type in leaf_types:
        if "Geo" in leaf_type and (native := _parse_json_object(leaf_type)):
            crs = native.get("crs") or (None if metadata_sources else _DEFAULT_CRS)
            if isinstance(crs, str):
                crs = footer.get(crs.removeprefix("projjson:").encode(), crs)
            edges = native.get("algorithm", "spherical") if native["Type"] == "Geography" else None
            metadata_sources.append({"crs": crs, "edges": edges})
    if not metadata_sources:
        return None
    crs_names = sorted(
        {_format_crs(source["crs"]) for source in metadata_sources if source.get("crs")}
    )
    edge_types = {source.get("edges") or "planar" for source in metadata_sources} - {"planar"}
    attributes = [
        f"crs={' and '.join(crs_names) or 'unknown'}",
        *(f"edges={e}" for e in sorted(edge_types)),
    ]
    attributes += sorted(
        {f"epoch={a['epoch']}" for a in metadata_sources if a.get("epoch") is not None}
    )
    storage = get_storage_type(field)
    # Each GeoArrow encoding gives the same nested lists another meaning.
    if storage.name != "Binary":
        encodings = {str(source["encoding"]) for source in metadata_sources if "encoding" in source}
        attributes += sorted(
            encodings | ({extension[0].removeprefix("geoarrow.")} if extension else set())
        )
    label = ", ".join(attributes if storage.name == "Binary" else [*attributes, str(storage)])
    return LogicalType("Geometry", tuple(attributes), (storage,), f"Geometry({label})")


def _parse_json_object(text: bytes | str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def _format_crs(crs: Any) -> str:
    if isinstance(crs, bytes | str):
        crs = _parse_json_object(crs) or crs
    match crs:
        case {"id": {"authority": authority, "code": code}}:
            return f"{authority}:{code}"
        case dict():
            digest = hashlib.sha256(json.dumps(crs, sort_keys=True).encode()).hexdigest()
            return f"{crs.get('name', 'custom')} #{digest[:16]}"
    return crs.decode(errors="replace") if isinstance(crs, bytes) else str(crs)
