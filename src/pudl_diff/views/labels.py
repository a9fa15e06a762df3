"""Names and cell values as short strings that keep their differences visible."""

from collections.abc import Sequence
from os.path import commonprefix

from pudl_diff.formatting import escape_control_characters
from pudl_diff.views.lookalikes import escape_lookalikes, has_visible_difference

MAX_LABEL_LENGTH = 120

_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


def format_label(text: str | None) -> str:
    """Format a name or a value as one escaped line of bounded length.

    Returns:
        `null` for None. Quoted text if it is empty, is "null" or has invisible spaces.
    """
    if text is None:
        return "null"
    label = escape_control_characters(truncate_middle(text, MAX_LABEL_LENGTH))
    return f'"{label}"' if needs_quotes(text) else label


def needs_quotes(text: str) -> bool:
    """Return whether `text` is empty, reads as null or has invisible spaces."""
    return text in ("", "null") or text != text.strip(" ") or "  " in text


def expose_difference(left: str, right: str, max_length: int = MAX_LABEL_LENGTH) -> tuple[str, str]:
    """Return an old and a new value that print differently, even if truncated to `max_length`."""
    return trim_common_prefix(*escape_lookalikes(left, right), max_length)


def expose_differences(texts: Sequence[str | None], max_length: int) -> list[str | None]:
    """Apply `expose_difference` to each of a few `texts`, against the first that prints like it."""

    def expose_text(text: str) -> str:
        for other in texts:
            if other is not None and other != text:
                truncated = (truncate_middle(text, max_length), truncate_middle(other, max_length))
                if not has_visible_difference(*truncated):
                    return expose_difference(text, other, max_length)[0]
        return text

    return [text and expose_text(text) for text in texts]


def truncate_middle(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters, keeping the suffix, where codes often differ."""
    if len(text) <= max_length:
        return text
    suffix_length = max_length // 3
    return text[: max_length - suffix_length - 1] + _ELLIPSIS + text[-suffix_length:]


def trim_common_prefix(
    left: str, right: str, max_length: int = MAX_LABEL_LENGTH
) -> tuple[str, str]:
    """Replace most of the common prefix of `left` and `right` with an ellipsis.

    Returns:
        Two strings whose first difference survives truncation to `max_length`. They are
        unchanged if neither is longer than that.
    """
    if max(len(left), len(right)) <= max_length:
        return left, right
    start = len(commonprefix([left, right])) - max_length // 6
    return (_ELLIPSIS + left[start:], _ELLIPSIS + right[start:]) if start > 0 else (left, right)
