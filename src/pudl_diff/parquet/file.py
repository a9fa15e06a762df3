"""One Parquet file of a table, as its footer describes it. Nothing here decodes rows."""

import copy
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from pudl_diff.errors import DatasetError
from pudl_diff.parquet.file_schema import FileSchema, read_leaves, rename_keys
from pudl_diff.parquet.footer import (
    PARSED_CHUNK_BYTES,
    Footer,
    locate_footer,
    split_footer,
)
from pudl_diff.parquet.pyarrow_adapter import LeafReader
from pudl_diff.parquet.types import replace_fixed_size_lists, walk_types
from pudl_diff.utilities.lru_cache import LruCache

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

READ_ERRORS = (OSError, pa.ArrowException, UnicodeDecodeError)

_DEFAULT_FOOTER_CACHE_BYTES = 300_000_000
_PARSED_SCHEMA_BYTES = 20_000
_PARQUET_MR_VERSION = re.compile(r"parquet-mr(?: version (\d+)\.(\d+)\.(\d+))?")
# parquet-mr before 1.2.9 left the dictionary page's header out of a chunk's size (PARQUET-816).
_FIRST_CORRECT_PARQUET_MR = (1, 2, 9)
_MAX_DICTIONARY_HEADER_BYTES = 100


class ColumnChunks(NamedTuple):
    """The metadata of a file's column chunks. Each array is indexed by row group, then by leaf."""

    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]
    uncompressed_sizes: NDArray[np.int64]
    value_counts: NDArray[np.int64]
    codecs: NDArray[np.int64]
    """Equal codecs have equal numbers in all files."""
    codec_names: frozenset[str]
    prefix_encoded_leaves: frozenset[int]
    """The leaves with DELTA_BYTE_ARRAY pages, whose decoded size the footer does not bound."""


class FileLoader:
    """Opens the files of one table, with at most `footer_cache_bytes` of parsed footers."""

    def __init__(self, footer_cache_bytes: int = _DEFAULT_FOOTER_CACHE_BYTES) -> None:
        self.footer_cache = LruCache(footer_cache_bytes)
        self._schemas: dict[Hashable, FileSchema] = {}

    def open(
        self, path: Path, display_path: str = "", partition_values: Mapping[str, str | None] = {}
    ) -> Iterator[ParquetFileInfo]:
        """Yield the file at `path`, as several segments if its footer is too large for the cache.

        Args:
            path: A local Parquet file.
            display_path: The location to name in errors, if not `path`.
            partition_values: The Hive partition values in the file's directory names.

        Raises:
            DatasetError: The file is unreadable, or its data is stored in other files.
        """
        display_path, row_offset = display_path or str(path), 0
        with _wrap_read_errors(display_path):
            for footer in split_footer(locate_footer(path), self.footer_cache.capacity_bytes):
                file = ParquetFileInfo(self, footer, display_path, partition_values, row_offset)
                row_offset += sum(file.row_counts)
                yield file

    def intern_schema(
        self, metadata: Any, arrow_schema: Any, unsupported_types: Mapping[str, str]
    ) -> FileSchema:
        """Return the schema of a parsed footer, shared with any earlier file that has the same."""
        leaves, embedded = read_leaves(metadata), (metadata.metadata or {}).get(b"ARROW:schema")
        key = (arrow_schema.serialize().to_pybytes(), leaves, embedded, *unsupported_types.items())
        if key not in self._schemas:
            self._schemas[key] = FileSchema(arrow_schema, leaves, embedded, unsupported_types)
        return self._schemas[key]


