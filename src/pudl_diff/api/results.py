"""The result objects of the Python API."""

import atexit
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.dataset_report.table import TableDiffReport, Verdict
from pudl_diff.errors import SettingsError, format_suggestion
from pudl_diff.insights.anomalies import AnomalySummary
from pudl_diff.insights.explanation import Explanation
from pudl_diff.insights.groups.summary import GroupSummary
from pudl_diff.insights.suggested_rules.file import (
    render_suggested_rules,
    validate_rules_path,
    write_suggested_rules,
)
from pudl_diff.insights.summary import format_headline
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.views.text.markdown import render_markdown_summary
from pudl_diff.views.text.release_notes import render_release_notes
from pudl_diff.views.text.terminal import format_report

if TYPE_CHECKING:
    import polars as pl

    from pudl_diff.insights.entities import AffectedEntity
    from pudl_diff.report_directory.row_reader import DifferingRows

type FrameKind = Literal["polars", "lazy", "pandas"]


def convert_frame(rows: pl.LazyFrame, kind: FrameKind) -> Any:
    """Return `rows` as a frame of `kind`, or raise `SettingsError` for an unknown kind."""
    if kind == "lazy":
        return rows
    if kind == "polars":
        return rows.collect()
    if kind == "pandas":
        # Without Arrow types, an integer column that has a null would lose digits to a float.
        return rows.collect().to_pandas(use_pyarrow_extension_array=True)
    raise SettingsError(f"kind must be 'polars', 'lazy' or 'pandas', not {kind!r}")


class ScratchDirectory:
    """A directory that exists until `close` or exit, because lazy frames may refer to its files."""

    def __init__(self) -> None:
        self._directory = create_scratch_directory()
        self.path = Path(self._directory.name)
        atexit.register(self.close)

    def close(self) -> None:
        """Delete the directory."""
        atexit.unregister(self.close)
        self._directory.cleanup()


class _ClosableResult:
    _scratch: ScratchDirectory
    _owns_scratch = True

    def close(self) -> None:
        """Delete the result's temporary files now, not at exit. An `output` directory is kept.

        A table taken from a `DatasetDiff` shares that result's files, so closing it does nothing.
        """
        if self._owns_scratch:
            self._scratch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TableDiff(_ClosableResult):
    """One table's differences. Each method returns a `"polars"`, `"lazy"` or `"pandas"` frame."""

    def __init__(
        self,
        explanation: Explanation,
        name: str,
        scratch: ScratchDirectory,
        *,
        owns_scratch: bool = False,
    ) -> None:
        self.name = name
        self._owns_scratch = owns_scratch
        self.report: TableDiffReport = explanation.saved.report.tables[name]
        self._explanation = explanation
        self._saved = explanation.saved
        self._scratch = scratch

    @property
    def is_identical(self) -> bool:
        """Whether columns and rows were compared and nothing differs."""
        return self.report.is_identical

    @cached_property
    def profile(self) -> TableProfile | None:
        """The kinds and locations of the table's changes. None for an identical table."""
        return self._saved.read_profile(self.name)

    @property
    def findings(self) -> list[str]:
        """A sentence for each of the table's differences, and for its lineage and history."""
        return [finding.text for finding in self._explanation.findings[self.name]]

    @property
    def anomalies(self) -> list[AnomalySummary]:
        """The table's anomalies: the unaccepted first, then the largest. Each is an inference."""
        return [item for item in self._explanation.table_anomalies if item.table == self.name]

    def left_only(self, kind: FrameKind = "polars") -> Any:
        """Removed rows, and the left side of changed rows."""
        return convert_frame(self._rows.read_rows("left"), kind)

    def right_only(self, kind: FrameKind = "polars") -> Any:
        """Added rows, and the right side of changed rows."""
        return convert_frame(self._rows.read_rows("right"), kind)

    def removed(self, kind: FrameKind = "polars") -> Any:
        """Rows with no counterpart on the right."""
        return convert_frame(self._rows.read_rows("left", "removed"), kind)

    def added(self, kind: FrameKind = "polars") -> Any:
        """Rows with no counterpart on the left."""
        return convert_frame(self._rows.read_rows("right", "added"), kind)

    def changed(self, kind: FrameKind = "polars") -> Any:
        """Changed rows: the key, then `<column> (left)` beside `<column> (right)`."""
        return convert_frame(self._rows.read_changed_pairs(), kind)

    def inferred_pairs(self, kind: FrameKind = "polars") -> Any:
        """Removed and added rows that appear to be one edit, with the columns of `changed`."""
        return convert_frame(self._rows.read_inferred_pairs(), kind)

    def crosswalk(self, kind: FrameKind = "polars") -> Any:
        """Inferred old and new ids and labels: `column`, `parent`, `left`, `right`, `row_count`."""
        return convert_frame(self._saved.read_crosswalk(self.profile), kind)

    def partitions(self, kind: FrameKind = "polars") -> Any:
        """Each partition that differs: its row counts, then each measure's total or mean."""
        import polars as pl

        counts = ("added", "changed", "removed", "left_row_count", "right_row_count")
        partitions = self.profile.partitions if self.profile else []
        columns = [pl.Series("partition", [p.value for p in partitions], pl.String)]
        columns += [pl.Series(n, [getattr(p, n) for p in partitions], pl.Int64) for n in counts]
        for name, total in self.profile.totals.items() if self.profile else ():
            for side in ("left", "right"):
                values = [getattr(p.totals.get(name), side, None) for p in partitions]
                columns.append(pl.Series(f"{name} ({side} {total.statistic})", values, pl.Float64))
        return convert_frame(pl.LazyFrame(columns), kind)

    def side_by_side(self, kind: FrameKind = "polars", *, where: str | None = None) -> Any:
        """All differing rows, or those of which either side meets `where`, old beside new."""
        return convert_frame(self._rows.read_side_by_side(where), kind)

    def labelled(self, kind: FrameKind = "polars") -> Any:
        """All differing rows, after a `source` column (left or right) and a `change` column."""
        return convert_frame(self._rows.read_labelled_rows(), kind)

    @cached_property
    def _rows(self) -> DifferingRows:
        from pudl_diff.report_directory.row_reader import DifferingRows

        return DifferingRows(self._saved, self.report, self.profile, self._scratch.path)

    def __repr__(self) -> str:
        return f"<TableDiff {self.name!r}: {self.report.status}, {self.report.rows}>"

    def __str__(self) -> str:
        return "\n".join([f"{self.name}: {self.report.status}", *(f"- {f}" for f in self.findings)])


