"""The part of the JSON report that describes one table."""

from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field, computed_field

from pudl_diff.config.rules import ChangeKind, ColumnTolerance, ReportModel
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.history import TableHistory
from pudl_diff.utilities.formatting import format_bytes

type Verdict = Literal["parity", "parity_with_notes", "fail", "error"]
type TableStatus = Literal["identical", "expected", "changed", "unverified", "error"]
type KeySource = Literal["user", "right_descriptor", "left_descriptor", "default"]
type DescriptorAspect = Literal["key", "required", "allowed_values", "unit", "foreign_keys"]
type WarningKind = Literal[
    "no_descriptor",
    "unusable_key",
    "reduced_key",
    "unused_setting",
    "unreadable_column",
    "unnamed_index",
    "missing_column",
    "where_not_applied",
    "other",
]
type SkipReason = Literal[
    "too_many_rows",
    "incompatible_dtypes",
    "mismatched_columns",
    "primary_key_available",
    "no_primary_key",
]


def _validate_relative_path(path: str) -> str:
    if not path or PureWindowsPath(path).anchor or ".." in PurePosixPath(path).parts:
        raise ValueError(f"path {path!r} is outside the report directory")
    return path


RelativePath = Annotated[str, AfterValidator(_validate_relative_path)]


def format_optional_bytes(count: int | None, *, signed: bool = False) -> str | None:
    """`format_bytes`, for a size that may be unknown."""
    return None if count is None else format_bytes(count, signed=signed)


class RowChanges(NamedTuple):
    """Row counts in the same terms for tables with a key and without."""

    added: int
    changed: int
    removed: int
    unchanged: int


class SizeComparison(ReportModel):
    """File sizes on both sides."""

    left_table_bytes: int | None = None
    """Bytes of Parquet on the left, or null if unknown."""
    right_table_bytes: int | None = None
    """Bytes of Parquet on the right, or null if unknown."""

    @computed_field
    @property
    def left_table_size(self) -> str | None:
        """The left size as text, such as `12.3 MB`."""
        return format_optional_bytes(self.left_table_bytes)

    @computed_field
    @property
    def right_table_size(self) -> str | None:
        """The right size as text."""
        return format_optional_bytes(self.right_table_bytes)

    @computed_field
    @property
    def bytes_difference(self) -> int | None:
        """Right bytes less left bytes. Compression alone can move it."""
        if self.left_table_bytes is None or self.right_table_bytes is None:
            return None
        return self.right_table_bytes - self.left_table_bytes

    @computed_field
    @property
    def bytes_difference_size(self) -> str | None:
        """That difference as signed text, such as `-1.2 MB`."""
        return format_optional_bytes(self.bytes_difference, signed=True)

    @computed_field
    @property
    def bytes_difference_percent(self) -> float | None:
        """That difference as a percentage of the left size; null if that is zero or unknown."""
        if self.bytes_difference is None or not self.left_table_bytes:
            return None
        return round(100 * self.bytes_difference / self.left_table_bytes, 4)


class ColumnRename(ReportModel):
    """A removed and an added column that were compared with each other, under the right name."""

    left: str
    """The name on the left."""
    right: str
    """The name on the right."""
    is_inferred: bool
    """False if the options or the rules state the rename."""
    factor: float | None = None
    """The ratio of the right values to the left ones, if the rename was inferred from it."""


class SchemaDiffSummary(ReportModel):
    """How two tables' columns differ. Ignored columns are in none of the lists."""

    columns_only_in_left: list[str]
    """Removed columns."""
    columns_only_in_right: list[str]
    """Added columns."""
    dtype_changes: dict[str, tuple[str, str]]
    """The left and right type of each retyped column, such as `["Int32", "Int64"]`."""
    left_column_count: int
    """How many columns the left table has."""
    right_column_count: int
    """How many columns the right table has."""
    renamed_columns: list[ColumnRename] = []
    """Pairs from `columns_only_in_left` and `columns_only_in_right` whose values were compared."""
    nullability_changes: dict[str, tuple[bool, bool]] = {}
    """Whether the left and right files allow nulls, where they disagree. For information."""

    @computed_field
    @property
    def is_identical(self) -> bool:
        """True when no column was added, removed or retyped."""
        return not (self.columns_only_in_left or self.columns_only_in_right or self.dtype_changes)


