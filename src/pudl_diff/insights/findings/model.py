"""The types of findings. Each kind is declared in the module that words it, and nowhere else."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, Self

type Placement = Literal["table", "group", "note", "overview"]
"""Where a summary states a finding. `table`: under its table, which it keeps in the summary.
`group`: there too, unless change groups count all of the table's differences. `note`: there too,
or once for all tables that have the same text. `overview`: only in the lines about all tables."""


class Severity(IntEnum):
    """How much a finding matters, the most important first."""

    ERROR = 0
    ANOMALY = 1
    BREAKING = 2
    REVISION = 3
    ADDITION = 4
    NOTE = 5


class FindingKind(str):
    """The name of a kind of finding, with its severity and its placement in summaries."""

    severity: Severity
    placement: Placement

    def __new__(cls, name: str, severity: Severity, placement: Placement = "table") -> Self:
        kind = super().__new__(cls, name)
        kind.severity, kind.placement = severity, placement
        return kind

    def create(self, text: str, columns: Sequence[str] = ()) -> Finding:
        """Return a finding of this kind."""
        return Finding(self, text, columns)


@dataclass(frozen=True)
class Finding:
    """One statement about a table. Select findings by `kind` and `columns`, never by `text`."""

    kind: FindingKind
    text: str
    """The sentence, as plain text that the renderer must escape."""
    columns: Sequence[str] = ()
    """The exact names of the columns that it is about, if any."""


def sort_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Sort `findings` by severity, and otherwise keep their order."""
    return sorted(findings, key=lambda finding: finding.kind.severity)
