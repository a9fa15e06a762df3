"""A comparison's use of history: load it when planning, and extend it when assembling."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pudl_diff.dataset_report.dataset import DatasetInfo, PudlDiffReport
from pudl_diff.dataset_report.history import HistorySummary
from pudl_diff.datasets.dataset import Dataset
from pudl_diff.datasets.root import Root
from pudl_diff.insights.history.classification import classify_change
from pudl_diff.insights.history.entries import (
    RELEASE_PREFIX_PATTERN,
    SHARED_ID_SEPARATOR,
    build_entry,
    build_record,
    has_pudl_tag,
    identify_build,
    identify_build_by_files,
    is_consecutive,
    is_series_comparison,
)
from pudl_diff.insights.history.file import (
    HistoryParser,
    iter_archived_series,
    read_current_series,
    serialize_history,
    store_history,
)
from pudl_diff.insights.history.loading import HistoryLoader, get_build_root
from pudl_diff.insights.history.patterns import read_patterns
from pudl_diff.insights.history.series import BuildEntry, BuildIdentity, History, merge_entries
from pudl_diff.report_directory.history_archive import ARCHIVE_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import redact_text
from pudl_diff.report_directory.writer import ReportDirectory

type Series = Sequence[BuildEntry]


@dataclass(frozen=True)
class ComparisonSubject:
    """The two sides of a comparison, as far as they identify a series."""

    builds: tuple[BuildIdentity, BuildIdentity]
    table_names: frozenset[str]
    is_pudl: bool
    """Whether a side is known to be a PUDL build."""

    def select_entries(
        self, sources: Sequence[Series], stored: Sequence[Series], *, is_output_source: bool
    ) -> list[BuildEntry]:
        """Return the entries of the series that the comparison continues.

        Args:
            sources: The series that the caller named, or that are beside the baseline.
            stored: The series in the output directory, which any comparison may have left there.
            is_output_source: Whether the caller named the output directory as a source.
        """
        selected = [series for series in stored if self._has_side(series)]
        if is_output_source and not selected:
            selected = [series for series in stored if self._is_compatible(series)]
        selected += [s for s in sources if self._has_side(s) or self._is_compatible(s)]
        # Merging keeps only nightlies, which must not displace another dataset's own series.
        own = [s for s in selected if not s[-1].build.is_nightly]
        if not self.is_pudl and any(map(self._has_side, own)):
            selected = own
        return [entry for series in selected for entry in series]

    def _has_side(self, series: Series) -> bool:
        """Return whether `series` has an entry for a side, or for a build with its constant id."""
        if not series:
            return False
        if series[-1].build.is_nightly and self.is_pudl:
            return True
        ids = {build.id for build in self.builds} - {None}
        keys = {build.key for build in self.builds}
        if any(entry.build.key in keys or entry.build.id in ids for entry in series):
            # Unrelated datasets may have the same descriptor id.
            return not self.table_names.isdisjoint(series[-1].tables)
        shared_ids = {key.rpartition(SHARED_ID_SEPARATOR)[0] for key in keys} - {""}
        shared_id = series[-1].build.key.rpartition(SHARED_ID_SEPARATOR)[0]
        return shared_id in shared_ids and self._is_compatible(series)

    def _is_compatible(self, series: Series) -> bool:
        if not series:
            return False
        latest = series[-1]
        shared_count = len(self.table_names.intersection(latest.tables))
        if latest.build.is_nightly:
            return self.is_pudl or shared_count > 0
        return not self.is_pudl and 2 * shared_count > len(latest.tables)


@dataclass(frozen=True)
class HistoryPolicy:
    """What a caller knows of a comparison, beyond the two descriptors."""

    adds_entry: bool = True
    """If false, the comparison uses the history and never enters it."""
    nightly_tag: str | None = None
    """The `GIT_TAG` of the right side, if that is a nightly build."""


DEFAULT_POLICY = HistoryPolicy()


@dataclass(frozen=True)
class InheritedHistory:
    """The history that a comparison starts from, and the identities of its two sides."""

    history: History
    build: BuildIdentity
    predecessor: BuildIdentity
    policy: HistoryPolicy
    is_stored: bool
    """Whether the output directory had history before this run."""

    def save(self, directory: ReportDirectory) -> None:
        """Restore the file that clearing `directory` archived, in case the run does not finish."""
        if self.is_stored and self.history.entries:
            store_history(directory, self.history.entries)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the entries in the file's format, which is over ten times smaller."""
        content = serialize_history(self.history.entries)
        return vars(self) | {"history": (content, self.history.warnings)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        content, warnings = state["history"]
        history = History(tuple(HistoryParser().parse_file(content)), warnings)
        vars(self).update(state, history=history)


def inherit_history(
    left: Dataset,
    right: Dataset,
    output: Root,
    history_roots: Sequence[Root] = (),
    policy: HistoryPolicy = DEFAULT_POLICY,
    *,
    is_local_build: bool = False,
) -> InheritedHistory:
    """Merge the history of the two datasets in `output`, in `history_roots` and beside `left`.

    Call it before `output` is cleared. An unreadable history file is a warning.

    Raises:
        DatasetError: `output` can't be listed.
    """
    subject = ComparisonSubject(
        _identify_sides(left, right, History(), policy),
        frozenset({*left.tables, *right.tables}),
        is_pudl=bool(policy.nightly_tag) or has_pudl_tag(left.info) or has_pudl_tag(right.info),
    )
    current, read_warning = read_current_series(output)
    archived = [entries for _, entries in iter_archived_series(output)]

    def select_entries(series: dict[str, list[BuildEntry]]) -> list[BuildEntry]:
        return subject.select_entries(
            [entries for url, entries in series.items() if url != output.url],
            [series.get(output.url, current), *archived],
            is_output_source=any(directory.url == output.url for directory in loader.directories),
        )

    loader = HistoryLoader()
    for root in history_roots:
        loader.add_path(root)
    if not left.is_single_file:
        loader.add_published_reports(left.root)
    history = loader.get_history(select_entries)
    public_root, prefix = get_build_root(left.root).split()
    if RELEASE_PREFIX_PATTERN.fullmatch(prefix):
        loader.add_published_reports(public_root / "nightly")
    elif prefix == "nightly" and (history.warnings or not _has_build(history, left.info)):
        loader.add_published_reports(public_root / "stable")
    history = loader.get_history(select_entries)

    predecessor, build = _identify_sides(left, right, history, policy)
    warnings = [*history.warnings, *filter(None, [read_warning])]
    # One entry is only the report that is being replaced, which needs no warning.
    if len(current) > 1 and current[-1].build.key not in {e.build.key for e in history.entries}:
        warnings.append(
            f"The output directory's history of {len(current):,} builds was not continued, "
            f"because it matches neither dataset. It was moved to {ARCHIVE_DIRECTORY}/."
        )
    selected_keys = {entry.build.key for entry in select_entries(loader.series)}
    warnings += [
        f"The history in {root} was not used, because it matches neither dataset."
        for root in history_roots
        if root.url != output.url and (entries := loader.series.get(root.url))
        if entries[-1].build.key not in selected_keys
    ]
    if prefix == "nightly" and not _has_build(history, left.info):
        if history.entries:
            warnings.append(
                f"The history has no entry for the baseline, {predecessor.public_label}. "
                f"The last entry is {history.entries[-1].build.public_label}."
            )
        elif predecessor.is_nightly or policy.nightly_tag:
            warnings.append(f"No history was found for the baseline, {predecessor.public_label}.")
    recorded_roots = {str(side.root): side.info.root for side in (left, right)}
    return InheritedHistory(
        History(history.entries, tuple(redact_text(text, recorded_roots) for text in warnings)),
        build,
        predecessor,
        HistoryPolicy(adds_entry=False) if is_local_build else policy,
        is_stored=bool(current or archived or output.url in loader.series),
    )


def record_history(
    report: PudlDiffReport, inherited: InheritedHistory, directory: ReportDirectory
) -> PudlDiffReport:
    """Write the history file, and return `report` with its changed tables classified.

    Raises:
        PudlDiffError: `directory` can't be written.
    """
    entries = inherited.history.entries
    entry_label = None
    patterns = read_patterns(SavedReport(report, directory.root))
    is_nightly_job = inherited.policy.nightly_tag is not None
    if inherited.policy.adds_entry and is_series_comparison(report, is_nightly_job=is_nightly_job):
        entry = build_entry(report, inherited.build, inherited.predecessor, patterns)
        if is_consecutive(entry, entries):
            entry = entry.redact_labels() if directory.producer == "asset" else entry
            entries = merge_entries([*entries, entry])
            entry_label = entry.build.label if any(e is entry for e in entries) else None
    store_history(directory, entries)

    earlier = History(tuple(_select_earlier_entries(inherited.history.entries, inherited.build)))
    tables = dict(report.tables)
    for name, table in report.tables.items():
        if table.success and (record := build_record(table)).status == "changed":
            table_history = classify_change(earlier, name, record._replace(patterns=patterns[name]))
            tables[name] = table.model_copy(update={"history": table_history})
    summary = HistorySummary(
        build_count=len(entries), entry_label=entry_label, warnings=list(inherited.history.warnings)
    )
    return report.model_copy(update={"tables": tables, "history": summary})


def _identify_sides(
    left: Dataset, right: Dataset, history: History, policy: HistoryPolicy
) -> tuple[BuildIdentity, BuildIdentity]:
    """Return the identities of `left` and `right`. An id that both have identifies neither."""
    sides = (left, right)
    has_tag = policy.nightly_tag or any(has_pudl_tag(side.info) for side in sides)
    left_sizes, right_sizes = ({n: t.size_bytes for n, t in s.tables.items()} for s in sides)
    is_copy = left.info.created and (left.info.created, left_sizes) == (
        right.info.created,
        right_sizes,
    )
    if left.info.id and left.info.id == right.info.id and not (has_tag or is_copy):
        return (
            identify_build_by_files(left.info, _compute_fingerprint(left)),
            identify_build_by_files(right.info, _compute_fingerprint(right)),
        )
    return _identify_dataset(left, history), _identify_dataset(right, history, policy.nightly_tag)


def _identify_dataset(
    dataset: Dataset, history: History, nightly_tag: str | None = None
) -> BuildIdentity:
    """Prefer the identity under which `history` has the build, whose descriptor may lack tags."""
    if not nightly_tag and dataset.info.id:
        for entry in history.entries:
            if entry.build.id == dataset.info.id:
                return entry.build
    return identify_build(dataset.info, _compute_fingerprint(dataset), nightly_tag)


def _compute_fingerprint(dataset: Dataset) -> str:
    files = sorted(
        (name, file.size, str(file.version))
        for name, table in dataset.tables.items()
        for file in table.files
    )
    return repr(files)


def _has_build(history: History, dataset: DatasetInfo) -> bool:
    build = identify_build(dataset)
    return any(
        entry.build.key == build.key or (build.id and entry.build.id == build.id)
        for entry in history.entries
    )


def _select_earlier_entries(
    entries: Iterable[BuildEntry], build: BuildIdentity
) -> Iterable[BuildEntry]:
    """Exclude `build` and its successors, so that a rerun is classified as the first run was."""
    for entry in entries:
        if entry.build.key == build.key or (
            build.is_nightly and entry.build.is_nightly and entry.build.key > build.key
        ):
            return
        yield entry
