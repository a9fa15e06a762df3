"""Escaping the difference between two strings that would otherwise print alike.

html/assets/lookalikes.js does the same for the cells of the HTML report.
"""

import re
import unicodedata
from os.path import commonprefix

from pudl_diff.formatting import escape_control_characters

# Characters that `str.isprintable` accepts, but that have no glyph.
_ZERO_WIDTH_PATTERN = re.compile(
    r"[\u034f\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
_BLANK_PATTERN = re.compile(r"[ \u115f\u1160\u2800]+")
# These scripts have distinct letters with the same glyph.
_AMBIGUOUS_SCRIPTS = ("LATIN", "ARABIC")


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
