"""Formatting sizes, percentages and counts, and escaping text."""

from collections.abc import Sequence


def format_bytes(count: int, *, signed: bool = False) -> str:
    """Format a byte count in decimal units, such as `12.3 MB`."""
    sign = "-" if count < 0 else "+" if signed and count else ""
    size = float(abs(count))
    if size < 1000:
        return f"{sign}{size:.0f} B"
    for unit in ("KB", "MB"):
        size /= 1000
        if round(size, 1) < 1000:
            return f"{sign}{size:.1f} {unit}"
    return f"{sign}{size / 1000:.1f} GB"


def format_percentage(numerator: float, denominator: float) -> str:
    """Format `numerator / denominator` as a percentage that never rounds to 0% or 100%."""
    if numerator == 0 or denominator == 0:
        return "0%"
    if numerator == denominator:
        return "100%"
    percent = 100 * numerator / denominator
    if percent < 0.01:
        return "<0.01%"
    if 99.9 < percent < 100:
        return ">99.9%"
    return f"{percent:.2f}%" if percent < 1 else f"{percent:.1f}%"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun: `1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str], max_items: int = 5) -> str:
    """Join the first `max_items` of `items` with commas, and append the count of the others."""
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(item or '""' for item in items[:max_items]) + suffix


def escape_surrogates(text: str) -> str:
    """Backslash-escape the undecodable bytes of a file name that isn't UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def escape_control_characters(text: str) -> str:
    """Backslash-escape non-printable characters, so that a terminal doesn't interpret them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
