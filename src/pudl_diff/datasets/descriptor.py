"""The parts of a `datapackage.json` that a comparison needs."""

import codecs
import json
import re
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, NamedTuple, Self
from weakref import WeakValueDictionary

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from pudl_diff.datasets.paths import is_parquet_like
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DatasetError, format_validation_error
from pudl_diff.storage.cache import fetch_through_cache
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.formatting import format_bytes

PUBLISHED_DESCRIPTOR_NAME = "pudl_parquet_datapackage.json"
DESCRIPTOR_NAMES = ("datapackage.json", PUBLISHED_DESCRIPTOR_NAME)
GENERATED_MARKER = "generated_by_pudl_diff"
MAX_DESCRIPTOR_BYTES = 100_000_000
_PLAIN_FILE_NAME = re.compile(r"\w[\w.-]*")


def _coerce_to_list(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


def _normalize_reference(reference: str) -> str:
    """Return a URL unchanged, and a relative path normalized. The root is `""`."""
    if "://" in reference:
        return reference
    if _PLAIN_FILE_NAME.fullmatch(reference):  # parsing it would take 20 times as long
        return reference
    if PureWindowsPath(reference).anchor or ".." in PureWindowsPath(reference).parts:
        raise ValueError(f"the path {reference!r} is outside the dataset's root")
    return "/".join(PurePosixPath(reference).parts)


def resolve_reference(root: Root, reference: str) -> str | None:
    """Return the path below `root` that a descriptor refers to, or None for any other URL."""
    return root.get_relative_path(reference) if "://" in reference else reference


def _format_scalar(value: Any) -> str | None:
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    return value if isinstance(value, str) else None


class ForeignKey(NamedTuple):
    """Columns whose values must occur in the `target_columns` of `table`."""

    columns: tuple[str, ...]
    table: str
    """Empty for a reference to the same table."""
    target_columns: tuple[str, ...]

    def __str__(self) -> str:
        return f"{', '.join(self.columns)} → {self.table}({', '.join(self.target_columns)})"


def _parse_foreign_keys(entries: Any) -> list[ForeignKey]:
    """Return the well-formed entries."""
    keys = []
    for entry in entries if isinstance(entries, list) else []:
        match entry:
            case {"fields": source, "reference": {"fields": target} as reference}:
                source, target = _coerce_to_list(source), _coerce_to_list(target)
                if isinstance(source, list) and isinstance(target, list):
                    table = str(reference.get("resource") or "")
                    keys.append(ForeignKey((*map(str, source),), table, (*map(str, target),)))
    return keys


def _parse_source_dois(entries: Any) -> dict[str, str]:
    """Return the DOI of each well-formed entry, by its name or else its title."""
    dois = {}
    for entry in entries if isinstance(entries, list) else []:
        match entry:
            case {"name": str(name), "doi": str(doi)} | {"title": str(name), "doi": str(doi)}:
                dois[name] = doi
    return dois


_OptionalText = Annotated[str | None, BeforeValidator(_format_scalar)]
_StringList = Annotated[list[str], BeforeValidator(_coerce_to_list)]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Constraints(_FrozenModel):
    """The declared constraints on a column's values. Those of type `Any` are validated on use."""

    required: bool = False
    enum: list[Any] | None = None
    minimum: Any = None
    maximum: Any = None
    pattern: Any = None
    min_length: Any = Field(default=None, alias="minLength")
    max_length: Any = Field(default=None, alias="maxLength")
    unique: Any = None


class DeclaredColumn(_FrozenModel):
    """One of a table's `fields`."""

    name: str
    type: _OptionalText = None
    constraints: Constraints | None = None
    unit: _OptionalText = None
    description: _OptionalText = Field(default=None, exclude=True)
    """Not serialized, so that it is no part of a build's fingerprint."""


class DeclaredSchema(_FrozenModel):
    """A table's declared key and columns."""

    key: _StringList = Field(default_factory=list, alias="primaryKey")
    fields: list[DeclaredColumn] = Field(default_factory=list)
    foreign_keys: Annotated[list[ForeignKey], BeforeValidator(_parse_foreign_keys)] = Field(
        default_factory=list, alias="foreignKeys"
    )


class Resource(_FrozenModel):
    """A descriptor's entry for one table, or for any other file."""

    name: str
    path: _StringList = Field(default_factory=list)
    extrapaths: _StringList = Field(default_factory=list)
    declared: DeclaredSchema | None = Field(default=None, alias="schema")
    schema_reference: str | None = None
    """The path or URL given as `schema`. `read_descriptor` loads it into `declared`."""
    format: str | None = None
    mediatype: str | None = None
    description: _OptionalText = None

    @cached_property
    def is_parquet(self) -> bool:
        """Whether its format, media type or extension says Parquet. The default path does."""
        references = [path.partition("?")[0] if "://" in path else path for path in self._paths]
        declared_format = f"{self.format} {self.mediatype}".lower()
        return "parquet" in declared_format or any(map(is_parquet_like, references))

    @cached_property
    def files(self) -> list[str]:
        """Its paths and URLs. Empty if its format or extension rules out Parquet."""
        is_untyped = not (self.format or self.mediatype) and any(
            "://" not in path and not PurePosixPath(path).suffix for path in self._paths
        )
        if not (self.is_parquet or is_untyped):
            return []
        return list(dict.fromkeys(map(_normalize_reference, self._paths)))

    @property
    def _paths(self) -> list[str]:
        return self.path + self.extrapaths or [f"{self.name}.parquet"]

    @model_validator(mode="before")
    @classmethod
    def _separate_schema_reference(cls, entry: Any) -> Any:
        if isinstance(entry, dict) and isinstance(entry.get("schema"), str):
            return entry | {"schema": None, "schema_reference": entry["schema"]}
        return entry

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        if self.files and self.schema_reference:
            _normalize_reference(self.schema_reference)
        return self


class Descriptor(_FrozenModel):
    """A dataset's provenance and its list of tables."""

    id: str | None = None
    created: str | None = None
    git_sha: str | None = None
    git_tags: list[str] | None = None
    resources: list[Resource]
    source_dois: Annotated[dict[str, str], BeforeValidator(_parse_source_dois)] = Field(
        default_factory=dict, alias="sources"
    )
    generated: bool = Field(default=False, alias=GENERATED_MARKER)
    """Whether pudl_diff generated it from the files, so that it can't reveal a missing table."""

    @model_validator(mode="after")
    def _require_unique_names(self) -> Self:
        seen_names = set()
        for resource in self.resources:
            if resource.name in seen_names:
                raise ValueError(f"resource name {resource.name!r} is listed twice")
            seen_names.add(resource.name)
        return self


# A run lists each root again at its end, which must not download the descriptor again.
_open_descriptors: WeakValueDictionary[str, Descriptor] = WeakValueDictionary()


def read_descriptor(root: Root, file: FileMetadata, *, use_cache: bool = False) -> Descriptor:
    """Parse and check a descriptor, and the schema files that its tables refer to.

    Raises:
        DatasetError: A file is missing, unreadable, invalid or over `MAX_DESCRIPTOR_BYTES`.
    """
    cache_key = root.get_cache_key(file)
    if cache_key and (descriptor := _open_descriptors.get(cache_key)):
        return descriptor
    descriptor = _read_model(Descriptor, root, file, use_cache=use_cache)
    if any(resource.schema_reference for resource in descriptor.resources):
        resources = [_load_schema(root, r, use_cache=use_cache) for r in descriptor.resources]
        return descriptor.model_copy(update={"resources": resources})
    if cache_key:
        _open_descriptors[cache_key] = descriptor
    return descriptor


def find_schema_file(root: Root, resource: Resource) -> FileMetadata | None:
    """Return the file under `root` that a table gives as its `schema`, or None if it gives none.

    Raises:
        DatasetError: The file is missing.
    """
    if not (resource.schema_reference and resource.files):
        return None
    path = resolve_reference(root, _normalize_reference(resource.schema_reference))
    if path is None:
        return None
    if not (file := root.stat(path)):
        raise DatasetError(f"The schema {root / path} of resource {resource.name!r} is missing")
    return file


def _load_schema(root: Root, resource: Resource, *, use_cache: bool) -> Resource:
    if not (file := find_schema_file(root, resource)):
        return resource
    declared = _read_model(DeclaredSchema, root, file, use_cache=use_cache)
    return resource.model_copy(update={"declared": declared})


def _read_model[Model: BaseModel](
    model: type[Model], root: Root, file: FileMetadata, *, use_cache: bool
) -> Model:
    """Pydantic rejects JSON nested more than 200 deep."""

    def require_within_limit(size_bytes: int) -> None:
        if size_bytes > MAX_DESCRIPTOR_BYTES:
            limit = format_bytes(MAX_DESCRIPTOR_BYTES)
            raise DatasetError(f"Descriptor {root / file.name} is over the limit of {limit}")

    require_within_limit(file.size)
    if root.find_local_path(file.name):
        content = root.read(file)
    else:
        with create_scratch_directory() as scratch:
            path = Path(scratch, "descriptor.json")
            cache_key = root.get_cache_key(file) if use_cache else None
            fetch_through_cache(cache_key, path, lambda: root.download(file, path))
            require_within_limit(path.stat().st_size)  # the listed size may be compressed
            content = path.read_bytes()
    try:
        return model.model_validate_json(content.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        raise DatasetError(
            f"Descriptor {root / file.name}: {format_validation_error(error)}"
        ) from error