class ParquetFileInfo:
    """A Parquet file, or consecutive row groups of one whose footer was split."""

    def __init__(
        self,
        loader: FileLoader,
        footer: Footer,
        display_path: str,
        partition_values: Mapping[str, str | None],
        row_offset: int,
    ) -> None:
        self.path = footer.path
        self.display_path = display_path
        self.footer = footer
        self.footer_cache = loader.footer_cache
        self.row_offset = row_offset
        """The index in the file of this segment's first row."""
        self._schema_override = None
        unsupported_types: dict[str, str] = {}
        try:
            metadata, arrow_schema = footer.parse()
        except pa.ArrowNotImplementedError:
            self._schema_override, unsupported_types = _read_schema_with_polars(self.path)
            metadata, arrow_schema = footer.parse(self._schema_override)
        self.schema = loader.intern_schema(metadata, arrow_schema, unsupported_types)
        # pyarrow cannot decode a null fixed-size list, but can decode it as a variable-size one.
        if any(types.is_fixed_size_list(t) for f in arrow_schema for t in walk_types(f.type)):
            self._schema_override = pa.schema(
                field.with_type(replace_fixed_size_lists(field.type)) for field in arrow_schema
            )
            metadata, _ = footer.parse(self._schema_override)
        self.created_by: str = metadata.created_by or ""
        chunk_count = metadata.num_row_groups * metadata.num_columns
        self.parsed_bytes = _PARSED_SCHEMA_BYTES + chunk_count * PARSED_CHUNK_BYTES
        self.footer_cache.get(self, self.parsed_bytes // 2, lambda: metadata)
        row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self.row_counts: list[int] = [row_group.num_rows for row_group in row_groups]
        stored = self.schema.fields
        self.partition_values = {n: v for n, v in partition_values.items() if n not in stored}
        self.stored_partition_values = {n: v for n, v in partition_values.items() if n in stored}
        """The partition values of columns that the file also stores."""
        ranges = self.schema.pandas.get_range_indexes(
            metadata.num_rows, {*stored, *partition_values}
        )
        self.range_indexes = {n: values for n, values in ranges.items() if n not in stored}
        # The plaintext footer of an encrypted file ends with a signature.
        footer_bytes = len(footer.prefix) + footer.size_bytes + len(footer.suffix)
        self._encrypted_leaves = (
            self._find_encrypted_leaves() if metadata.serialized_size < footer_bytes else set()
        )
        self._reject_external_chunks(row_groups)

    def rename_columns(self, names: Mapping[str, str], schema: FileSchema) -> Self:
        """Return a view of this file under the new column `names`, given its renamed `schema`."""
        file = copy.copy(self)
        file.schema = schema
        file.partition_values = rename_keys(self.partition_values, names)
        file.range_indexes = rename_keys(self.range_indexes, names)
        return file

    @property
    def metadata(self) -> Any:
        """pyarrow's `FileMetaData`."""
        return self.footer_cache.get(
            self, self.parsed_bytes // 2, lambda: self.footer.parse(self._schema_override)[0]
        )

    @property
    def unreadable_columns(self) -> dict[str, str]:
        """The columns that cannot be compared, each with the reason."""
        encrypted = [
            name
            for name, indices in self.schema.leaf_indices.items()
            if self._encrypted_leaves.intersection(indices)
        ]
        return self.schema.unreadable_columns | dict.fromkeys(encrypted, "the column is encrypted")

    @property
    def has_understated_sizes(self) -> bool:
        """Whether the writer is known to record chunk sizes that are too small."""
        match = _PARQUET_MR_VERSION.match(self.created_by)
        return bool(match and tuple(map(int, match.groups("0"))) < _FIRST_CORRECT_PARQUET_MR)

    @cached_property
    def chunks(self) -> ColumnChunks:
        """The metadata of its column chunks. That of an encrypted leaf is zero."""
        import numpy as np

        metadata, leaves = self.metadata, self.schema.leaves
        values = np.zeros((len(self.row_counts), len(leaves), 5), np.int64)
        codec_names, prefix_encoded_leaves = set(), set()
        is_binary = [leaf.physical_type == "BYTE_ARRAY" for leaf in leaves]
        indices = self._get_plaintext_leaves()
        for row_group_index in range(len(self.row_counts)):
            row_group, entries = metadata.row_group(row_group_index), []
            for index in indices:
                chunk = row_group.column(index)
                offset, codec = chunk.data_page_offset, chunk.compression
                codec_names.add(codec)
                if is_binary[index] and "DELTA_BYTE_ARRAY" in chunk.encodings:
                    prefix_encoded_leaves.add(index)
                entries.append(
                    (
                        min(offset, chunk.dictionary_page_offset or offset),
                        chunk.total_compressed_size,
                        chunk.total_uncompressed_size,
                        chunk.num_values,
                        hash(codec),
                    )
                )
            values[row_group_index, indices] = entries or 0
        offsets, sizes, uncompressed_sizes, value_counts, codecs = np.moveaxis(values, 2, 0)
        if self.has_understated_sizes:
            sizes += _MAX_DICTIONARY_HEADER_BYTES  # as far as pyarrow reads
        return ColumnChunks(
            offsets,
            sizes,
            uncompressed_sizes,
            value_counts,
            codecs,
            frozenset(codec_names),
            frozenset(prefix_encoded_leaves),
        )

    @contextmanager
    def open(self, **options: Any) -> Iterator[LeafReader]:
        """Open pyarrow's reader. The path is passed as bytes, since it need not be UTF-8."""
        with pa.OSFile(bytes(self.path)) as file:
            yield LeafReader(
                pq.ParquetFile(file, metadata=self.metadata, pre_buffer=False, **options)
            )

    def wrap_read_errors(self) -> Any:
        """Return a context that turns read errors into a `DatasetError` naming this file."""
        return _wrap_read_errors(self.display_path)

    def _get_plaintext_leaves(self) -> list[int]:
        """pyarrow aborts the process if it is asked for the metadata of an encrypted chunk."""
        return [i for i in range(len(self.schema.leaves)) if i not in self._encrypted_leaves]

    def _find_encrypted_leaves(self) -> set[int]:
        encrypted = set()
        with self.open() as reader:
            for index in range(len(self.schema.leaves)) if self.row_counts else ():
                try:
                    next(reader.iter_batches(1, [0], [index]), None)
                except READ_ERRORS as error:
                    if "crypt" in str(error).lower():
                        encrypted.add(index)
        return encrypted

    def _reject_external_chunks(self, row_groups: list[Any]) -> None:
        """Equal files prove nothing if their footers refer to data in other files."""
        indices = self._get_plaintext_leaves()
        for path in {
            row_group.column(index).file_path for row_group in row_groups for index in indices
        }:
            if path and not self.display_path.endswith(f"/{path}"):
                raise OSError(f"column chunks are in another file, {path!r}. Compare that file")


@contextmanager
def _wrap_read_errors(display_path: str) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise DatasetError(f"Cannot read {display_path}: {error}") from error


def _read_schema_with_polars(path: Path) -> tuple[Any, dict[str, str]]:
    """Return an Arrow schema with placeholders for Polars' 128-bit integers, and their types."""
    import polars as pl

    try:
        with path.open("rb") as file:
            dtypes = pl.read_parquet_schema(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise OSError(f"the Parquet schema is not supported: {error}") from error

    def is_128_bit(dtype: Any) -> bool:
        if isinstance(dtype, pl.Struct):
            return any(is_128_bit(field.dtype) for field in dtype.fields)
        is_list = isinstance(dtype, pl.List | pl.Array)
        return is_128_bit(dtype.inner) if is_list else dtype in (pl.Int128, pl.UInt128)

    unsupported_types = {name: str(dtype) for name, dtype in dtypes.items() if is_128_bit(dtype)}
    placeholders: dict[str, pl.DataType] = dict.fromkeys(unsupported_types, pl.Binary())
    return pl.DataFrame(schema=dtypes | placeholders).to_arrow().schema, unsupported_types
