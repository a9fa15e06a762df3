"""Short labels for a set of categories, no two of which read the same."""

import unicodedata
from collections.abc import Collection, Iterable
from os.path import commonprefix

from pudl_diff.utilities.labels import escape_lookalikes, format_label, has_visible_difference

_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_WORD_SEPARATORS = " _-/"


def build_distinct_labels(
    texts: Iterable[str | None], max_length: int, reserved: Collection[str] = ()
) -> dict[str | None, str]:
    """Map each of `texts` to an escaped label that keeps the part in which it differs.

    Args:
        texts: The categories. Repeats get one label.
        max_length: The length to shorten to, before escaping, quoting and numbering.
        reserved: Labels that the chart uses for something else.

    Returns:
        The labels. One that would still read like an earlier one ends in a number, such as `#2`.
    """
    unique_texts = list(dict.fromkeys(texts))
    sorted_texts = sorted(text for text in unique_texts if text is not None)
    shortened: dict[str | None, str] = {}
    for index, text in enumerate(sorted_texts):
        neighbors = sorted_texts[max(index - 1, 0) : index] + sorted_texts[index + 1 : index + 2]
        prefix_length = max((len(commonprefix([text, other])) for other in neighbors), default=0)
        shortened[text] = _shorten_text(text, prefix_length, max_length)
    shortened = {
        text: _escape_lookalike(short_text, shortened.values())
        for text, short_text in shortened.items()
    }
    used_labels = set(reserved)
    labels = {}
    for category in unique_texts:
        label = base_label = format_label(shortened.get(category))
        number = 1
        while (normalized := unicodedata.normalize("NFKC", label)) in used_labels:
            number += 1
            label = f"{base_label} #{number}"
        used_labels.add(normalized)
        labels[category] = label
    return labels


def _escape_lookalike(text: str, other_texts: Iterable[str]) -> str:
    """Escape where non-ASCII `text` differs from the first of `other_texts` that prints like it."""
    if not text.isascii():
        for other in other_texts:
            if other != text and not has_visible_difference(text, other):
                return escape_lookalikes(text, other)[0]
    return text


def _shorten_text(text: str, difference_index: int, max_length: int) -> str:
    """Shorten `text` to `max_length` characters that include the one at `difference_index`."""
    if len(text) <= max_length:
        return text
    if difference_index < max_length * 2 // 3:
        return text[: max_length - 1] + _ELLIPSIS
    earliest_start = difference_index - max_length // 3
    word_start = 1 + max(text.rfind(s, earliest_start, difference_index) for s in _WORD_SEPARATORS)
    tail = text[word_start or earliest_start :]
    max_tail_length = max_length - max_length // 4 - 1
    if len(tail) > max_tail_length:
        tail = tail[: max_tail_length - 1] + _ELLIPSIS
    head = text[: max_length - len(tail) - 1]
    # End on a word boundary, unless that leaves too little.
    word_end = max(map(head.rfind, _WORD_SEPARATORS))
    return (head[:word_end] if word_end >= len(head) // 2 else head) + _ELLIPSIS + tail