class RowCountDiffSummary(ReportModel):
    """The lengths of two tables."""

    left_row_count: int
    """Rows in the left table."""
    right_row_count: int
    """Rows in the right table."""

    @computed_field
    @property
    def row_count_difference(self) -> int:
        """Right rows less left rows."""
        return self.right_row_count - self.left_row_count

    @computed_field
    @property
    def is_identical(self) -> bool:
        """True when the lengths agree."""
        return self.row_count_difference == 0


class _ComparedRows(ReportModel):
    status: Literal["compared"] = "compared"
    """Marks a section that contains results."""
    only_in_left_count: int
    """Removed rows: those with no counterpart on the right. Surplus copies count."""
    only_in_right_count: int
    """Added rows: those with no counterpart on the left. Surplus copies count."""
    is_upper_bound: bool = False
    """True when too many rows were within tolerance to match in full, so fewer may differ."""


class PkRowDiffSummary(_ComparedRows):
    """Row results for a table with a key."""

    primary_key_columns: list[str]
    """The columns of the key used."""
    changed_row_count: int
    """Pairs of rows with the same key and a different value in some other column."""
    column_changes: dict[str, int]
    """For each column that changed, in how many of those pairs it did."""

    @computed_field
    @property
    def primary_keys_identical(self) -> bool:
        """True when no row was added or removed."""
        return not (self.only_in_left_count or self.only_in_right_count)

    @computed_field
    @property
    def is_identical(self) -> bool:
        """True when no row was added, removed or changed."""
        return self.primary_keys_identical and not self.changed_row_count


class NonPkRowDiffSummary(_ComparedRows):
    """Row results for a table without a key, whose rows are a multiset."""

    multiplicity_changed_row_count: int
    """Distinct rows that both tables contain, but not equally often."""

    @computed_field
    @property
    def symmetric_difference_count(self) -> int:
        """Removed and added rows together."""
        return self.only_in_left_count + self.only_in_right_count

    @computed_field
    @property
    def is_identical(self) -> bool:
        """True when every row has a counterpart."""
        return self.symmetric_difference_count == 0


class RowDiffSectionSkipped(ReportModel):
    """A section of the row results that has none, with the reason."""

    status: Literal["skipped"] = "skipped"
    """Marks a section without results."""
    skipped_reason: SkipReason
    """`primary_key_available` or `no_primary_key`: the other section applies to this table.
    `too_many_rows`: a side is longer than `max_compare_rows`. `incompatible_dtypes` and
    `mismatched_columns` occur only in version 1.1.0, whose writer gave up on such tables."""


class ParquetOutputSummary(ReportModel):
    """A file of differing rows."""

    path: RelativePath
    """Its path relative to the report directory, with `/` between directories."""
    bytes: int
    """Its length in bytes."""
    hash: str
    """The digest of its contents, as `sha256:<hex>`."""

    @computed_field
    @property
    def size(self) -> str:
        """Its length as text."""
        return format_bytes(self.bytes)


class RowDiffSummary(ReportModel):
    """Row results. At most one of the two sections contains any."""

    pk_diff: Annotated[PkRowDiffSummary | RowDiffSectionSkipped, Field(discriminator="status")]
    """Results by key, or why there are none."""
    non_pk_diff: Annotated[
        NonPkRowDiffSummary | RowDiffSectionSkipped, Field(discriminator="status")
    ]
    """Results without a key, or why there are none."""
    left_only_parquet: ParquetOutputSummary | None = None
    """Removed rows and the old side of changed rows, or null if no file was written."""
    right_only_parquet: ParquetOutputSummary | None = None
    """Added rows and the new side of changed rows, or null if no file was written."""

    @property
    def compared(self) -> PkRowDiffSummary | NonPkRowDiffSummary | None:
        """The section that contains results."""
        sections = (self.pk_diff, self.non_pk_diff)
        return next((s for s in sections if not isinstance(s, RowDiffSectionSkipped)), None)


