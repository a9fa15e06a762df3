"""Anomalies: the differences at which a careful reviewer would stop. Each is an inference."""

from typing import Annotated

from pydantic import Field

from pudl_diff.config.rules import ReportModel


class Anomaly(ReportModel):
    """An anomaly as the JSON report records it, without cell values."""

    kind: str
    """What was found, such as `level_shift`. A later release may add kinds."""
    columns: list[str]
    """The columns that it is in, by their right-hand names. Empty if it is about entire rows."""
    row_count: int = 0
    """About how many rows it affects, for ranking."""
    message: str | None = None
    """Its sentence, if that has no cell value. Otherwise the table's profile has the sentence."""
    accepted_by: Annotated[int, Field(ge=0)] | None = None
    """The index in `options.rules.expected` of the rule that accepts it, or null."""
    accepted_by_default: bool = False
    """True when it is only in the columns of PUDL's own version, which needs no rule."""

    @property
    def is_accepted(self) -> bool:
        """Whether a rule of the rules file, or a default rule, accepts it."""
        return self.accepted_by is not None or self.accepted_by_default


class PeriodStatistic(ReportModel):
    """The value of a statistic in one period."""

    period: str
    value: float | None
    is_marked: bool = False
    """Whether the anomaly is in this period."""


class AnomalyEvidence(ReportModel):
    """An anomaly as a profile records it, at the same index as in the table's `anomalies`."""

    kind: str
    columns: list[str]
    row_count: int = 0
    text: str
    """One sentence: what was found, where, and the evidence."""
    is_estimate: bool = False
    """Whether the figures come from a sample of the rows."""
    statistic: str | None = None
    """What `series` measures, such as `median magnitude`."""
    series: list[PeriodStatistic] = []
    """The statistic by period, in order. Empty if the table has no periods."""

    def to_anomaly(self) -> Anomaly:
        """Return the record for the JSON report."""
        return Anomaly(kind=self.kind, columns=self.columns, row_count=self.row_count)
