"""Run the engine on two tables whose bytes differ, and save what it finds."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pudl_diff.analysis.anomalies.declarations import DeclarationChecker
from pudl_diff.analysis.anomalies.detection import find_anomalies
from pudl_diff.analysis.anomalies.update import TableUpdate
from pudl_diff.analysis.mappings.search import find_mappings, revise_anomalies
from pudl_diff.analysis.profile import Profiler
from pudl_diff.analysis.roles import infer_roles
from pudl_diff.analysis.rule_evaluation import RuleEvaluator
from pudl_diff.analysis.scope import find_change_scope
from pudl_diff.comparison.plan import TableTask
from pudl_diff.comparison.table_pair import TablePair
from pudl_diff.comparison.unmatched_tables import open_source
from pudl_diff.dataset_report.anomalies import Anomaly
from pudl_diff.dataset_report.table import ParquetOutputSummary, TableWarning
from pudl_diff.datasets.download import require_local_files_unchanged
from pudl_diff.engine import SIDES, RowCounts, Side, TableComparison
from pudl_diff.parquet.rows import RowBatch
from pudl_diff.parquet.table import Table
from pudl_diff.report_directory.layout import (
    get_crosswalk_path,
    get_pairs_path,
    get_profile_path,
    get_row_file_path,
    get_sample_path,
)
from pudl_diff.report_directory.row_files import RowFileSink
from pudl_diff.utilities.arrays import Mask
from pudl_diff.utilities.concurrency import Commit, combine_commits


@dataclass
class RowDiffResult:
    """A table's row counts, and the files that were written for it."""

    counts: RowCounts
    row_files: dict[Side, ParquetOutputSummary] = field(default_factory=dict)
    profile_path: str | None = None
    warnings: list[TableWarning] = field(default_factory=list)
    anomalies: list[Anomaly] = field(default_factory=list)
    anomaly_error: str | None = None


class _ReportSink(RowFileSink):
    """Passes differing rows to the two row files, the profiler and the declaration checker."""

    def __init__(
        self,
        comparison: TableComparison,
        profiler: Profiler,
        checker: DeclarationChecker,
        max_rows: int | None,
    ) -> None:
        super().__init__(comparison, max_rows)
        self.profiler = profiler
        self.checker = checker

    def prepare_changed_rows(
        self, left: RowBatch, right: RowBatch, difference_masks: Mapping[str, Mask]
    ) -> Commit:
        return combine_commits(
            super().prepare_changed_rows(left, right, difference_masks),
            self.profiler.prepare_changed_rows(left, right, difference_masks),
            self.checker.prepare_rows(right, difference_masks),
        )

    def prepare_unmatched_rows(self, side: Side, rows: RowBatch) -> Commit:
        return combine_commits(
            super().prepare_unmatched_rows(side, rows),
            self.profiler.prepare_unmatched_rows(side, rows),
            *([self.checker.prepare_rows(rows)] if side == "right" else []),
        )

    def mark_one_sided(self) -> None:
        self.profiler.mark_one_sided()


@contextmanager
def _open_parent(task: TableTask, pair: TablePair, side: Side, name: str) -> Iterator[Table | None]:
    """Provide the table that a foreign key refers to, or None if `side` has no such table.

    A table of the baseline that would have to be downloaded is None too.
    """
    name = name or task.right.name
    source = task.parents.get(side, {}).get(name)
    if name == task.right.name and not pair.applied_where:
        yield pair.left if side == "left" else pair.right
    elif source is None or (side == "left" and not source.find_local_paths()):
        yield None
    else:
        with open_source(source, task.memory_limit, use_cache=task.use_cache) as table:
            yield table
        require_local_files_unchanged(source)


def find_differences(
    task: TableTask,
    comparison: TableComparison,
    pair: TablePair,
    rule_evaluator: RuleEvaluator,
) -> RowDiffResult:
    """Compare the rows, count them in `rule_evaluator`, and write the table's report files."""
    schema_diff = pair.schema_diff
    partition_by = pair.rule.partition_by if pair.rule.partition_by in pair.shared_columns else None

    def create_sink() -> _ReportSink:
        profiler = Profiler(comparison, rule_evaluator, partition_by)
        checker = DeclarationChecker(
            comparison, pair.declared, schema_diff, partial(_open_parent, task, pair)
        )
        return _ReportSink(comparison, profiler, checker, task.options.max_output_rows)

    rule_evaluator.row_counts = (
        comparison.tables["left"].row_count,
        comparison.tables["right"].row_count,
    )
    diff = comparison.diff(create_sink)
    result, rows_differ = RowDiffResult(diff.counts), diff.counts.has_differences
    files: dict[str, bytes | Path] = {}
    with closing(diff.sink) as sink:
        if not rows_differ and schema_diff.is_identical:
            return result
        digests = {side: sink.writers[side].finish_with_digest() for side in SIDES if rows_differ}
        profile, sample = sink.profiler.build_profile(
            diff.counts,
            sample_path=get_sample_path(task.name) if rows_differ else None,
            left_runs=sink.writers["left"].change_run_lengths,
            right_runs=sink.writers["right"].change_run_lengths,
        )
        if sample is not None and profile.sample_path:
            files[profile.sample_path] = path = comparison.scratch_directory / "sample.parquet"
            sample.write_parquet(path, statistics=False, compression_level=1)
        pair_rows = None
        if inferred := sink.profiler.infer_pairs(profile, diff.counts, sink.get_file_indices):
            pairs, pair_rows = inferred
            name = get_pairs_path(task.name)
            files[name] = path = comparison.scratch_directory / "pairs.parquet"
            pair_rows.write_parquet(path, statistics=False, compression_level=1)
            pairs = pairs.model_copy(update={"path": name})
            profile = profile.model_copy(update={"inferred_pairs": pairs})
        for side, digest in digests.items():
            name = get_row_file_path(task.name, side)
            files[name] = path = sink.writers[side].path
            result.row_files[side] = ParquetOutputSummary(
                path=name, hash=f"sha256:{digest.result()}", bytes=path.stat().st_size
            )
    roles = infer_roles(
        (pair.left, pair.right), pair.spec.columns, pair.spec.key, pair.declared[1], pair.rule.roles
    )
    update = TableUpdate(
        comparison,
        roles,
        pair.declared,
        schema_diff,
        diff.counts,
        profile,
        sample,
        pair_rows,
        task.right_created,
    )
    evidence, result.anomaly_error = find_anomalies(update, sink.checker.detect_violations)
    mappings, crosswalk = find_mappings(update)
    evidence = revise_anomalies(evidence, mappings)
    scope = find_change_scope(
        update, task.right.name, partial(_open_parent, task, pair), bool(pair.applied_where)
    )
    profile = profile.model_copy(update={"mappings": mappings, "scope": scope})
    if crosswalk is not None:
        name = get_crosswalk_path(task.name)
        files[name] = path = comparison.scratch_directory / "crosswalk.parquet"
        crosswalk.write_parquet(path)
        profile = profile.model_copy(update={"crosswalk_path": name})
    result.anomalies = [anomaly.to_anomaly() for anomaly in evidence]
    profile = profile.model_copy(update={"anomalies": evidence, "anomaly_notes": update.notes})
    profile = sink.profiler.add_totals(profile, update)
    result.warnings = list(sink.profiler.rules.iter_warnings())
    result.profile_path = get_profile_path(task.name)
    files[result.profile_path] = profile.model_dump_json(ensure_ascii=True).encode()
    task.directory.write_files(files)
    return result
