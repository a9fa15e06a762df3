"""The two Parquet decoders. Polars is faster, and pyarrow reads whatever Polars cannot."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import types

from pudl_diff.parquet.conversion import cast_to_polars_type, get_leaf_array
from pudl_diff.parquet.file import READ_ERRORS, ParquetFileInfo
from pudl_diff.parquet.file_schema import rename_keys
from pudl_diff.parquet.frames import from_arrow
from pudl_diff.parquet.logical_type import ENUM_METADATA_KEYS, get_extension
from pudl_diff.parquet.pandas_metadata import get_period_encoding
from pudl_diff.parquet.table import RowGroup, Table, UnreadableColumnError
from pudl_diff.parquet.types import get_polars_compatible_type, get_type_category, walk_types

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)

_POLARS_CODECS = {"UNCOMPRESSED", "SNAPPY", "ZSTD"}
_ARRAY_OVERHEAD_BYTES = 256
_READ_BUFFER_BYTES = 1 << 18
_MAX_DICTIONARY_BYTES = 20_000_000
_MAX_DICTIONARY_BYTES_PER_ROW = 2


class PolarsDecoder:
    """Decodes any range of rows of files whose columns are flat and of common types."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._is_eligible: dict[ParquetFileInfo, bool] = {}

    def can_decode(self, file: ParquetFileInfo) -> bool:
        """Return whether Polars gives the same values as pyarrow for `file`, Enums apart."""
        if file not in self._is_eligible:
            self._is_eligible[file] = self._check_eligibility(file)
        return self._is_eligible[file]

    def get_scan(self, file: ParquetFileInfo) -> pl.LazyFrame:
        """Return a scan of `file`, which keeps its parsed footer between queries."""
        return file.footer_cache.get(
            (file, "scan"), file.parsed_bytes // 2, partial(_scan_file, file)
        )

    def _check_eligibility(self, file: ParquetFileInfo) -> bool:
        schema = file.schema
        if (
            not file.row_counts
            or file.footer.is_segment
            or file.has_understated_sizes
            or file.unreadable_columns
            or not str(file.path).isprintable()
            or not file.chunks.codec_names <= _POLARS_CODECS
            or file.chunks.prefix_encoded_leaves
            or any(leaf.physical_type == "INT96" for leaf in schema.leaves)
            # Polars panics on this type, and prints the panic even if it is caught.
            or any(leaf.converted_type == "INTERVAL" for leaf in schema.leaves)
            or any(logical.name == "Geometry" for logical in schema.logical_types.values())
            or not all(map(_is_plain_field, schema.stored_fields.values()))
        ):
            return False
        try:
            polars_types = rename_keys(self.get_scan(file).collect_schema(), schema.renames)
        except POLARS_ERRORS:
            return False
        for name, field in schema.stored_fields.items():
            value_type = self._table.fields.get(name, field).type
            if get_type_category(field.type) == "text":
                is_same = get_type_category(value_type) == "text" and (
                    polars_types.get(name) in (pl.String, pl.Categorical, pl.Enum)
                )
            else:
                # Polars follows the embedded Arrow schema even where the stored type differs.
                is_same = (
                    schema.embedded_types.get(name, field.type) == field.type
                    and get_polars_compatible_type(field.type)
                    == get_polars_compatible_type(value_type)
                    and polars_types.get(name)
                    == _get_polars_type(get_polars_compatible_type(field.type))
                )
            if not is_same:
                return False
        return True