class KeyCheck(ReportModel):
    """How well the key identifies the rows of an entire table."""

    duplicate_rows: int
    """Rows beyond the first of each key."""
    null_rows: int
    """Rows with a null in some key column."""


class KeyInfo(ReportModel):
    """The key that paired a table's rows."""

    columns: list[str]
    """Its columns. Empty when the table was compared without a key."""
    source: KeySource | None
    """Who named it, or null without a key."""
    unpaired_columns: list[str] = []
    """Columns of a declared key that only one side has, when that leaves no usable key. Rows
    that agree on the other columns then prove nothing, so rules cannot make the table pass."""
    left_check: KeyCheck | None = None
    """Duplicate and null keys on the left, if `check_keys` was set."""
    right_check: KeyCheck | None = None
    """Duplicate and null keys on the right, if `check_keys` was set."""


class DescriptorChange(ReportModel):
    """One difference between the two descriptors' entries for a table."""

    aspect: DescriptorAspect
    """What changed: the declared key, the required columns, the foreign keys, or a column's
    allowed values or unit."""
    column: str | None = None
    """For allowed values and units, the column."""
    only_in_left: list[str]
    """Column names, foreign keys, allowed values or the unit that only the left side lists."""
    only_in_right: list[str]
    """Those that only the right descriptor lists."""


class RuleMatch(ReportModel):
    """What one `expected` rule matched."""

    rule: Annotated[int, Field(ge=0)]
    """The rule's index in `options.rules.expected`, from 0."""
    count: int
    """How many rows, columns or tables it matched."""
    over_limit: bool = False
    """True when `max_rows`, `max_percent` or `min_table_rows` is violated: it then covers none."""


class TableWarning(ReportModel):
    """Something that a reader should know before trusting a table's result."""

    kind: WarningKind
    """What it is about."""
    message: str
    """The warning as a sentence."""


