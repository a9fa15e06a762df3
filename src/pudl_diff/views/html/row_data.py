"""Row grids in the compressed form that row_data.js decodes."""

import base64
import zlib
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pudl_diff._version import __version__
from pudl_diff.parquet.text import cast_to_text
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.html.row_grids import GridColumn, RowGrids
from pudl_diff.views.html.scripts import encode_json, get_script_path

type _Codes = NDArray[np.uint32]


def get_row_script_path(saved: SavedReport, name: str) -> str:
    """Return the path of the script of table `name`, without building it."""
    return get_script_path("rows", encode_json([__version__, saved.report.created, name]))


def serialize_row_grids(rows: RowGrids) -> dict[str, Any]:
    """Convert `rows` to the JSON object that grids.js renders."""
    return {
        "isComplete": rows.coverage.is_complete,
        "coverage": rows.coverage.text,
        "commands": rows.coverage.commands,
        "grids": [
            {
                "kind": grid.kind,
                "rowCount": grid.row_count,
                "columns": [_serialize_column(column) for column in grid.columns],
            }
            for grid in rows.grids
        ],
    }


def _serialize_column(column: GridColumn) -> dict[str, Any]:
    """Dictionary-encode `column`, with code 0 for null. Except for text, codes sort as values do.

    `data` is the base64 of a zlib stream of: the first byte of each row's code, then the second
    and so on; for the role `right`, one byte per row that is 1 if it differs; and the
    dictionary in UTF-8, each entry followed by a NUL.
    """
    values = column.values
    encode = _encode_text if values.dtype == pl.String else _encode_ranks
    codes, texts = encode(values)
    value_count = len(texts) + 1
    code_width = (value_count.bit_length() + 7) // 8
    content = [
        codes.view(np.uint8).reshape(-1, 4).T[:code_width].tobytes(),
        b"" if column.differs is None else column.differs.to_numpy().tobytes(),
        b"null\0",
        *([texts.str.join("\0").cast(pl.Binary).item(), b"\0"] if len(texts) else []),
    ]
    return {
        "name": column.name,
        "label": format_label(column.name),
        "role": column.role,
        "isNumber": values.dtype.is_numeric(),
        "isText": values.dtype == pl.String,
        "valueCount": value_count,
        "codeWidth": code_width,
        "data": base64.b64encode(zlib.compress(b"".join(content), level=1)).decode(),
    }


def _encode_text(values: pl.Series) -> tuple[_Codes, pl.Series]:
    """Return the codes and the entries from code 1. Hashing is five times faster than ranking."""
    encoded = values.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    codes = (encoded.indices.fill_null(-1).to_numpy() + 1).astype("<u4")
    return codes, pl.Series(encoded.dictionary).str.replace_all("\0", r"\x00", literal=True)


def _encode_ranks(values: pl.Series) -> tuple[_Codes, pl.Series]:
    """Return the dense ranks of numbers or times as codes, and the entries from code 1."""
    keys = values.to_physical()
    if keys.dtype in (pl.Int128, pl.UInt128):  # NumPy has no such type
        keys = keys.rank("dense")
    indices = np.flatnonzero(keys.is_not_null().to_numpy())
    ranks = _compute_dense_ranks(keys.drop_nulls().to_numpy())
    codes = np.zeros(len(keys), "<u4")
    codes[indices] = ranks
    row_indices = np.empty(ranks.max(initial=0), np.int64)
    row_indices[ranks - 1] = indices
    return codes, cast_to_text(values.gather(row_indices))


def _compute_dense_ranks(keys: NDArray[Any]) -> NDArray[np.integer]:
    """Rank `keys` from 1. Integers in a range no longer than the array need no sort."""
    if keys.dtype.kind == "i" and len(keys) and int(keys.max()) - int(keys.min()) < len(keys):
        offsets = keys.astype(np.int64) - keys.min()
        ranks: NDArray[np.integer] = np.cumsum(np.bincount(offsets) > 0)[offsets]
        return ranks
    return np.unique(keys, return_inverse=True)[1] + 1
