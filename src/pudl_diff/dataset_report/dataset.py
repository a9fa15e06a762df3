"""The JSON report of a dataset comparison."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    computed_field,
    field_validator,
    model_validator,
)

from pudl_diff.config.options import DiffOptions, FailOn
from pudl_diff.config.rules import ReportModel
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.history import HistorySummary
from pudl_diff.dataset_report.migration import migrate_report
from pudl_diff.dataset_report.table import (
    RuleMatch,
    SizeComparison,
    TableDiffReport,
    Verdict,
    format_optional_bytes,
)

SCHEMA_VERSION = "1.4.0"
EXIT_CODES: dict[Verdict, int] = {"parity": 0, "parity_with_notes": 0, "fail": 1, "error": 2}

type Producer = Literal["asset", "other"]


class DatasetInfo(ReportModel):
    """Where one side is, and what its descriptor says of its origin."""

    id: str | None = None
    """The UUID of the build."""
    created: str | None = None
    """When the build was created, in ISO 8601 and UTC."""
    git_sha: str | None = None
    """The PUDL commit that produced it."""
    git_tags: list[str] | None = None
    """That commit's tags, such as `v2026.1.0`."""
    root: str
    """The URL of its tables, or their absolute path with links resolved."""


class TableRename(ReportModel):
    """A dropped and a new table that were compared with each other, under the left name."""

    left: str
    """The name on the left."""
    right: str
    """The name on the right."""
    is_inferred: bool
    """False if a rule's `renamed_from` states the rename. An inferred one fails the verdict."""


class MetadataChange(ReportModel):
    """A changed source DOI, value constraint or description. It does not affect the verdict."""

    aspect: str
    """`doi`, `description`, `minimum`, `maximum`, `pattern`, `min_length`, `max_length` or
    `unique`."""
    source: str | None = None
    """For a DOI, the name of the source."""
    table: str | None = None
    """The table's left-hand name, or null for a DOI."""
    column: str | None = None
    """The column's right-hand name, or null for a DOI or a table's description."""
    left: str | None
    """The left descriptor's value as text, or null if it has none."""
    right: str | None
    """The same for the right descriptor."""


class PudlDiffSummary(SizeComparison):
    """Totals over the compared tables. Sizes count only tables whose two sizes are known."""

    table_count: int
    """Tables compared, failures included."""
    identical_table_count: int
    """Tables found identical."""
    changed_table_count: int
    """Tables that neither failed nor were found identical."""
    failed_table_count: int
    """Tables whose comparison failed."""
    failed_tables: list[str]
    """Their names."""
    schema_changed_tables: list[str]
    """Tables with an added, removed or retyped column."""
    left_row_count: int
    """Rows on the left, in the tables that could be counted."""
    right_row_count: int
    """Rows on the right, in the tables that could be counted."""
    rows_added: int
    """Rows with no counterpart on the left."""
    rows_changed: int
    """Rows with the same key and different values."""
    rows_removed: int
    """Rows with no counterpart on the right."""
    no_row_diff_table_count: int
    """Tables whose rows weren't compared, through a limit or a failure."""
    no_row_diff_left_row_count: int
    """Rows on the left of those tables."""
    columns_added: int
    """Columns only on the right."""
    columns_changed: int
    """Retyped columns."""
    columns_removed: int
    """Columns only on the left."""
    peak_rss_bytes: int | None
    """The largest `peak_rss_bytes` among the tables."""
    peak_rss_table: str | None
    """The table that had it."""

    @computed_field
    @property
    def peak_rss(self) -> str | None:
        """`peak_rss_bytes` as text."""
        return format_optional_bytes(self.peak_rss_bytes)

    @classmethod
    def from_tables(cls, tables: Mapping[str, TableDiffReport]) -> Self:
        """Add up the tables' reports."""
        reports = tables.values()
        failed = [name for name, table in tables.items() if not table.success]
        identical = sum(table.is_identical for table in reports)
        schemas = {name: table.schema_diff for name, table in tables.items() if table.schema_diff}
        lengths = [table.row_count_diff for table in reports if table.row_count_diff]
        rows = [counts for table in reports if (counts := table.rows)]
        uncompared = [table.row_count_diff for table in reports if table.rows is None]
        sized = [table for table in reports if table.bytes_difference is not None]
        peaks = {n: t.peak_rss_bytes for n, t in tables.items() if t.peak_rss_bytes is not None}
        return cls(
            left_table_bytes=sum(t.left_table_bytes or 0 for t in sized) if sized else None,
            right_table_bytes=sum(t.right_table_bytes or 0 for t in sized) if sized else None,
            table_count=len(tables),
            identical_table_count=identical,
            changed_table_count=len(tables) - identical - len(failed),
            failed_table_count=len(failed),
            failed_tables=failed,
            schema_changed_tables=[name for name, s in schemas.items() if not s.is_identical],
            left_row_count=sum(length.left_row_count for length in lengths),
            right_row_count=sum(length.right_row_count for length in lengths),
            rows_added=sum(counts.added for counts in rows),
            rows_changed=sum(counts.changed for counts in rows),
            rows_removed=sum(counts.removed for counts in rows),
            no_row_diff_table_count=len(uncompared),
            no_row_diff_left_row_count=sum(n.left_row_count for n in uncompared if n),
            columns_added=sum(len(s.columns_only_in_right) for s in schemas.values()),
            columns_changed=sum(len(s.dtype_changes) for s in schemas.values()),
            columns_removed=sum(len(s.columns_only_in_left) for s in schemas.values()),
            peak_rss_bytes=max(peaks.values(), default=None),
            peak_rss_table=max(peaks, key=peaks.__getitem__, default=None),
        )


