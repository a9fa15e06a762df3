"""Assigning the files under a root to tables. docs/storage.md states the rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from pudl_diff.datasets import paths
from pudl_diff.datasets.descriptor import DeclaredSchema, Descriptor, Resource, resolve_reference
from pudl_diff.datasets.paths import Inventory, is_temporary, may_contain_parquet
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.datasets.table_source import TableSource
from pudl_diff.errors import DatasetError
from pudl_diff.parquet.footer import PARQUET_MAGIC
from pudl_diff.storage.base import AccessDeniedError
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import escape_surrogates

_EXTENSION_REASON = "the file extension is not .parquet, .parq or .pq"
_DESCRIPTOR_PATH = re.compile(r".+/([^/]+_)?datapackage\.json")


@dataclass(frozen=True)
class TableFinder:
    """Finds the tables of one root, and the Parquet data that belongs to none of them."""

    root: Root
    recorded_root: Root
    inventory: Inventory
    descriptor: Descriptor | None = None

    @property
    def has_declarations(self) -> bool:
        """Whether there is a descriptor that was not generated from the files themselves."""
        return self.descriptor is not None and not self.descriptor.generated

    @property
    def resources(self) -> list[Resource]:
        """The resources to look up. A generated descriptor only replaces a missing listing."""
        is_used = self.has_declarations or not self.root.store.is_listable
        return self.descriptor.resources if self.descriptor and is_used else []

    def find_tables(self) -> dict[str, TableSource]:
        """Return the declared tables, and the undeclared ones directly in the root, by name."""
        candidates = defaultdict(list)
        for name, path in self._list_candidates():
            candidates[name].append(path)
        declared_tables = map_concurrently(
            lambda resource: self._find_declared_table(resource, candidates.get(resource.name, [])),
            self.resources,
            self.root.store.limits.lookups,
        )
        tables = {table.name: table for table in declared_tables if table}
        tables |= {name: self._add_unlisted_parts(tables[name], tables) for name in tables}
        assigned_paths = {file.name for table in tables.values() for file in table.files}
        assigned_paths |= {path.partition("/")[0] for path in assigned_paths}
        for name, candidate_paths in candidates.items():
            for path in candidate_paths:
                is_unmentioned = self.has_declarations and not paths.has_parquet_suffix(path)
                if path in assigned_paths or is_unmentioned:
                    continue
                table = self.build_table(name, [path])
                if name in tables and tables[name].recorded_path == table.recorded_path:
                    continue
                if name in tables:
                    error_message = (
                        f"{tables[name].recorded_path} and {table.recorded_path} both have "
                        f"the table name {name!r}: rename or remove one"
                    )
                    table = replace(
                        table, files=tables[name].files + table.files, error=error_message
                    )
                tables[name] = table
        return {name: self.validate_table(tables[name]) for name in sorted(tables)}

    def find_separate_datasets(self, tables: dict[str, TableSource]) -> list[str]:
        """Return the outermost subdirectories that have a descriptor and no file of `tables`.

        Only a root's own descriptor can show that a subdirectory is not one of its tables.
        """
        if not self.has_declarations:
            return []
        table_directories = {
            ancestor
            for table in tables.values()
            for file in table.files
            for ancestor in paths.list_ancestors(file.name)
        }
        described_directories = {
            path.rpartition("/")[0]
            for path, file in self.inventory.files.items()
            if _DESCRIPTOR_PATH.fullmatch(path) and not file.dangling_target
        }
        directories = set(filter(self._has_whole_tables, described_directories - table_directories))
        return sorted(
            path for path in directories if not directories & {*paths.list_ancestors(path)}
        )

    def _has_whole_tables(self, directory: str) -> bool:
        """Whether `directory` has Parquet files, and is not hidden, one table or a partition."""
        if any(
            paths.is_hidden(segment) or paths.is_part_path(f"{segment}/")
            for segment in directory.split("/")
        ):
            return False
        parts = self.inventory.list_parts(directory)
        return not all(paths.is_part_path(f.name.removeprefix(f"{directory}/")) for f in parts)

    def find_skipped_paths(
        self, tables: dict[str, TableSource], separate_datasets: Collection[str]
    ) -> dict[str, str]:
        """Return the reason for each path with Parquet data in no table or separate dataset."""
        assigned_paths = {file.name for table in tables.values() for file in table.files}
        used_directories = {p.partition("/")[0] for p in (*assigned_paths, *separate_datasets)}
        skipped_paths = {
            directory: f"the directory can't be listed: {cause}"
            for directory, cause in self.inventory.listing_errors.items()
        }
        assigned_paths |= {
            file.name for path in separate_datasets for file in self.inventory.directories[path]
        }
        for path, file in self.inventory.files.items():
            if path in assigned_paths or not (may_contain_parquet(file) or self._is_misnamed(file)):
                continue
            top_segment = path.partition("/")[0]
            if file.dangling_target:
                skipped_paths[path] = "the path is a dangling symbolic link"
            elif top_segment == path or not may_contain_parquet(file):
                skipped_paths[path] = _EXTENSION_REASON
            else:
                is_hidden = is_temporary(path) or paths.is_hidden(path.removeprefix(top_segment))
                skipped_paths[path if top_segment in used_directories else top_segment] = (
                    "the descriptor does not list the path"
                    if self.has_declarations and not is_hidden
                    else "the directory's Parquet files have hidden or temporary paths"
                )
        for resource in self.resources:
            if resource.name not in tables and any("://" in path for path in resource.files):
                skipped_paths[resource.name] = (
                    "the descriptor gives the table a URL outside the root"
                )
        return {escape_surrogates(path): reason for path, reason in sorted(skipped_paths.items())}

    def build_table(
        self, name: str, table_paths: Sequence[str], *, any_extension: bool = False
    ) -> TableSource:
        """Build a table from files and directories. A path without data sets its `error`."""
        files: dict[str, FileMetadata] = {}
        error_message = None
        for path in table_paths:
            located_files = self._locate_files(path, any_extension=any_extension)
            files |= {file.name: file for file in located_files}
            if cause := self.inventory.listing_errors.get(path.partition("/")[0]):
                error_message = f"Can't list {self.recorded_root / path}: {cause}"
            elif not located_files:
                error_message = (
                    error_message or f"{self.recorded_root / path} is missing or contains no data"
                )
        is_directory = len(table_paths) == 1 and table_paths[0] in self.inventory.directories
        return TableSource(
            name,
            self.root,
            tuple(files.values()),
            str(self.recorded_root),
            str(self.recorded_root / table_paths[0]),
            directory=table_paths[0] if is_directory else None,
            error=error_message,
        )

    def validate_table(self, table: TableSource) -> TableSource:
        """Set the `error` of a table whose files are not its rows."""
        error_message = next(self._iter_table_errors(table), table.error)
        return replace(table, error=error_message and escape_surrogates(error_message))

    def _iter_table_errors(self, table: TableSource) -> Iterator[str]:
        directories = {parent for file in table.files for parent in paths.list_ancestors(file.name)}
        for directory, table_format in self.inventory.table_formats.items():
            if directory in directories or directory == table.directory:
                yield (
                    f"{self.recorded_root / directory} has a transaction log in {table_format} "
                    "format, so its Parquet files are not its rows: export a snapshot to Parquet"
                )
        for file in table.files:
            columns = [column for column, _ in paths.parse_partition_values(file.name)]
            if file.dangling_target:
                yield describe_dangling_link(self.recorded_root / file.name, file.dangling_target)
            elif len(set(columns)) < len(columns):
                yield f"The path {self.recorded_root / file.name} repeats a Hive partition column"

    def _list_candidates(self) -> Iterator[tuple[str, str]]:
        """Yield the table name and path of each file or directory that can be a table."""
        inventory = self.inventory
        log_directories = {path.partition("/")[0] for path in inventory.table_formats}
        for path in sorted({*inventory.files, *inventory.directories}):
            if not path or "/" in path or is_temporary(path):
                continue
            has_parts = any(not file.dangling_target for file in inventory.list_parts(path))
            if paths.has_parquet_suffix(path) or has_parts or path in log_directories:
                yield escape_surrogates(paths.remove_parquet_suffix(path) or path), path

    def _locate_files(self, path: str, *, any_extension: bool) -> list[FileMetadata]:
        file = (
            self.inventory.files.get(path) if self.root.store.is_listable else self.root.stat(path)
        )
        parts = self.inventory.list_parts(path, any_extension=any_extension)
        return [file, *parts] if file else parts

    def _find_declared_table(
        self, resource: Resource, candidate_paths: list[str]
    ) -> TableSource | None:
        """Look for a resource at its declared paths, and then under its name."""
        references = resource.files
        declared_paths = [
            path
            for reference in references
            if (path := resolve_reference(self.root, reference)) is not None
        ]
        if len(declared_paths) < len(references) or not self._may_be_table(resource):
            declared_paths = []
        default_paths = sorted(candidate_paths, key=paths.has_parquet_suffix)[-1:]
        if not self.root.store.is_listable and references and "/" not in resource.name:
            default_paths = [f"{resource.name}.parquet"]
        schema = (resource.declared or DeclaredSchema()) if self.has_declarations else None
        failed_table = None
        for table_paths in filter(None, dict.fromkeys(map(tuple, (declared_paths, default_paths)))):
            try:
                table = self.build_table(
                    resource.name, table_paths, any_extension=resource.is_parquet
                )
            except AccessDeniedError as error:
                # S3 answers 403 for a missing key, so this fails one table and not the root.
                failed_table = failed_table or TableSource(
                    resource.name,
                    self.root,
                    (),
                    str(self.recorded_root),
                    str(self.recorded_root / table_paths[0]),
                    error=f"{error} (the file is missing or not readable)",
                )
                continue
            # An empty directory is missing data, whereas a missing file is a missing table.
            is_empty_directory = resource.is_parquet and table.directory is not None
            is_unlistable = table_paths[0].partition("/")[0] in self.inventory.listing_errors
            if table.files or is_empty_directory or is_unlistable or not self.has_declarations:
                return replace(table, declared=schema)
        return failed_table

    def _is_misnamed(self, file: FileMetadata) -> bool:
        """Detect Parquet under another extension, without a request to a remote store."""
        if paths.has_inner_parquet_extension(file.name):
            return True
        # A FIFO or a device has size 0, and reading it could block.
        if file.size < len(PARQUET_MAGIC) or not self.root.find_local_path(file.name):
            return False
        try:
            return self.root.read(file, (0, len(PARQUET_MAGIC))) == PARQUET_MAGIC
        except DatasetError:  # an unreadable file with no Parquet name is not evidence of data
            return False

    def _may_be_table(self, resource: Resource) -> bool:
        """Check the magic number of a file for which the descriptor gives no format."""
        if resource.is_parquet or not resource.files:
            return True
        file = self.inventory.files.get(resource.files[0])
        if file is None or file.dangling_target or file.content_encoding:
            return True
        return self.root.read(file, (0, min(file.size, len(PARQUET_MAGIC)))) == PARQUET_MAGIC

    def _add_unlisted_parts(
        self, table: TableSource, tables: dict[str, TableSource]
    ) -> TableSource:
        """Add the other parts in the outermost directory that belongs to `table` alone."""
        listed_paths = {file.name for file in table.files}
        for directory in reversed(paths.list_ancestors(min(listed_paths, default=""))):
            if not self._is_table_directory(directory, table.name, listed_paths):
                continue
            parts = {file.name: file for file in self.inventory.list_parts(directory)}
            other_tables = (other for other in tables.values() if other is not table)
            if not any(file.name in parts for other in other_tables for file in other.files):
                unlisted_parts = [file for path, file in parts.items() if path not in listed_paths]
                return replace(table, files=(*table.files, *unlisted_parts))
        return table

    def _is_table_directory(self, directory: str, name: str, listed_paths: set[str]) -> bool:
        if not directory:
            has_only_parts = bool(listed_paths) and all(map(paths.is_part_path, listed_paths))
            return has_only_parts and self.inventory.is_single_table()
        prefix = f"{directory}/"
        return all(path.startswith(prefix) for path in listed_paths) and (
            paths.get_basename(directory) == name
            or paths.has_parquet_suffix(directory)
            or all(paths.is_part_path(path.removeprefix(prefix)) for path in listed_paths)
        )


def describe_dangling_link(link: Root, target: str) -> str:
    """Return the error message for a symbolic link whose target does not exist."""
    return f"{link} is a dangling symbolic link: its target {paths.get_basename(target)} is missing"
