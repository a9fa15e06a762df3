"""Series of builds: synthetic history entries, and real comparisons of small nightlies."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

from pudl_diff.comparison.local import run_comparison
from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config.options import DiffOptions
from pudl_diff.datasets.root import Root
from pudl_diff.insights.history.loading import read_saved_history
from pudl_diff.insights.history.series import BuildEntry, BuildIdentity
from support.tables import write_dataset as write_keyed_dataset


def get_tag(day):
    return f"nightly-{date(2026, 1, 1) + timedelta(day)}"


def make_identity(day, run=0):
    tag = get_tag(day)
    return BuildIdentity(key=tag, label=tag, id=f"{tag}-{run}", git_sha=f"{day:040x}")


def make_entry(day, change=None, *, baseline_day=None, run=0):
    """An entry with the table `plants`. `change` is the last five fields of its record."""
    return BuildEntry(
        build=make_identity(day, run),
        predecessor=make_identity(day - 1 if baseline_day is None else baseline_day),
        compared_at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day, hours=run),
        tables=["plants"],
        row_counts=[1000],
        sizes=[5000],
        changes={"plants": change} if change else {},
    )


def write_dataset(directory, tables, tag=None, *, key=("id",), run=0):
    """Write Arrow tables or dicts of columns, and a descriptor with `tag`."""
    label = tag or directory.name
    return write_keyed_dataset(
        directory,
        tables,
        dict.fromkeys(tables, key),
        id=f"{label}-{run}",
        git_sha=label.encode().hex().rjust(40, "0")[::-1][:40],
        git_tags=[tag] if tag else [],
    )


def compare_builds(left, right, output=None, history=(), **options):
    """Compare two datasets. By default the report goes beside `right`, as a nightly's does."""
    output = output or right / "pudl_diff" / f"{left.name}-vs-{right.name}"
    request = ComparisonRequest(DiffOptions(**options), history_roots=list(map(Root.at, history)))
    return run_comparison(*map(Root.at, (left, right, output)), request)


def write_series(directory, versions, *, key=("id",), **options):
    """Write a nightly for each version of `plants`, compare them in turn, and return them."""
    builds = [
        write_dataset(directory / get_tag(day), {"plants": columns}, get_tag(day), key=key)
        for day, columns in enumerate(versions)
    ]
    for left, right in pairwise(builds):
        compare_builds(left, right, **options)
    return builds


def list_labels(saved):
    return [entry.build.label for entry in read_saved_history(saved).entries]
