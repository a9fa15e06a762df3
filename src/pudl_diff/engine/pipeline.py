"""Run the stages in order. Each resolves the rows that it can, and passes on the rest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing

from pudl_diff.engine.attempt import Attempt, RetryRequired
from pudl_diff.engine.context import ComparisonContext
from pudl_diff.engine.spec import DiffResult, RowCounts, Sink, StageName
from pudl_diff.engine.spill.hashes import HashSet
from pudl_diff.engine.stages.aligned import AlignedStage
from pudl_diff.engine.stages.base import PendingRows, Stage
from pudl_diff.engine.stages.byte_identity import ByteIdentityStage
from pudl_diff.engine.stages.hash_filter import HashFilterStage
from pudl_diff.engine.stages.join import JoinStage
from pudl_diff.engine.stages.multiplicity import MultiplicityStage
from pudl_diff.engine.stages.quantized_filter import QuantizedFilterStage
from pudl_diff.utilities.counters import CounterName

type Statistics = dict[StageName, Counter[CounterName]]


def run_pipeline[S: Sink](
    context: ComparisonContext, create_sink: Callable[[], S], disabled_stages: Collection[StageName]
) -> DiffResult[S]:
    """Run attempts until one completes. See `TableComparison.diff`."""
    optional_stages: list[Stage] = [
        ByteIdentityStage(),
        QuantizedFilterStage(),
        AlignedStage(),
        HashFilterStage(),
    ]
    stages = [stage for stage in optional_stages if stage.name not in disabled_stages]
    stages += [JoinStage(), MultiplicityStage()]
    statistics: Statistics = defaultdict(Counter)
    conflicts: HashSet | None = None
    context.counters.take_counts()  # earlier reads belong to no stage
    while True:
        with ExitStack() as sink_scope:
            sink = sink_scope.enter_context(closing(create_sink()))
            try:
                with closing(Attempt(context, sink, conflicts)) as attempt:
                    _run_stages(stages, attempt, statistics)
            except RetryRequired as retry:
                conflicts = retry.conflicts or conflicts
                continue
            _verify_row_counts(context, attempt.accumulator.counts)
            sink_scope.pop_all()
            return DiffResult(attempt.accumulator.counts, sink, dict(statistics))


def _run_stages(stages: Sequence[Stage], attempt: Attempt, statistics: Statistics) -> None:
    context, counts = attempt.context, attempt.accumulator.counts
    pending = PendingRows({side: table.row_groups for side, table in context.tables.items()})
    for stage in stages:
        if not stage.is_applicable(pending, attempt):
            continue
        resolved_row_count = counts.resolved_row_count
        try:
            pending = stage.run(pending, attempt)
        except RetryRequired:
            context.counters.increment("retries")
            raise
        finally:
            statistics[stage.name] += context.counters.take_counts()
        statistics[stage.name]["resolved_rows"] += counts.resolved_row_count - resolved_row_count


def _verify_row_counts(context: ComparisonContext, counts: RowCounts) -> None:
    paired_count = counts.unchanged + counts.changed
    expected = tuple(table.row_count for table in context.tables.values())
    if (paired_count + counts.removed, paired_count + counts.added) != expected:
        raise AssertionError(f"{counts} does not add up to the tables' row counts, {expected}")
