"""Reopening a report directory."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ValidationError

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.dataset_report.migration import migrate_profile
from pudl_diff.dataset_report.profile import TableProfile
from pudl_diff.datasets.root import Root
from pudl_diff.errors import ReportError, format_validation_error
from pudl_diff.report_directory.history_archive import delete_archived_duplicates
from pudl_diff.report_directory.layout import (
    DETAILS_DIRECTORY,
    HISTORY_PATH,
    REPORT_HTML,
    REPORT_JSON,
    list_table_files,
)
from pudl_diff.report_directory.writer import (
    FileContents,
    ReportDirectory,
    require_inputs_preserved,
)
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import format_bytes, format_count

if TYPE_CHECKING:
    import polars as pl

MAX_JSON_BYTES = 100_000_000


@dataclass(frozen=True)
class SavedReport:
    """A report and the directory that contains its details: the only input to any view.

    Methods raise `DatasetError` if a storage call fails, and `ReportError` for an invalid file.
    """

    report: PudlDiffReport
    root: Root
    missing_files: frozenset[str] = frozenset()
    """The relative paths of table files that are known to be absent."""
    replaced_files: Mapping[str, bytes | None] = field(default_factory=dict)
    """What `copy_to` writes instead of the stored file, by relative path. None omits the file."""
    _views: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def open(cls, location: Root, *, allow_missing_files: bool = False) -> Self:
        """Open a report directory, or the JSON file or the page in one.

        Args:
            allow_missing_files: Record absent table files in `missing_files`, so that views omit
                them. Otherwise, reading one is an error.

        Raises:
            ReportError: The JSON file is missing, invalid or over `MAX_JSON_BYTES`.
        """
        parent, basename = location.split()
        if basename == REPORT_HTML:
            basename = REPORT_JSON
        is_file = basename.endswith(".json") and parent.stat(basename)
        root, name = (parent, basename) if is_file else (location, REPORT_JSON)
        if not root.stat(name):
            raise ReportError(f"{root} contains no finished report: {name} is missing")
        report = _read_model(PudlDiffReport, root, name)
        if not allow_missing_files:
            return cls(report, root)
        paths = [
            path
            for table in report.tables.values()
            for path in list_table_files(table, include_optional=False)
        ]
        files = map_concurrently(root.stat, paths, root.store.limits.report_files)
        missing_files = (path for path, file in zip(paths, files, strict=True) if file is None)
        return cls(report, root, frozenset(missing_files))

    @property
    def has_results(self) -> bool:
        """Whether the report is more than the error of a run that compared nothing."""
        return self.report.error is None or bool(self.report.tables)

    def get_view[View](self, create: Callable[[SavedReport], View]) -> View:
        """Return `create(self)`, cached so that all renderers of this report share one result."""
        if create not in self._views:
            self._views[create] = create(self)
        view: View = self._views[create]
        return view

    def describe_missing_files(self) -> str | None:
        """Return a sentence on `missing_files` and what views lack without them, or None."""
        detail_count = sum(name.startswith(f"{DETAILS_DIRECTORY}/") for name in self.missing_files)
        clauses = []
        if detail_count:
            clauses.append(
                f"{format_count(detail_count, 'file')} of {DETAILS_DIRECTORY}/ "
                "(patterns, partitions, samples and charts)"
            )
        if row_file_count := len(self.missing_files) - detail_count:
            clauses.append(f"{format_count(row_file_count, 'file')} of differing rows")
        if not clauses:
            return None
        return (
            f"This copy of the report is missing {' and '.join(clauses)}. "
            "Its counts and verdict are complete."
        )

    def read_profile(self, table: str) -> TableProfile | None:
        """Return a table's profile, or None if the report has none or lacks the file."""
        path = self.report.tables[table].profile_path
        if path is None or path in self.missing_files:
            return None
        return migrate_profile(_read_model(TableProfile, self.root, path))

    def read_sample(self, profile: TableProfile) -> pl.DataFrame | None:
        """Return the sample of differing rows that `profile` refers to, or None."""
        return self._read_frame(profile.sample_path)

    def read_crosswalk(self, profile: TableProfile | None) -> pl.LazyFrame:
        """Return the crosswalk that `profile` refers to, or a frame of its schema with no rows."""
        import polars as pl

        frame = self._read_frame(profile.crosswalk_path if profile else None)
        schema = dict.fromkeys(("column", "parent", "left", "right"), pl.String)
        return (
            pl.LazyFrame(schema={**schema, "row_count": pl.Int64})
            if frame is None
            else frame.lazy()
        )

    def _read_frame(self, path: str | None) -> pl.DataFrame | None:
        import polars as pl

        if path is None or path in self.missing_files:
            return None
        try:
            return pl.read_parquet(BytesIO(self.root.read(path)))
        except pl.exceptions.PolarsError as error:
            raise ReportError(f"Can't read {self.root / path}: {error}") from error

    def copy_to(
        self,
        output: Root,
        renderers: Sequence[Callable[[Self], FileContents]] = (),
        validate: Callable[[Root], None] | None = None,
    ) -> Self:
        """Copy the report and its table files, but not its views, and return the copy.

        Args:
            output: The new report directory. An earlier report in it is replaced, and its
                history is archived.
            renderers: Produce the copy's views.
            validate: Called with `output` after the table files are written and before any view.

        Raises:
            SettingsError: The copy would overwrite a file of this report.
        """
        copy, directory = replace(self, root=output), ReportDirectory(output)
        with directory.acquire_lock(), create_scratch_directory() as scratch:
            skipped_names = {*self.missing_files, *self.replaced_files}
            names = [name for name in self._list_table_files() if name not in skipped_names]
            files = {name: Path(scratch, str(index)) for index, name in enumerate(names)}
            self.download_files(files)
            inputs = [self.root / name for name in (REPORT_JSON, *files)]
            require_inputs_preserved(directory, inputs)
            directory.clear_previous_run()
            directory.write_files(files | {n: c for n, c in self.replaced_files.items() if c})
            delete_archived_duplicates(output)
            if validate:
                validate(output)
            for render in renderers:
                directory.write_files(render(copy))
            directory.commit_report(self.report)
        return copy

    def download_files(self, targets: Mapping[str, Path]) -> None:
        """Copy each file that a key of `targets` names to the corresponding local path."""
        map_concurrently(
            lambda name: self.root.download(name, targets[name]),
            targets,
            self.root.store.limits.report_files,
        )

    def fetch_local_file(self, name: str, scratch: Path) -> Path:
        """Return a local path for the file `name`, downloading it to `scratch` if necessary."""
        if name in self.missing_files:
            raise ReportError(f"{self.root / name} is missing from this copy of the report")
        if local_path := self.root.find_local_path(name):
            return local_path
        path = scratch / Path(name).name
        if not path.exists():
            partial_path = path.with_suffix(".partial")
            self.root.download(name, partial_path)
            partial_path.replace(path)
        return path

    def _list_table_files(self) -> list[str]:
        """Return the row files, profiles, samples and history. Each profile names its sample."""
        tables = self.report.tables
        profiles = map_concurrently(self.read_profile, tables, self.root.store.limits.report_files)
        optional_paths = [p.inferred_pairs.path for p in profiles if p and p.inferred_pairs]
        optional_paths += [profile.crosswalk_path for profile in profiles if profile]
        return [
            *(file.path for table in tables.values() for file in table.row_files),
            *(table.profile_path for table in tables.values() if table.profile_path),
            *(profile.sample_path for profile in profiles if profile and profile.sample_path),
            *(path for path in [*optional_paths, HISTORY_PATH] if path and self.root.stat(path)),
        ]


def _read_model[Model: BaseModel](model: type[Model], root: Root, name: str) -> Model:
    if (file := root.stat(name)) and file.size > MAX_JSON_BYTES:
        raise ReportError(
            f"{root / name} has {format_bytes(file.size)}, "
            f"which is over the limit of {format_bytes(MAX_JSON_BYTES)}"
        )
    try:
        return model.model_validate_json(root.read(name).removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        raise ReportError(
            f"{root / name} is not valid: {format_validation_error(error)}"
        ) from error
