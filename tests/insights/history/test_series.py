"""Merging entries, finding gaps, and the file that stores them."""

from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.history_series import get_tag, make_entry

from pudl_diff.errors import ReportError
from pudl_diff.insights.history import file
from pudl_diff.insights.history.file import HistoryParser, serialize_history
from pudl_diff.insights.history.series import BuildIdentity, History, merge_entries

ENTRY_LISTS = st.lists(
    st.builds(
        lambda day, age, run, count: make_entry(
            day, (count, 0, 0, {}, ()), baseline_day=day - age, run=run
        ),
        *(st.integers(*bounds) for bounds in ((3, 7), (1, 2), (0, 1), (1, 2))),
    ),
    max_size=6,
)


@given(ENTRY_LISTS, ENTRY_LISTS, ENTRY_LISTS)
def test_merge_entries_is_idempotent_commutative_and_associative(first, second, third):
    merged = merge_entries([*first, *second, *third])
    assert merge_entries([*merged, *merged, *second]) == merged
    assert merge_entries([*third, *second[::-1], *first]) == merged
    assert merge_entries([*merge_entries([*third, *first]), *merge_entries(second)]) == merged


def test_merge_entries_prefers_latest_predecessor_then_latest_run():
    rerun = make_entry(5, run=1)
    assert merge_entries([rerun, make_entry(5), make_entry(5, baseline_day=2, run=2)]) == (rerun,)


def test_merge_entries_keeps_last_730_builds():
    merged = merge_entries(make_entry(day) for day in range(740, 0, -1))
    assert [entry.build.key for entry in merged] == [get_tag(day) for day in range(11, 741)]


def test_merge_entries_excludes_other_builds_from_nightlies():
    local = make_entry(9).model_copy(update={"build": BuildIdentity(key="a1", label="local")})
    assert merge_entries([local, make_entry(1)]) == (make_entry(1),)


@pytest.mark.parametrize(
    ("entries", "expected_days"),
    [
        ([make_entry(1), make_entry(3, baseline_day=1)], []),
        ([make_entry(1), make_entry(2), make_entry(3, baseline_day=1)], []),
        ([make_entry(1), make_entry(4)], [(1, 3)]),
        ([make_entry(1, run=1), make_entry(2)], [(1, 1)]),
    ],
    ids=["no build", "failed deploy", "lost entries", "rerun"],
)
def test_find_gaps_reports_only_unrecorded_changes(entries, expected_days):
    gaps = [(first.key, last.key) for first, last in History(tuple(entries)).find_gaps()]
    assert gaps == [(get_tag(first), get_tag(last)) for first, last in expected_days]


def test_history_file_round_trips_arbitrary_names():
    entries = [make_entry(1, (1, 2, 3, {'a\n"b\u2028': 2}, (("added", "\r"),))), make_entry(2)]
    content = serialize_history(entries)
    assert HistoryParser().parse_file(content) == entries
    assert HistoryParser().parse_file(content, max_builds=1) == entries[1:]
    assert HistoryParser().parse_file(serialize_history([])) == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":1', b'"version":2', "header is"),
        (b"[1000]", b"[-1]", "row_counts"),
        (b"[1000]", b"[1,2]", "expected 1 row_counts and sizes"),
        (b"[1000]", b"[" * 5000, "JSON"),
        (b"}\n{", b"}" + b"\n" * 800 + b"{", "800 builds; the limit is 730"),
    ],
    ids=["version", "negative", "lengths", "nesting", "lines"],
)
def test_parse_file_rejects_invalid_contents(old, new, message):
    text = zstd.decompress(serialize_history([make_entry(1)]))
    with pytest.raises(ReportError, match=message):
        HistoryParser().parse_file(zstd.compress(text.replace(old, new)))


def test_parse_file_rejects_every_truncation():
    content = serialize_history([make_entry(1)])
    for length in range(len(content)):
        with pytest.raises(ReportError):
            HistoryParser().parse_file(content[:length])


def test_size_limit_rejects_large_file_and_drops_oldest_entries(monkeypatch):
    entries = [make_entry(day) for day in range(1, 21)]
    oversized = serialize_history(entries)
    monkeypatch.setattr(file, "MAX_HISTORY_BYTES", 3 * len(entries[0].serialized))
    with pytest.raises(ReportError, match="decompresses to over the limit"):
        HistoryParser().parse_file(oversized)
    assert HistoryParser().parse_file(serialize_history(entries)) == entries[-2:]


@pytest.mark.parametrize(
    ("comparisons", "expected"),
    [
        (["ab", "bc", "cd", "ab"], "bcd"),
        (["cd", "bc", "ab"], "bcd"),
        (["ab", "cd", "de", "bc"], "bcde"),
        (["ab", "bc", "ca"], "bca"),
        (["ab", "bc", "cb", "bd"], "cbd"),
    ],
    ids=["rerun", "backfill", "filled gap", "cycle", "revert"],
)
def test_merge_entries_orders_untagged_builds_by_predecessor(comparisons, expected):
    entries = [
        make_entry(day).model_copy(
            update={
                "predecessor": BuildIdentity(key=left, label=left),
                "build": BuildIdentity(key=right, label=right),
            }
        )
        for day, (left, right) in enumerate(comparisons)
    ]
    for permutation in (entries, entries[::-1]):
        assert "".join(entry.build.key for entry in merge_entries(permutation)) == expected
