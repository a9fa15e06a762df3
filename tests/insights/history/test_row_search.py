"""Finding one row's changes in the row files of a series."""

import json
import shutil
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from support.history_series import get_tag, write_series

from pudl_diff.api.history import open_history
from pudl_diff.errors import SettingsError
from pudl_diff.report_directory.layout import REPORT_JSON

VERSIONS = [
    {"id": [1, 2], "unit": ["a", "a"], "mw": [1.0, 2.0]},
    {"id": [1, 2, 7, 7], "unit": ["a", "a", None, "null"], "mw": [1.5, 2.0, 7.0, 70.0]},
    {"id": [1, 2, 7, 7], "unit": ["a", "a", None, "null"], "mw": [1.5, 2.0, 7.0, 70.0]},
    {"id": [7, 7, 2], "unit": ["null", None, "a"], "mw": [71.0, 8.0, 3.0]},
    {"id": [2], "unit": ["a"], "mw": [3.0]},
]


def list_changes(path, key, column="mw"):
    return [
        (build.entry.build.label, e.change, e.old and e.old[column], e.new and e.new[column])
        for build in open_history(path).search_row("plants", key).builds
        for e in build.events
    ]


def list_limitations(path, key):
    builds = open_history(path).search_row("plants", key).builds
    return {build.entry.build.label: build.limitation for build in builds if build.limitation}


@pytest.fixture
def builds(tmp_path):
    return write_series(tmp_path, VERSIONS, key=("id", "unit"))


@pytest.mark.parametrize("has_profiles", [True, False])
def test_search_row_finds_composite_key_with_null(builds, tmp_path, has_profiles):
    for path in [] if has_profiles else tmp_path.rglob(REPORT_JSON):
        report = json.loads(path.read_text())
        report["tables"]["plants"]["profile_path"] = None
        path.write_text(json.dumps(report))
    assert list_changes(tmp_path, {"id": 7, "unit": None}) == [
        (get_tag(1), "added", None, 7.0),
        (get_tag(3), "changed", 7.0, 8.0),
        (get_tag(4), "removed", 8.0, None),
    ]
    assert list_changes(tmp_path, {"unit": "null"})[1] == (get_tag(3), "changed", 70.0, 71.0)
    assert list_changes(tmp_path, {"mw": 3}) == [(get_tag(3), "changed", 2.0, 3.0)]
    assert list_limitations(tmp_path, {"id": 7}) == {}


def test_search_row_reads_builds_bucket(builds, tmp_path, store):
    url = store.upload(tmp_path, store.create_bucket("builds"))
    assert list_changes(url, {"id": "1"}) == [
        (get_tag(1), "changed", 1.0, 1.5),
        (get_tag(3), "removed", 1.5, None),
    ]


@pytest.mark.parametrize(
    ("dtype", "values", "text"),
    [
        (pa.int64(), [2**53 + 1, 2**53], str(2**53 + 1)),
        (pa.int8(), [1, 2], "1.0"),
        (pa.string(), ["007", "7"], "007"),
        (pa.string(), ["", None], ""),
        (pa.dictionary(pa.int32(), pa.string()), ["a=b", "a"], "a=b"),
        (pa.float32(), [0.1, 0.2], "0.1"),
        (pa.float64(), [float("nan"), 0.0], "nan"),
        (pa.bool_(), [True, False], "True"),
        (pa.decimal128(9, 2), [Decimal("1.50"), Decimal("1.51")], "1.5"),
        (pa.date32(), [date(2020, 1, 1), date(2020, 1, 2)], "2020-01-01"),
        (pa.timestamp("ms"), [datetime(2020, 1, 1, h) for h in (0, 1)], "2020-01-01"),
        (pa.timestamp("ns"), [1, 2], "1970-01-01T00:00:00.000000001"),
        (
            pa.timestamp("us", "UTC"),
            [datetime(2020, 1, 1, h, tzinfo=UTC) for h in (5, 0)],
            "2020-01-01 05:00",
        ),
        (
            pa.timestamp("us", "UTC"),
            [datetime(2020, 1, 1, h, tzinfo=UTC) for h in (5, 0)],
            "2020-01-01T00:00-05:00",
        ),
        (pa.time64("us"), [time(1, 2, 3), time(1)], "01:02:03"),
        (pa.binary(), [b"\x00\xff", b"\x00"], "0x00ff"),
        (pa.uuid(), [uuid.UUID(int=n).bytes for n in (1, 2)], str(uuid.UUID(int=1))),
    ],
    ids=str,
)
def test_search_row_parses_value_as_column_type(tmp_path, dtype, values, text):
    versions = [{"*": pa.array(values, dtype), "mw": mw} for mw in ([1, 2], [10, 20])]
    write_series(tmp_path, versions, key=["*"])
    assert list_changes(tmp_path, {"*": text}) == [(get_tag(1), "changed", 1, 10)]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ({"id": "seven"}, "id='seven' is not a value of the column's type, Int64"),
        ({"id": "7.5"}, "is not a value"),
        ({"id": "1e999999999"}, "is not a value"),
        ({"units": "a"}, "Did you mean 'unit'"),
        ({}, "at least one column"),
    ],
)
def test_search_row_rejects_invalid_key(builds, tmp_path, key, message):
    with pytest.raises(SettingsError, match=message):
        list_changes(tmp_path, key)