class PyArrowDecoder:
    """Decodes whole row groups of any file, as a stream of batches.

    Args:
        table: The table to decode.
        value_types: The Arrow type of each column.
        int96_units: The time unit of each column that has INT96 leaves.
        categorical_columns: The columns to decode as Polars Categoricals.
    """

    def __init__(
        self,
        table: Table,
        value_types: Mapping[str, Any],
        int96_units: Mapping[str, str],
        categorical_columns: Collection[str],
    ) -> None:
        self._table = table
        self._value_types = value_types
        self._int96_units = int96_units
        self._categorical_columns = categorical_columns

    def read_row_groups(
        self, row_groups: Sequence[RowGroup], names: Sequence[str]
    ) -> list[pl.Series]:
        """Decode the flat columns `names` of consecutive row groups at once."""
        file = row_groups[0].file
        leaves = [file.schema.leaf_indices[name][0] for name in names]
        try:
            with file.open(buffer_size=_READ_BUFFER_BYTES) as reader:
                indices = [row_group.index for row_group in row_groups]
                columns = reader.read_row_groups(indices, leaves)
            arrays = {n: columns[file.schema.stored_fields[n].name] for n in names}
            return [
                pl.concat(self.to_series(name, chunk) for chunk in arrays[name].chunks)
                for name in names
            ]
        except READ_ERRORS as error:
            raise self._find_cause(row_groups, names, error) from error

    def iter_batches(
        self,
        row_groups: Sequence[RowGroup],
        names: Sequence[str],
        batch_rows: int,
        coalesced_bytes: int,
    ) -> Iterator[list[pl.Series]]:
        """Yield the stored columns `names` of consecutive row groups.

        pyarrow decodes `batch_rows` rows at a time. Batches that turn out small are concatenated
        up to `coalesced_bytes`, since each conversion to Polars has a fixed cost.

        Raises:
            DatasetError: The file is corrupt. It is an `UnreadableColumnError` if one column is.
        """
        try:
            yield from self._iter_batches(row_groups, names, batch_rows, coalesced_bytes)
        except READ_ERRORS as error:
            raise self._find_cause(row_groups, names, error, batch_rows) from error

    def to_series(self, name: str, values: Any) -> pl.Series:
        """Convert an Arrow array of the column `name` to a series of its Polars type."""
        if types.is_dictionary(values.type):
            labels, codes = self.to_series(name, values.dictionary), values.indices
            # Polars would check and convert signed indices one by one.
            codes = codes.view(pa.uint32()) if codes.type == pa.int32() else codes
            if not len(labels):
                return labels.clear(len(values))
            # Unlike `gather`, it plans no query. It fails on signed indices that are all null.
            return labels[from_arrow("", codes).cast(pl.UInt32)]
        series = from_arrow(name, cast_to_polars_type(values, self._value_types[name]))
        return series.cast(pl.Categorical) if name in self._categorical_columns else series

    def _iter_batches(
        self,
        row_groups: Sequence[RowGroup],
        names: Sequence[str],
        batch_rows: int,
        coalesced_bytes: int = 0,
    ) -> Iterator[list[pl.Series]]:
        stored_fields = row_groups[0].file.schema.stored_fields
        # pyarrow cannot concatenate nested dictionaries across row groups, and it ends a batch
        # where a flat dictionary changes, which would misalign the streams of two INT96 units.
        has_dictionary = any(
            types.is_dictionary(t) for name in names for t in walk_types(stored_fields[name].type)
        )
        periods = {name: get_period_encoding(stored_fields[name]) for name in names}
        names_by_unit: dict[str, list[str]] = {}
        for name in names:
            names_by_unit.setdefault(self._int96_units.get(name, "ns"), []).append(name)
        runs = [[row_group] for row_group in row_groups] if has_dictionary else [row_groups]

        def iter_run_batches(run: Sequence[RowGroup]) -> Iterator[tuple[Any, ...]]:
            streams = [
                _iter_record_batches(run, unit_names, unit, batch_rows)
                for unit, unit_names in names_by_unit.items()
            ]
            if len(streams) == 1:
                streams = [_coalesce_batches(streams[0], coalesced_bytes)]
            return zip(*streams, strict=True)

        for batches in chain.from_iterable(map(iter_run_batches, runs)):
            arrays = {name: batch[name] for batch in batches for name in batch.schema.names}
            arrays = rename_keys(arrays, row_groups[0].file.schema.renames)
            for name, period in periods.items():
                if period:
                    arrays[name] = period.decode(getattr(arrays[name], "storage", arrays[name]))
            yield [self.to_series(name, arrays[name]) for name in names]

    def _find_cause(
        self,
        row_groups: Sequence[RowGroup],
        names: Sequence[str],
        error: Exception,
        batch_rows: int = 1024,
    ) -> Exception:
        """Decode the columns one at a time, to name the one that raised `error`."""
        file = row_groups[0].file
        for name in names:
            try:
                for _ in self._iter_batches(row_groups, [name], batch_rows):
                    pass
            except READ_ERRORS as column_error:
                return UnreadableColumnError(self._table, name, file, column_error)
        with file.wrap_read_errors():
            raise error


