"""The models of a table's profile, which is saved as JSON with the report."""

from typing import Literal

from pudl_diff.config.rules import ReportModel
from pudl_diff.dataset_report.anomalies import AnomalyEvidence
from pudl_diff.dataset_report.geometry import GeometryChange
from pudl_diff.dataset_report.mappings import InferredMapping
from pudl_diff.dataset_report.scope import ChangeScope
from pudl_diff.dataset_report.table import ColumnRename, RelativePath

type RowChange = Literal["added", "changed", "removed"]
type ValueKind = Literal["number", "time", "text", "other"]

# The sample file's columns. A prefix goes before each of a table's own column names.
CHANGE_COLUMN = "change"
UNEXPECTED_COLUMN = "unexpected"
LEFT_PREFIX = "left:"
RIGHT_PREFIX = "right:"
DIFFERS_PREFIX = "differs:"
SIDE_PREFIXES = {"left": LEFT_PREFIX, "right": RIGHT_PREFIX}
# The pairs file also has each row's index in its row file.
INDEX_COLUMNS = {"left": "left_index", "right": "right_index"}


class ValuePair(ReportModel):
    """A left value, a right value, and the number of such changes. Values are text or null."""

    left: str | None
    right: str | None
    count: int


class Example(ReportModel):
    """One changed cell."""

    key: list[str | None]
    left: str | None
    right: str | None


class Constant(ReportModel):
    """A number that explains most of a column's changes, and how many examined ones it matches."""

    value: float
    count: int
    precision: Literal["exact", "rounded", "approximate"] = "approximate"
    """`exact` allows only for floating-point error, and `rounded` also for the last decimal place
    of the values. `approximate` is within 1 part in 10,000, as in formats before 1.3.0."""


class MeasureTotal(ReportModel):
    """The sum or the mean of a measure's finite values on each side. Null if there is none."""

    statistic: Literal["total", "mean"]
    left: float | None
    right: float | None
    is_estimate: bool = False
    """Whether `left` is from a sample of row groups. `right` adds all differing rows to it."""
    has_non_finite: bool = False
    """Whether NaN or infinite values were excluded."""


class Coverage(ReportModel):
    """How many of the examined rows have a value in a new column, and in which periods."""

    value_count: int
    row_count: int
    is_sampled: bool = False
    periods: tuple[str, str] | None = None
    """The first and the last period that has a value."""


class ColumnProfile(ReportModel):
    """How one column differs among the rows that share a key."""

    name: str
    kind: ValueKind
    changed: int
    share: float
    """`changed` as a fraction of the rows whose key is on both sides."""
    to_null: int
    from_null: int
    alone: int
    """Rows in which no other column changed."""
    non_finite_count: int = 0
    """Rows in which a number changed to or from NaN or an infinity."""
    largest_difference: float | None = None
    """For numbers, the finite `right - left` farthest from zero. Exact, like all above."""
    all_pairs: list[ValuePair] | None = None
    """Every old-to-new pair with its exact count. Null if there are over 200 distinct pairs, or a
    value is nested or over 200 characters long, and before version 1.3.0."""
    examined: int
    """The number of changes that the fields below describe. If below `changed`, it is a seeded
    sample: the first `examined` rows of the sample file, or of the pairs file, that differ here."""
    pairs: list[ValuePair] = []
    """The most frequent pairs, and since version 1.4.0 the most frequent to and from null."""
    examples: list[Example] = []
    typical_difference: float | None = None
    """For numbers, the median of `|right - left|`."""
    typical_relative_change: float | None = None
    """For measures, the median of `|right - left| / |left|` where that is finite."""
    largest_change: Example | None = None
    """The cell that has `largest_difference`, among all rows."""
    mean_change_size: float = 1
    """The mean of `|right - left|` over the smaller magnitude, each at most 100. A change that has
    no such ratio counts as 1. Columns are ranked by this times `changed`."""
    factor: Constant | None = None
    offset: Constant | None = None
    shift_seconds: Constant | None = None
    geometry: GeometryChange | None = None
    """For WKB values, their types and how far they moved."""
    case_only: int = 0
    space_only: int = 0
    normalization_only: int = 0
    """Changes between strings with the same NFKC form, other than those of `space_only`."""

    @property
    def is_sampled(self) -> bool:
        """Whether the pairs, patterns and typical difference come from a sample."""
        return self.examined < self.changed


class ValueCount(ReportModel):
    """How often a value occurs among the removed rows and among the added."""

    value: str | None
    removed: int
    added: int


class ColumnContrast(ReportModel):
    """Without a key: how one column differs between the sampled removed and added rows."""

    name: str
    kind: ValueKind
    unmatched: int
    """Values on the smaller side that have no equal on the other. Zero if the column has the
    same values in all removed rows as in all added rows."""
    values: list[ValueCount] = []
    """The values whose counts differ most."""
    differing_value_count: int = 0
    """The distinct values whose counts differ. Zero before version 1.4.0."""
    removed_nulls: int
    added_nulls: int
    removed_median: float | None = None
    added_median: float | None = None