def test_search_row_names_builds_without_row_files(builds, tmp_path):
    shutil.rmtree(builds[1])
    next(builds[3].rglob("plants_left_only.parquet")).unlink()
    next(builds[4].rglob("plants_left_only.parquet")).write_bytes(b"damaged")
    limitations = list_limitations(tmp_path, {"id": 7})
    assert list(limitations) == [get_tag(1), get_tag(3), get_tag(4)]
    assert all("not exist" in limitations[get_tag(day)] for day in (1, 3))


@pytest.mark.parametrize("max_output_rows", [0, 1])
def test_search_row_names_capped_builds(tmp_path, max_output_rows):
    versions = [{"id": [1, 2], "mw": mw} for mw in ([1, 2], [10, 20])]
    write_series(tmp_path, versions, max_output_rows=max_output_rows)
    assert list_limitations(tmp_path, {"id": 2}) == {
        get_tag(1): f"the row files are capped at {2 * max_output_rows} of 4 rows"
    }


def test_search_row_limits_matches(tmp_path):
    write_series(tmp_path, [{"id": range(300), "mw": [mw] * 300} for mw in (1, 2)])
    assert len(list_changes(tmp_path, {"mw": 1})) == 100
    assert "over 100 rows match" in list_limitations(tmp_path, {"mw": 1})[get_tag(1)]


def test_search_row_lists_rows_of_table_without_key(tmp_path):
    write_series(tmp_path, [{"id": [1, 2], "mw": mw} for mw in (["a", "b"], ["c", "b"])], key=())
    assert list_changes(tmp_path, {"id": 1}) == [
        (get_tag(1), "removed", "a", None),
        (get_tag(1), "added", None, "c"),
    ]


@pytest.mark.parametrize(
    ("new_version", "key", "expected"),
    [
        ({"id": ["1", "x"], "mw": [1, 3]}, {"id": "x"}, ("added", None, 3)),
        ({"id": [1, 2], "mw": [1, 3], "unit": ["a", "b"]}, {"unit": "b"}, ("changed", 2, 3)),
    ],
)
def test_search_row_accepts_key_valid_on_one_side(tmp_path, new_version, key, expected):
    write_series(tmp_path, [{"id": [1, 2], "mw": [1, 2]}, new_version])
    assert list_changes(tmp_path, key) == [(get_tag(1), *expected)]


@pytest.mark.parametrize("mw", [[1, 2], [1, 3]])
def test_search_row_names_builds_with_uncompared_columns(tmp_path, mw):
    versions = [{"id": [1, 2], "mw": [1, 2]}, {"id": [1, 2], "mw": mw, "unit": ["a", "b"]}]
    write_series(tmp_path, versions)
    assert list_limitations(tmp_path, {"id": 1}) == {
        get_tag(1): "values were not compared in 1 added or removed column"
    }


def test_search_row_has_no_limitation_for_renamed_column(tmp_path):
    write_series(tmp_path, [{"id": range(50), name: range(100, 150)} for name in ("mw", "net_mw")])
    assert list_limitations(tmp_path, {"id": 1}) == {}