def measure_longest_values(row_group: RowGroup, leaves: Sequence[int]) -> list[int]:
    """Return the bytes of the longest value in the dictionary page of each of `leaves`."""
    import pyarrow.compute as pc

    lengths = []
    with row_group.file.open(read_dictionary=leaves, buffer_size=_READ_BUFFER_BYTES) as reader:
        for leaf in leaves:
            try:
                batches = reader.iter_batches(1, [row_group.index], [leaf])
                dictionary = get_leaf_array(next(batches).column(0)).dictionary
                lengths.append(pc.max(pc.binary_length(dictionary)).as_py() or 0)
            except (*READ_ERRORS, AttributeError, StopIteration):
                # No value is longer than its chunk. A real error recurs in decoding.
                lengths.append(int(row_group.file.chunks.uncompressed_sizes[row_group.index, leaf]))
    return lengths


def is_small_dictionary(table: Table, name: str) -> bool:
    """Return whether every file stores the text column `name` as a dictionary of few labels."""
    dtype = table.fields[name].type
    if not types.is_dictionary(dtype) or get_type_category(dtype) != "text":
        return False
    size_bytes = 0
    for file in table.files:
        if field := file.schema.stored_fields.get(name):
            if not types.is_dictionary(field.type):
                return False
            leaf_index = file.schema.leaf_indices[name][0]
            size_bytes += int(file.chunks.uncompressed_sizes[:, leaf_index].sum())
    max_bytes = max(_MAX_DICTIONARY_BYTES, _MAX_DICTIONARY_BYTES_PER_ROW * table.row_count)
    return size_bytes <= max_bytes


def has_enum_metadata(field: Any) -> bool:
    """Return whether Polars would read as null the labels that the field's metadata omits."""
    return any(key in (field.metadata or {}) for key in ENUM_METADATA_KEYS)


def _iter_record_batches(
    run: Sequence[RowGroup], names: Sequence[str], int96_unit: str, batch_rows: int
) -> Iterator[Any]:
    file = run[0].file
    leaves = [leaf for name in names for leaf in file.schema.leaf_indices[name]]
    row_count, expected_row_count = 0, sum(row_group.row_count for row_group in run)
    with file.open(
        coerce_int96_timestamp_unit=int96_unit, buffer_size=_READ_BUFFER_BYTES
    ) as reader:
        for batch in reader.iter_batches(batch_rows, [group.index for group in run], leaves):
            row_count += batch.num_rows
            yield batch
    if row_count != expected_row_count:
        raise OSError(f"decoded {row_count:,} rows; the footer declares {expected_row_count:,}")


def _coalesce_batches(batches: Iterator[Any], max_bytes: int) -> Iterator[Any]:
    """Concatenate consecutive record batches up to `max_bytes`. A larger one is not copied."""
    buffer: list[Any] = []
    buffer_bytes = 0
    for batch in batches:
        size_bytes = batch.get_total_buffer_size() + _ARRAY_OVERHEAD_BYTES * batch.num_columns
        if buffer and buffer_bytes + size_bytes > max_bytes:
            yield pa.concat_batches(buffer)
            buffer, buffer_bytes = [], 0
        if 2 * size_bytes > max_bytes and not buffer:
            yield batch
        else:
            buffer.append(batch)
            buffer_bytes += size_bytes
    if buffer:
        yield pa.concat_batches(buffer)


def _scan_file(file: ParquetFileInfo) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False, use_statistics=False)


@cache
def _get_polars_type(arrow_type: Any) -> pl.DataType:
    return from_arrow("", pa.nulls(0, arrow_type)).dtype


def _is_plain_field(field: Any) -> bool:
    if field.name == "*" or field.name.startswith("^") or get_extension(field):
        return False  # Polars takes those names for patterns
    match get_type_category(field.type):
        case "list" | "struct" | "null" | "duration" | "time":
            return False
        case "bytes":
            return not types.is_dictionary(field.type)
    return get_type_category(field.type) == "text" or bool(
        field.type == get_polars_compatible_type(field.type)
    )
