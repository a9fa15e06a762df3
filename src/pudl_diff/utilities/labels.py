"""Names and cell values as short strings that keep their differences visible.

`lookalikes.js` escapes the cells of the HTML report in the same way.
"""

import re
import unicodedata
from collections.abc import Sequence
from os.path import commonprefix

from pudl_diff.utilities.formatting import escape_control_characters
from pudl_diff.utilities.geometry import format_wkb_text

MAX_LABEL_LENGTH = 120

_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"

# Characters that `str.isprintable` accepts, but that have no glyph.
_ZERO_WIDTH_PATTERN = re.compile(
    r"[\u034f\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
_BLANK_PATTERN = re.compile(r"[ \u115f\u1160\u2800]+")
# These scripts have distinct letters with the same glyph.
_AMBIGUOUS_SCRIPTS = ("LATIN", "ARABIC")


def format_label(text: str | None) -> str:
    """Format a name or a value as one escaped line of bounded length.

    Returns:
        `null` for None. Quoted text if it is empty, is "null" or has invisible spaces.
    """
    if text is None:
        return "null"
    label = escape_control_characters(truncate_middle(format_wkb_text(text), MAX_LABEL_LENGTH))
    return f'"{label}"' if needs_quotes(text) else label


def needs_quotes(text: str) -> bool:
    """Return whether `text` is empty, reads as null or has invisible spaces."""
    return text in ("", "null") or text != text.strip(" ") or "  " in text


def expose_difference(left: str, right: str, max_length: int = MAX_LABEL_LENGTH) -> tuple[str, str]:
    """Return an old and a new value that print differently, even if truncated to `max_length`."""
    left, right = format_wkb_text(left), format_wkb_text(right)
    return trim_common_prefix(*escape_lookalikes(left, right), max_length)


def expose_differences(texts: Sequence[str | None], max_length: int) -> list[str | None]:
    """Apply `expose_difference` to each of a few `texts`, against the first that prints like it."""
    texts = [text and format_wkb_text(text) for text in texts]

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


def escape_lookalikes(left: str, right: str) -> tuple[str, str]:
    """Backslash-escape the first difference of `left` and `right`, unless they visibly differ."""
    if left == right or has_visible_difference(left, right):
        return left, right
    index = len(commonprefix([left, right]))
    return _escape_character(left, index), _escape_character(right, index)


def describe_normalization(left: str, right: str) -> str:
    """Return a suffix for strings that differ only in Unicode normalization, or else ""."""
    is_equivalent = unicodedata.normalize("NFKC", left) == unicodedata.normalize("NFKC", right)
    return " (Unicode normalization)" if is_equivalent and left.split() != right.split() else ""


def has_visible_difference(left: str, right: str) -> bool:
    """Return whether `left` and `right` print differently, even where white space collapses."""
    left, right = _normalize_appearance(left), _normalize_appearance(right)
    return len(left) != len(right) or any(map(_are_glyphs_distinct, left, right, strict=True))


def _normalize_appearance(text: str) -> str:
    text = unicodedata.normalize("NFKC", escape_control_characters(text))
    return _BLANK_PATTERN.sub(" ", _ZERO_WIDTH_PATTERN.sub("", text))


def _are_glyphs_distinct(left: str, right: str) -> bool:
    """Return whether two characters are different ASCII, accents aside, or one script's letters."""
    if left == right:
        return False
    if all(unicodedata.normalize("NFD", character)[0].isascii() for character in (left, right)):
        return True
    script, right_script = (unicodedata.name(c, "").partition(" ")[0] for c in (left, right))
    return (left + right).isalpha() and script == right_script and script not in _AMBIGUOUS_SCRIPTS


def _escape_character(text: str, index: int) -> str:
    """Escape the character at `index` and its combining marks. Visible ASCII stays as it is."""
    end = index + 1
    while end < len(text) and unicodedata.category(text[end]).startswith("M"):
        end += 1
    escaped = text[index:end].encode("unicode_escape").decode().replace(" ", r"\x20")
    return text[:index] + escaped + text[end:]