class TableDiffReport(SizeComparison):
    """The comparison of one table: counts and provenance, never cell values."""

    left_table_name: str
    """The table's name on the left."""
    left_table_path: str
    """Its absolute path or URL on the left."""
    right_table_name: str
    """The table's name on the right: the same, unless `right_table` was set."""
    right_table_path: str
    """Its absolute path or URL on the right."""
    elapsed_seconds: float | None = None
    """How long the comparison took, or null if it failed."""
    peak_rss_bytes: int | None = None
    """The peak growth of the process's resident memory, by sampling. Tables compared
    at the same time in one process count toward each other's figure. Null on failure."""
    peak_cpu_percent: float | None = None
    """The process's highest sampled CPU use meanwhile; 100 is one core. Null on failure."""
    schema_diff: SchemaDiffSummary | None = None
    """How the columns differ, or null on failure."""
    row_count_diff: RowCountDiffSummary | None = None
    """The two lengths, or null on failure."""
    row_diff: RowDiffSummary | None = None
    """How the rows differ, or null on failure."""
    error: str | None = None
    """The cause of the failure in a line or two, or null. The traceback goes to the log."""
    key: KeyInfo | None = None
    """The key used and its origin. Null on failure and in version 1.1.0."""
    ignored_columns: list[str] = []
    """Columns of either side that the options left out."""
    selected_columns: list[str] | None = None
    """Those of the options' `columns` that either side has, or null if none were named."""
    applied_where: str | None = None
    """The condition that selected the rows of both sides. All row counts are of those rows."""
    is_condition_unmatched: bool = False
    """True when `applied_where` selected no row in any table, which leaves this one unverified."""
    column_tolerances: dict[str, ColumnTolerance] = {}
    """The float columns whose tolerance was not the comparison's. An identifier's is zero."""
    tolerated_columns: list[str] = []
    """The columns in which some paired values are unequal, but within tolerance."""
    descriptor_changes: list[DescriptorChange] = []
    """How the descriptors' entries differ. A changed key or unit rules out plain `parity`."""
    anomalies: list[Anomaly] = []
    """The differences that look like defects. They are inferred. Empty before version 1.4.0."""
    anomaly_error: str | None = None
    """Why the search for anomalies failed, or null. The comparison itself is unaffected."""
    expected: list[RuleMatch] = []
    """The `expected` entries that matched a difference here."""
    expected_by_default: dict[ChangeKind, int] = {}
    """Rows or columns in which PUDL's own version changed, which needs no rule, by kind."""
    unexpected: dict[ChangeKind, int] = {}
    """Rows or columns that no rule covers, by kind of change."""
    warning_details: list[TableWarning] = []
    """What a reader should know before trusting the result."""
    history: TableHistory | None = None
    """How the change compares with earlier builds. Null unless the table is known to differ."""
    profile_path: RelativePath | None = None
    """The table's profile, relative to the report directory, or null if it has none."""
    # Set by migration, and not serialized: the rules' tolerances, if `column_tolerances` has none.
    unrecorded_tolerances: dict[str, ColumnTolerance] = Field({}, exclude=True)

    @computed_field
    @property
    def warnings(self) -> list[str]:
        """The messages of `warning_details`."""
        return [warning.message for warning in self.warning_details]

    @computed_field
    @property
    def success(self) -> bool:
        """True when the comparison ran to its end, whatever it found."""
        return self.error is None

    @computed_field
    @property
    def is_identical(self) -> bool:
        """True only when columns and rows were both compared and nothing differs."""
        rows = self.row_diff.compared if self.row_diff else None
        parts = (self.schema_diff, self.row_count_diff, rows)
        is_verified = self.success and not self.is_condition_unmatched
        return is_verified and all(part is not None and part.is_identical for part in parts)

    @computed_field
    @property
    def status(self) -> TableStatus:
        """The outcome. `expected`: rules cover every difference and anomaly. `unverified`: the
        rows weren't compared, their key is unusable, or the condition selected none anywhere."""
        if not self.success:
            return "error"
        if self.rows is None:
            return "unverified"
        if self.is_identical:
            return "identical"
        if self.is_condition_unmatched and not self.unexpected:
            return "unverified"
        if self.unexpected or not (self.expected or self.expected_by_default):
            return "changed"
        if not all(anomaly.is_accepted for anomaly in self.anomalies):
            return "changed"
        return "unverified" if self.key and self.key.unpaired_columns else "expected"

    @computed_field
    @property
    def peak_rss(self) -> str | None:
        """`peak_rss_bytes` as text."""
        return format_optional_bytes(self.peak_rss_bytes)

    @property
    def has_changed_meaning(self) -> bool:
        """Whether a declared key or unit changed, which changes what equal values mean."""
        aspects = "key", "foreign_keys", "unit"
        return any(change.aspect in aspects for change in self.descriptor_changes)

    @property
    def rows(self) -> RowChanges | None:
        """Rows added, changed, removed and unchanged, or None if rows weren't compared."""
        section = self.row_diff.compared if self.row_diff else None
        if section is None or self.row_count_diff is None:
            return None
        changed = section.changed_row_count if isinstance(section, PkRowDiffSummary) else 0
        removed = section.only_in_left_count
        unchanged = self.row_count_diff.left_row_count - changed - removed
        return RowChanges(section.only_in_right_count, changed, removed, unchanged)

    @property
    def row_files(self) -> list[ParquetOutputSummary]:
        """The files of differing rows that were written."""
        diff = self.row_diff
        return [f for f in (diff.left_only_parquet, diff.right_only_parquet) if f] if diff else []

    @property
    def key_columns(self) -> list[str]:
        """The key by which rows were paired; empty without one."""
        section = self.row_diff.compared if self.row_diff else None
        if isinstance(section, PkRowDiffSummary):
            return section.primary_key_columns
        return self.key.columns if self.key else []

    @property
    def column_changes(self) -> dict[str, int]:
        """Changed rows by column, the largest change first."""
        section = self.row_diff.compared if self.row_diff else None
        counts = section.column_changes if isinstance(section, PkRowDiffSummary) else {}
        return dict(counts)
