"""Find the likely pairs of two collections through an inverted index, in linear time."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

_MAX_NAMES_PER_TOKEN = 16


def find_candidate_pairs(
    left: Mapping[str, Iterable[Hashable]],
    right: Mapping[str, Iterable[Hashable]],
    *,
    max_candidates: int,
) -> list[tuple[str, str]]:
    """Pair each name with the `max_candidates` of the other side that share most of its tokens.

    A token that over `_MAX_NAMES_PER_TOKEN` names of a side have identifies none, and is ignored.

    Returns:
        Pairs of a left and a right name, sorted.
    """
    index: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, tokens_by_name in enumerate((left, right)):
        for name, tokens in tokens_by_name.items():
            for token in dict.fromkeys(tokens):
                index[token][side].append(name)
    votes: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for names in index.values():
        if all(0 < len(side_names) <= _MAX_NAMES_PER_TOKEN for side_names in names):
            for side in (0, 1):
                for name in names[side]:
                    votes[side, name].update(names[1 - side])
    return sorted(
        {
            (other, name) if side else (name, other)
            for (side, name), counts in votes.items()
            for other, _ in counts.most_common(max_candidates)
        }
    )
