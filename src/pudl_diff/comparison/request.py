"""The inputs of a comparison, other than its two datasets and its output directory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pudl_diff.config import defaults
from pudl_diff.config.options import DiffOptions, RunOptions, is_location
from pudl_diff.datasets.dataset import open_descriptor
from pudl_diff.datasets.descriptor import Descriptor
from pudl_diff.datasets.root import Root
from pudl_diff.insights.history.recording import DEFAULT_POLICY, HistoryPolicy
from pudl_diff.insights.lineage import Lineage, read_lineage


@dataclass(frozen=True)
class ComparisonRequest:
    """Validated options, with the contents of the files that they name."""

    options: DiffOptions = field(default_factory=DiffOptions)
    memory_limit: int = defaults.DEFAULT_MEMORY_LIMIT
    keys_from: Descriptor | None = None
    """A descriptor whose keys override those of the right side."""
    lineage: Lineage | None = None
    """Each asset's parents. If None, the lineage of the baseline's reports is reused."""
    history_roots: Sequence[Root] = ()
    use_cache: bool = False
    other_inputs: Sequence[Root] = ()
    """Further files that the run must not overwrite, such as its rules file."""
    history_policy: HistoryPolicy = DEFAULT_POLICY
    is_local_build: bool = False
    """Whether the right side is a local PUDL build, whose missing tables are unbuilt."""

    @classmethod
    def from_options(cls, **values: Any) -> Self:
        """Validate `values` with `RunOptions.parse`, and read the files that they name.

        Raises:
            PudlDiffError: An option is invalid, or a file is unreadable.
        """
        options = RunOptions.parse(**values)
        datapackage, lineage = options.datapackage, values.get("lineage")
        files = (values.get("rules"), datapackage, lineage)
        return cls(
            options.to_diff_options(),
            options.memory_limit,
            keys_from=open_descriptor(Root.at(datapackage)) if datapackage else None,
            lineage=read_lineage(Root.at(lineage)) if is_location(lineage) else lineage,
            history_roots=[Root.at(location) for location in options.history],
            use_cache=options.cache,
            other_inputs=[Root.at(file) for file in files if is_location(file) and file],
        )
