"""Well-known binary (WKB) geometries as short text."""

import re
import zlib
from typing import Any

# A byte order mark, a type code from 1 to 7 with optional ISO or EWKB dimensions, and a body.
_WKB_TEXT_PATTERN = re.compile(r"0x(01..0[0-37b]00.0|00.0000[0-37b]..)[0-9a-f]{8,}")
_MAX_SRID_BYTES = 4


def parse_wkb(value: bytes) -> Any:
    """Return the Shapely geometry that `value` encodes, or None unless all of `value` is WKB."""
    if not _WKB_TEXT_PATTERN.match("0x" + value[:9].hex()):
        return None
    import numpy as np
    import shapely

    try:
        with np.errstate(invalid="ignore"):
            geometry = shapely.from_wkb(value)
    except shapely.errors.GEOSException, NotImplementedError:
        return None
    # The parser ignores trailing bytes.
    srid_size = _MAX_SRID_BYTES if shapely.get_srid(geometry) else 0
    return geometry if len(shapely.to_wkb(geometry)) + srid_size == len(value) else None


def format_wkb_text(text: str) -> str:
    """Replace `0x` and hexadecimal WKB with the geometry's type and extent. Other text is kept.

    A checksum distinguishes values whose coordinates are not all shown.
    """
    if len(text) % 2 or not _WKB_TEXT_PATTERN.fullmatch(text):
        return text
    value = bytes.fromhex(text[2:])
    if (geometry := parse_wkb(value)) is None:
        return text
    import shapely

    checksum = f"#{zlib.crc32(value):08x}"
    if geometry.geom_type != "Point" or geometry.is_empty:
        return f"{geometry.geom_type} ({shapely.get_num_coordinates(geometry):,} points) {checksum}"
    label = f"Point ({' '.join(repr(c).removesuffix('.0') for c in geometry.coords[0])})"
    is_canonical = shapely.to_wkb(geometry, byte_order=1, flavor="iso") == value
    return label if is_canonical and not geometry.has_m else f"{label} {checksum}"
