"""Classifying a change, and the sentence for it."""

import pytest
from support.history_series import make_entry

from pudl_diff.insights.history.classification import classify_change
from pudl_diff.insights.history.series import History, TableRecord
from pudl_diff.insights.history.wording import describe_table_history, get_history_rank


def make_change(added=0, removed=0, schema=(), **columns):
    return (added, max(columns.values(), default=0), removed, columns, schema)


def classify(earlier, current):
    entries = tuple(make_entry(day, change) for day, change in enumerate(earlier, 1))
    return classify_change(History(entries), "plants", TableRecord("changed", 0, 0, *current))


NOISE = [None, None, *(make_change(mw=count) for count in (18, 20, 22, 20) * 7)]
USUAL = "changed in 28 of the last 30 builds, usually about 20 rows"


@pytest.mark.parametrize(
    ("earlier", "current", "expected"),
    [
        (NOISE, make_change(mw=25), f"recurring: {USUAL}"),
        (NOISE, make_change(mw=1), f"recurring: {USUAL}"),
        (NOISE, make_change(mw=60), f"recurring: {USUAL}"),
        (NOISE, make_change(mw=61), f"unusual: far more rows than usual; {USUAL}"),
        (NOISE, make_change(mw=20, fuel=1), f"unusual: {USUAL}, but rarely in fuel"),
        (NOISE, make_change(mw=20, removed=1), f"unusual: {USUAL}, but rarely in removed rows"),
        (
            NOISE,
            make_change(mw=20, schema=(("retyped", "mw"),)),
            f"unusual: {USUAL}, but rarely in the schema",
        ),
        (
            [make_change(mw=5), *[None] * 93],
            make_change(mw=5),
            "unusual: first change in 94 builds",
        ),
        (
            [make_change(mw=1), None] * 5,
            make_change(mw=1),
            "unusual: changed in 5 of the last 10 builds, usually about 1 row",
        ),
        (
            [make_change(mw=1234, fuel=2)] * 7,
            make_change(mw=1234, fuel=900),
            "unusual: far more rows than usual in fuel; "
            "changed in 7 of the last 7 builds, usually about 1,200 rows",
        ),
        (NOISE[-6:], make_change(mw=20), "too little history: changed in 6 of 6 earlier builds"),
        ([], make_change(mw=20), ""),
    ],
)
def test_classify_change_describes_change(earlier, current, expected):
    assert describe_table_history(classify(earlier, current)) == expected


def test_classify_change_ignores_earlier_outliers():
    earlier = [*NOISE, make_change(mw=1_000_000), make_change(mw=900_000)]
    assert classify(earlier, make_change(mw=20)).classification == "recurring"
    assert classify(earlier, make_change(mw=500)).classification == "unusual"


def test_classify_change_allows_usual_dispersion():
    earlier = [make_change(mw=count) for count in (10, 200, 100, 30, 190, 100, 170)]
    assert classify(earlier, make_change(mw=400)).classification == "recurring"


def test_classify_change_skips_builds_without_row_comparison():
    entries = [make_entry(day) for day in range(1, 8)]
    entries[0] = entries[0].model_copy(update={"unverified_tables": ["plants"]})
    result = classify_change(History(tuple(entries)), "plants", TableRecord("changed", added=1))
    assert (result.classification, result.build_count) == ("unknown", 6)


def test_get_history_rank_orders_unusual_first():
    recurring, unusual = (classify(NOISE, make_change(mw=count)) for count in (20, 900))
    assert sorted([recurring, None, unusual], key=get_history_rank) == [unusual, None, recurring]
