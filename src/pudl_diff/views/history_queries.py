"""The questions that a history answers, for the command and the Python API."""

from collections.abc import Mapping, Sequence
from typing import Self, get_args

from pudl_diff.datasets.root import Root
from pudl_diff.errors import ReportError, SettingsError, format_suggestion
from pudl_diff.insights.history.loading import HistoryLoader
from pudl_diff.insights.history.row_files import RowSearch
from pudl_diff.insights.history.series import TableRecord
from pudl_diff.insights.history.summary import BuildSummary, HistoryView, TableFrequency
from pudl_diff.views.text import history as history_text
from pudl_diff.views.text.history import OutputFormat


class BuildHistory:
    """The merged history of some reports."""

    def __init__(self, view: HistoryView, directories: list[Root]) -> None:
        self._view = view
        self._directories = directories

    @classmethod
    def read(cls, roots: Sequence[Root]) -> Self:
        """Merge the history of every report at or under `roots`.

        Raises:
            ReportError: No entry was found, and some root has no report or can't be read.
        """
        loader = HistoryLoader()
        for root in roots:
            loader.add_path(root)
        history = loader.get_history()
        if history.warnings and not history.entries:
            raise ReportError(" ".join(history.warnings))
        return cls(HistoryView(history), loader.directories)

    def __repr__(self) -> str:
        return f"<BuildHistory: {self._view.headline}>"

    @property
    def builds(self) -> list[BuildSummary]:
        """The builds, oldest first."""
        return self._view.builds

    @property
    def ranked_tables(self) -> list[TableFrequency]:
        """The tables that changed in any build, most often changed first."""
        return self._view.ranked_tables

    @property
    def notes(self) -> list[str]:
        """What could not be read, and each gap in the series."""
        return self._view.notes

    def get_timeline(self, table: str) -> list[tuple[BuildSummary, TableRecord]]:
        """Return each build that has `table`, oldest first, with the table's counts.

        Raises:
            SettingsError: No build has `table`.
        """
        return self._view.list_table_builds(self._resolve_table(table))

    def search_row(self, table: str | None, key: Mapping[str, object]) -> RowSearch:
        """Find each build in which a row was added, changed or removed.

        Args:
            table: The table's name. It may be None if the history has only one table.
            key: Values by column name. A string is parsed as its column's type; None is null.

        Raises:
            SettingsError: No build has `table`, or `key` doesn't match its columns or their types.
        """
        from pudl_diff.insights.history.row_search import search_row

        if not isinstance(key, Mapping) or not key:
            raise SettingsError(f"key must map at least one column name to a value, got {key!r}")
        texts = {name: _format_key_value(value) for name, value in key.items()}
        return search_row(self._view.history, self._directories, self._resolve_table(table), texts)

    def render(
        self,
        table: str | None = None,
        key: Mapping[str, object] | None = None,
        format: OutputFormat = "text",
    ) -> str:
        """Return what `pudl_diff_history` prints for the same options.

        Raises:
            SettingsError: `format` is not `text`, `json` or `markdown`, or as for `search_row`.
        """
        if format not in get_args(OutputFormat.__value__):
            raise SettingsError(f"format must be text, json or markdown, got {format!r}")
        if key is not None:
            document = history_text.build_row_document(self._view, self.search_row(table, key))
        elif table is not None:
            document = history_text.build_timeline_document(self._view, self._resolve_table(table))
        else:
            document = history_text.build_ranking_document(self._view)
        return document.render(format)

    def _resolve_table(self, table: str | None) -> str:
        names = self._view.history.table_names
        if table is None:
            if len(names) != 1:
                raise SettingsError(
                    f"The history has {len(names):,} tables: name the one to search with --table"
                )
            return names[0]
        if table not in names:
            suggestion = format_suggestion(table, names)
            raise SettingsError(f"No build in the history has the table {table!r}.{suggestion}")
        return table


def _format_key_value(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else str(value)