class ColumnSet(ReportModel):
    """Columns that changed together, and in how many rows exactly these did."""

    columns: list[str]
    rows: int
    inclusive_row_count: int | None = None
    """The rows in which all of these changed, whether or not other columns did."""


class Rename(ColumnRename):
    """A removed and an added column that contain mostly equal values, and were not compared."""

    is_inferred: bool = True
    agreement: float
    """The estimated fraction of values that they share, row for row."""


class Partition(ReportModel):
    """Differing rows with one value of the partition column. Changed rows count by the new."""

    value: str | None
    added: int = 0
    changed: int = 0
    removed: int = 0
    is_new: bool = False
    """True for a year later than any on the left."""
    left_row_count: int | None = None
    right_row_count: int | None = None
    totals: dict[str, MeasureTotal] = {}
    """By measure. This and the row counts are absent where they would need too large a read."""


class Minimap(ReportModel):
    """Differing rows by position, in equal bins from a table's first row to its last.

    Removed rows are binned by their position on the left, the others by that on the right.
    """

    added: list[int]
    changed: list[int]
    removed: list[int]
    columns: dict[str, list[int]]
    """Changed rows per bin, for each column that changed."""


class SuggestedKey(ReportModel):
    """Columns that have no null and no duplicate on either side, in the rows that were checked."""

    columns: list[str]
    is_verified_on_all_rows: bool
    """If false, only removed and added rows were checked."""
    row_count: int
    """The rows of both sides that were checked."""


class InferredPairs(ReportModel):
    """Removed and added rows that appear to be the same row. They still count as both.

    With a key, the rows of a pair differ only in key columns. Without one, in few columns.
    """

    pair_count: int
    sampled_row_count: int | None = None
    """If set, every figure here describes a sample of this many removed rows. Otherwise all rows
    were examined, and no pair was inferred for the other removed and added rows."""
    columns: list[ColumnProfile]
    """The columns that differ within pairs, most changed first. `share` is of `pair_count`."""
    suggested_key: SuggestedKey | None = None
    path: RelativePath | None = None
    """A Parquet file of all `pair_count` pairs. It has the `left:`, `right:` and `differs:` columns
    of the sample file, and each row's index in its row file as `left_index` and `right_index`."""


class TableProfile(ReportModel):
    """The details of a table's differences beyond the report's counts."""

    key: list[str]
    column_kinds: dict[str, ValueKind]
    """Every column of either side: the right's in order, then the removed ones."""
    columns: list[ColumnProfile] = []
    """The changed columns, the largest change first."""
    totals: dict[str, MeasureTotal] = {}
    """The changed measures over all compared rows, including the added and the removed."""
    new_columns: dict[str, Coverage] = {}
    together: list[ColumnSet] = []
    """The most frequent sets of changed columns."""
    together_is_sampled: bool = False
    contrasts: list[ColumnContrast] = []
    differing_columns: list[str] = []
    """Without a key: the columns whose values differ between all removed and all added rows."""
    other_columns_match: bool = False
    """Whether the removed and added rows are known to be equal without `differing_columns`."""
    inferred_pairs: InferredPairs | None = None
    mappings: list[InferredMapping] = []
    """Renumbered ids, recoded labels, shifted keys and swapped columns."""
    crosswalk_path: RelativePath | None = None
    """A Parquet file of the renumbered and recoded columns: `column`, `parent`, `left` and `right`
    as text, and `row_count`."""
    scope: ChangeScope = ChangeScope()
    """Empty before version 1.4.0."""
    renames: list[Rename] = []
    """Only in formats before 1.3.0, which added `renamed_columns` to the schema diff."""
    anomalies: list[AnomalyEvidence] = []
    """The evidence for the first of the table's `anomalies`, in order. Others have a `message`."""
    anomaly_notes: list[str] = []
    """A sentence for each search for anomalies that did not apply."""
    partition_by: str | None = None
    partition_is_year: bool = False
    partitions: list[Partition] = []
    other_partitions: Partition | None = None
    """The totals of the partitions past the limit on their number."""
    minimap: Minimap | None = None
    removed_keys: list[list[str | None]] = []
    """The keys of a few removed rows."""
    sample_path: RelativePath | None = None
    """A Parquet file of differing rows in seeded random order, so that any head of one kind of
    change is a uniform sample. Its columns are `change`, `unexpected` (no rule covers the row),
    `left:<name>` and `right:<name>` for every column, and `differs:<name>` for changed ones."""
    sampled: dict[RowChange, int] = {}
    """How many of the file's first rows of each kind are a uniform sample. Later ones
    show a rarely changed column or an unexpected change."""
    left_runs: list[tuple[RowChange, int]] = []
    """The kinds of the left row file's rows, run-length encoded. Changed rows are in the same
    order in both row files."""
    right_runs: list[tuple[RowChange, int]] = []