class DatasetDiff(_ClosableResult, Mapping[str, TableDiff]):
    """A comparison of two datasets: a mapping from table names to their differences."""

    def __init__(self, saved: SavedReport, scratch: ScratchDirectory) -> None:
        self.saved = saved
        self.report: PudlDiffReport = saved.report
        self._explanation = saved.get_view(Explanation)
        self._scratch = scratch

    @property
    def verdict(self) -> Verdict:
        """`parity`, `parity_with_notes`, `fail` or `error`."""
        return self.report.verdict

    @property
    def is_identical(self) -> bool:
        """Whether nothing differs. Unlike the report's field, a one-sided table makes it false."""
        return self.verdict == "parity"

    @property
    def exit_code(self) -> int:
        """The command's exit code, which follows `fail_on`."""
        return self.report.exit_code

    @property
    def headline(self) -> str:
        """The verdict and its reasons, then what the comparison excluded."""
        return format_headline(self.report)

    @property
    def anomalies(self) -> list[AnomalySummary]:
        """The anomalies, the unaccepted first. One that several tables share is listed once."""
        return self._explanation.anomalies

    @property
    def change_groups(self) -> list[GroupSummary]:
        """The changes that several tables share, most serious first, each with its origins."""
        return self._explanation.groups

    @property
    def origins(self) -> list[str]:
        """The changed tables with no ancestor that can cause their change (inferred)."""
        return list(self._explanation.graph.origins)

    @property
    def tables_without_lineage(self) -> list[str]:
        """The changed, dropped and new tables that the lineage lacks. Empty without lineage."""
        return list(self._explanation.graph.missing_tables)

    @property
    def affected_entities(self) -> list[AffectedEntity]:
        """The plants, utilities and other entities with differing rows, most affected first."""
        return self._explanation.entities

    @property
    def missing_files(self) -> list[str]:
        """The row files, profiles and samples that this copy of the report lacks."""
        return sorted(self.saved.missing_files)

    def to_markdown(self) -> str:
        """Render the summary as Markdown."""
        return render_markdown_summary(self.saved)

    def to_release_notes(self, *tables: str) -> str:
        """Render release notes as Markdown, for all tables or for the names and globs in `tables`.

        Raises:
            SettingsError: One of `tables` matches no table of the report.
        """
        return render_release_notes(self.saved, tables)

    def suggest_rules(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return the narrowest rules that cover the differences as TOML, and write any `path`.

        Raises:
            SettingsError: `path` exists, or is not in a writable directory.
        """
        if path is None:
            return render_suggested_rules(self.saved)
        return write_suggested_rules(self.saved, validate_rules_path(path))

    def __getitem__(self, name: str) -> TableDiff:
        if name not in self.report.tables:
            raise KeyError(
                f"No table {name!r} was compared.{format_suggestion(str(name), list(self))}"
            )
        return TableDiff(self._explanation, name, self._scratch)

    def __iter__(self) -> Iterator[str]:
        return iter(self.report.tables)

    def __len__(self) -> int:
        return len(self.report.tables)

    def __repr__(self) -> str:
        return f"<DatasetDiff {self.headline}>"

    def __str__(self) -> str:
        return format_report(self.saved)