class PudlDiffReport(ReportModel):
    """The comparison of two datasets, as saved in `pudl_diff_report.json`."""

    schema_version: str = SCHEMA_VERSION
    """The version of this format. A new minor version only adds fields."""
    pudl_diff_version: str
    """The version of the package that wrote the report. A development version names its commit."""
    created: str
    """When the report was written, in ISO 8601 and UTC."""
    run_id: str | None = None
    """Identifies the run that wrote the report. Null before version 1.3.0."""
    producer: Producer | None = None
    """`asset` if the Dagster asset wrote the report, else `other`. Null before version 1.3.0."""
    elapsed_seconds: float | None = None
    """The duration of the comparison."""
    left_dataset: DatasetInfo
    """The baseline, from which changes are measured."""
    right_dataset: DatasetInfo
    """The new data."""
    options: DiffOptions
    """The settings used."""
    tables_only_in_left: list[str] = []
    """Tables that the right side lacks: the dropped and the unbuilt."""
    tables_only_in_right: list[str] = []
    """New tables, which only the right side has under that name."""
    renamed_tables: list[TableRename] = []
    """Pairs from `tables_only_in_left` and `tables_only_in_right` that `tables` compares."""
    unmatched_row_counts: dict[str, int] = {}
    """The length of each dropped or new table whose footers could be read."""
    new_table_value_counts: dict[str, dict[str, int]] = {}
    """For each new table that was read, the values that are neither null nor NaN, by column."""
    new_table_year_counts: dict[str, int] = {}
    """For each new table with a time column, the calendar years from its first row to its last."""
    new_table_anomalies: dict[str, list[Anomaly]] = {}
    """The anomalies of the new tables that have any, each with its `message`."""
    unbuilt_tables: list[str] = []
    """Those of `tables_only_in_left` that count as not built: in a local PUDL build, or with
    `options.allow_missing_tables`."""
    unselected_table_count: int = 0
    """Tables of either side that the run's table selection excluded."""
    skipped_in_left: dict[str, str] = {}
    """Paths under the left root with Parquet data that no table includes, each with the reason."""
    skipped_in_right: dict[str, str] = {}
    """The same for the right root."""
    separate_datasets: list[str] = []
    """Subdirectories of either root that have a descriptor of their own, and were not compared."""
    expected_drops: dict[str, int] = {}
    """Dropped tables that a rule accepts, each with its index in `options.rules.expected`."""
    unused_rules: list[str] = []
    """Descriptions of the rules and column settings that matched nothing."""
    metadata_changes: list[MetadataChange] = []
    """The changed source DOIs, and the compared tables' changed value constraints and
    descriptions. Empty before version 1.4.0."""
    lineage: dict[str, list[str]] | None = None
    """The direct parents of each table of either side and of each of their ancestors, which need
    not be tables. Null if the run had no lineage."""
    history: HistorySummary | None = None
    """The state of the saved history. Null before version 1.3.0."""
    summary: PudlDiffSummary
    """Totals over `tables`."""
    tables: dict[str, TableDiffReport]
    """Each compared table, under its left-hand name, and each new table that is unreadable."""
    error: str | None = None
    """The error that failed the entire run, or null. A table's error is in its own report."""
    # Set by migration, and not serialized: what an earlier format does not record.
    has_manifest: bool = Field(True, exclude=True)
    has_uncounted_selection: bool = Field(False, exclude=True)
    ignores_descriptor_changes: bool = Field(False, exclude=True)
    predates_anomalies: bool = Field(False, exclude=True)

    @model_validator(mode="wrap")
    @classmethod
    def _migrate(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        return migrate_report(data, validate)

    @field_validator("schema_version")
    @classmethod
    def _validate_schema_version(cls, version: str) -> str:
        if version.split(".")[0] != (major := SCHEMA_VERSION.split(".")[0]):
            raise ValueError(
                f"format {version} needs another release of pudl_diff; this one reads {major}.x"
            )
        return version

    @model_validator(mode="after")
    def _validate_rule_indices(self) -> Self:
        rule_count = len(self.options.rules.expected)
        for match in self.get_rule_matches():
            if match.rule >= rule_count:
                raise ValueError(
                    f"rule index {match.rule} is out of range for options.rules.expected, "
                    f"whose length is {rule_count}"
                )
        return self

    @computed_field
    @property
    def success(self) -> bool:
        """True when neither the run nor any table failed, whatever was found."""
        return self.error is None and all(table.success for table in self.tables.values())

    @computed_field
    @property
    def is_identical(self) -> bool:
        """True when the run succeeded and each compared table is identical. One-sided tables
        play no part in it: see `verdict`."""
        return self.success and all(table.is_identical for table in self.tables.values())

    @computed_field
    @property
    def dropped_tables(self) -> list[str]:
        """Those of `tables_only_in_left` that aren't merely unbuilt."""
        return [name for name in self.tables_only_in_left if name not in self.unbuilt_tables]

    @computed_field
    @property
    def is_limited(self) -> bool:
        """True when a selection excluded tables, or a table was compared under `where` or
        `columns`, so the verdict covers only the rest. Version 1.2.0 has no count of excluded
        tables, so there any selection makes it true."""
        has_unselected_tables = self.unselected_table_count > 0 or self.has_uncounted_selection
        return has_unselected_tables or any(
            table.applied_where is not None or table.selected_columns is not None
            for table in self.tables.values()
        )

    @computed_field
    @property
    def verdict(self) -> Verdict:
        """`parity`: nothing differs. `parity_with_notes`: rules cover every difference, or
        tables are new or unbuilt, or paths were skipped, or a declared key or a unit changed,
        or a table with identical data has an anomaly. `fail`: something else differs or is
        unverified. `error`: the run or a table failed."""
        if not self.success:
            return "error"
        statuses = {table.status for table in self.tables.values()}
        stated_renames = {rename.left for rename in self.renamed_tables if not rename.is_inferred}
        unexpected_drops = {*self.dropped_tables} - {*self.expected_drops} - stated_renames
        if statuses & {"changed", "unverified"} or unexpected_drops:
            return "fail"
        has_unmatched_tables = self.tables_only_in_left or self.tables_only_in_right
        has_skipped_paths = self.skipped_in_left or self.skipped_in_right
        if "expected" in statuses or has_unmatched_tables or has_skipped_paths:
            return "parity_with_notes"
        return "parity_with_notes" if self.redefined_tables or self.list_anomalies() else "parity"

    @property
    def redefined_tables(self) -> list[str]:
        """The tables whose declared key or units changed, if that affects the verdict."""
        if self.ignores_descriptor_changes:
            return []
        return [name for name, table in self.tables.items() if table.has_changed_meaning]

    @property
    def exit_code(self) -> int:
        """The command's exit code, which follows `options.fail_on`."""
        if self.success and self.options.fail_on == "anomaly":
            return 0 if self.passes_anomaly_gate else 1
        return EXIT_CODES[self.verdict]

    @property
    def passes_anomaly_gate(self) -> bool:
        """Whether the run succeeded, every table was searched, and every anomaly is accepted."""
        return self.success and not (self.unsearched_tables or self.list_unaccepted_anomalies())

    @property
    def unsearched_tables(self) -> dict[str, str]:
        """The tables in which anomalies can't be ruled out, each with the reason."""
        reasons = {}
        if self.predates_anomalies:
            changed = (
                n for n, t in self.tables.items() if not t.is_identical or t.descriptor_changes
            )
            names = (*changed, *self.dropped_tables, *self.tables_only_in_right)
            reasons = dict.fromkeys(names, f"report format {self.schema_version} has no anomalies")
        for name, table in self.tables.items():
            if table.error:
                reasons[name] = "the comparison failed"
            elif table.status == "unverified" or table.is_condition_unmatched:
                reasons[name] = "the table is unverified"
            elif table.anomaly_error:
                reasons[name] = table.anomaly_error
        return reasons

    def replace_fail_on(self, fail_on: FailOn) -> Self:
        """Return a copy with another `options.fail_on`. An invalid one raises `SettingsError`."""
        options = DiffOptions.from_values(**dict(self.options) | {"fail_on": fail_on})
        return self.model_copy(update={"options": options})

    def list_unaccepted_anomalies(self) -> list[tuple[str, Anomaly]]:
        """Return those of `list_anomalies` that no rule accepts."""
        return [(name, a) for name, a in self.list_anomalies() if not a.is_accepted]

    def get_table_names(self, name: str) -> tuple[str, str]:
        """Return the left-hand and right-hand names of the compared or new table `name`."""
        return name, self.tables[name].right_table_name if name in self.tables else name

    def list_anomalies(self) -> list[tuple[str, Anomaly]]:
        """Return the anomalies of the compared and the new tables, each with its table's name."""
        by_table = {name: table.anomalies for name, table in self.tables.items()}
        pairs = (*by_table.items(), *self.new_table_anomalies.items())
        return [(name, anomaly) for name, anomalies in pairs for anomaly in anomalies]

    def get_rule_matches(self) -> list[RuleMatch]:
        """Every match of an `expected` rule, in tables, dropped tables and anomalies."""
        indices = [
            *self.expected_drops.values(),
            *(a.accepted_by for _, a in self.list_anomalies()),
        ]
        others = [RuleMatch(rule=index, count=1) for index in indices if index is not None]
        return [match for table in self.tables.values() for match in table.expected] + others
