"""One side of a comparison: its tables and their files."""

import logging
import posixpath
from dataclasses import dataclass, field, replace

from pudl_diff.dataset_report.dataset import DatasetInfo
from pudl_diff.datasets.descriptor import (
    DESCRIPTOR_NAMES,
    PUBLISHED_DESCRIPTOR_NAME,
    Descriptor,
    Resource,
    read_descriptor,
)
from pudl_diff.datasets.discovery import TableFinder, describe_dangling_link
from pudl_diff.datasets.paths import (
    Inventory,
    get_basename,
    has_archive_suffix,
    has_parquet_suffix,
    is_parquet_like,
    is_part_path,
    remove_parquet_suffix,
)
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.datasets.table_source import TableSource
from pudl_diff.errors import DatasetError, PudlDiffError, format_error
from pudl_diff.storage.base import AccessDeniedError
from pudl_diff.utilities.formatting import escape_surrogates

__all__ = ["Dataset", "TableSource", "find_descriptor", "open_dataset", "open_descriptor"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """A root as it was when listed. One that couldn't be opened has an `error` and no tables."""

    root: Root
    info: DatasetInfo
    tables: dict[str, TableSource] = field(default_factory=dict)
    descriptor: Descriptor | None = None
    descriptor_file: FileMetadata | None = None
    is_single_file: bool = False
    """Whether the root is itself one table: a file, or a directory of parts."""
    skipped_paths: dict[str, str] = field(default_factory=dict)
    """Relative paths with Parquet data that no table includes, each with the reason."""
    error: str | None = None
    files_root: Root | None = None
    """What `descriptor_file` is relative to. It differs from `root` for a zip archive."""
    separate_datasets: tuple[str, ...] = ()
    """The subdirectories that have a descriptor of their own."""

    def declares_table(self, name: str) -> bool:
        """Whether its descriptor has an entry for this table, written or not."""
        return any(entry.name == name for entry in self.resources)

    @property
    def resources(self) -> list[Resource]:
        """Its descriptor's entries."""
        return self.descriptor.resources if self.descriptor else []

    @property
    def is_published(self) -> bool:
        """Whether it is a remote dataset or a copy of a published one, so not a partial build."""
        descriptor_name = self.descriptor_file and self.descriptor_file.name
        return not self.root.find_local_path() or descriptor_name == PUBLISHED_DESCRIPTOR_NAME


def open_dataset(
    root: Root, *, published_root: str | None = None, use_cache: bool = False
) -> Dataset:
    """List a directory or zip archive of tables, or one Parquet file, and read its descriptor.

    Args:
        root: The location to read.
        published_root: The location that reports record instead of `root`.
        use_cache: Read a remote descriptor through the cache that local runs share.

    Returns:
        The dataset. A failure is returned in `Dataset.error`, so that a report can record it.
    """
    recorded_root = Root.at(published_root) if published_root else root
    try:
        if root.link and not root.get_path().exists():
            raise DatasetError(describe_dangling_link(Root(root.link), root.url))
        return (
            _open_archive(root, recorded_root, use_cache=use_cache)
            or _open_file(root, recorded_root)
            or _open_directory(root, recorded_root, use_cache=use_cache)
        )
    except PudlDiffError as error:
        logger.debug("Opening %s failed", root, exc_info=True)
        return Dataset(
            root, DatasetInfo(root=escape_surrogates(str(recorded_root))), error=format_error(error)
        )


def find_descriptor(root: Root) -> FileMetadata | None:
    """Return the descriptor file in `root`, under either of its names, or None."""
    return _find_first_file([(root, name) for name in DESCRIPTOR_NAMES])[1]


def open_descriptor(location: Root) -> Descriptor:
    """Read a descriptor, given the file itself, under any name, or the root that contains it.

    Raises:
        DatasetError: There is no descriptor, or it is unreadable or invalid.
    """
    candidates = [(location, name) for name in DESCRIPTOR_NAMES]
    parent, basename = location.split()
    # A web server may answer for a directory with an index page, so that is the last resort.
    candidates.insert(0 if basename.endswith(".json") else len(candidates), (parent, basename))
    root, file = _find_first_file([(root, name) for root, name in candidates if name])
    if not file:
        raise DatasetError(f"There is no descriptor at {location}")
    return read_descriptor(root, file)


def _find_first_file(candidates: list[tuple[Root, str]]) -> tuple[Root, FileMetadata | None]:
    """Return the first candidate that exists. S3 can answer 403 for one that does not."""
    access_error = None
    for root, name in candidates:
        try:
            if file := root.stat(name):
                return root, file
        except AccessDeniedError as error:
            access_error = access_error or error
    if access_error:
        raise access_error
    return candidates[0][0], None


def _open_archive(root: Root, recorded_root: Root, *, use_cache: bool) -> Dataset | None:
    """Open a zip archive. A directory or a key prefix can be named like one too."""
    parent, basename = root.split()
    if not has_archive_suffix(root.link or basename) and not has_archive_suffix(basename):
        return None
    if not (file := parent.stat(basename)):
        return None
    members = root.open_archive(file)
    directory = _find_top_directory(list(members.walk()))
    dataset = _open_directory(members / directory, recorded_root / directory, use_cache=use_cache)
    info = dataset.info.model_copy(update={"root": escape_surrogates(str(recorded_root))})
    return replace(dataset, root=root, info=info)


def _find_top_directory(paths: list[str]) -> str:
    """Return the innermost directory that contains all of `paths`, and is not itself a table."""
    data_paths = [path for path in paths if get_basename(path) != ".DS_Store"]
    segments = posixpath.commonpath([*map(posixpath.dirname, data_paths)] or [""]).split("/")
    for index, segment in enumerate(segments):
        prefix = "/".join(segments[: index + 1]) + "/"
        names = [path.removeprefix(prefix) for path in data_paths]
        parts = [name for name in names if is_parquet_like(name)]
        is_table = has_parquet_suffix(segment) or (parts and all(map(is_part_path, parts)))
        if is_part_path(f"{segment}/") or (is_table and not {*names} & {*DESCRIPTOR_NAMES}):
            return "/".join(segments[:index])
    return "/".join(segments)


def _open_file(root: Root, recorded_root: Root) -> Dataset | None:
    parent, basename = root.split()
    if not (root.store.has_directories or has_parquet_suffix(basename)):
        return None
    if not basename or not (file := parent.stat(basename)):
        return None
    name, recorded_root = _name_root_table(root, recorded_root)
    table = TableSource(name, parent, (file,), str(recorded_root.split()[0]), str(recorded_root))
    return Dataset(
        root,
        DatasetInfo(root=escape_surrogates(str(recorded_root))),
        {name: table},
        is_single_file=True,
    )


def _name_root_table(root: Root, recorded_root: Root) -> tuple[str, Root]:
    """Return the name and recorded location of a root that is a table. A link keeps its own."""
    location = Root(root.link) if root.link else root
    basename = location.split()[1] or get_basename(location.url)
    if root.archive and has_archive_suffix(basename):
        basename = basename.rpartition(".")[0]
    name = escape_surrogates(remove_parquet_suffix(basename) or basename)
    return name, location if recorded_root == root else recorded_root


def _open_directory(root: Root, recorded_root: Root, *, use_cache: bool) -> Dataset:
    if root.store.is_missing_directory(root.url):
        raise DatasetError(f"{root} doesn't exist")
    inventory = Inventory.from_root(root) if root.store.is_listable else Inventory()
    listed_descriptors = filter(None, map(inventory.files.get, DESCRIPTOR_NAMES))
    descriptor_file = (
        next(listed_descriptors, None) if root.store.is_listable else find_descriptor(root)
    )
    if descriptor_file and (target := descriptor_file.dangling_target):
        raise DatasetError(describe_dangling_link(root / descriptor_file.name, target))
    descriptor = (
        read_descriptor(root, descriptor_file, use_cache=use_cache) if descriptor_file else None
    )
    finder = TableFinder(root, recorded_root, inventory, descriptor)
    has_table_suffix = not descriptor and has_parquet_suffix(root.link or root.url)
    is_single_table = not finder.has_declarations and (
        inventory.is_single_table()
        or (has_table_suffix and bool(inventory.list_parts("", any_extension=True)))
    )
    if is_single_table:
        name, recorded_root = _name_root_table(root, recorded_root)
        finder = replace(finder, recorded_root=recorded_root)
        table = finder.build_table(name, [""], any_extension=has_table_suffix)
        tables = {name: finder.validate_table(table)}
    else:
        tables = finder.find_tables()
    separate_datasets = finder.find_separate_datasets(tables)
    skipped_paths = finder.find_skipped_paths(tables, separate_datasets)
    if not (tables or inventory.files or root.archive) and has_archive_suffix(str(root)):
        raise DatasetError(f"There is no zip archive at {root}")
    if not tables:
        missing_part = (
            "tables" if root.store.is_listable or descriptor else "descriptor to name its tables"
        )
        examples = [f". Skipped {path}: {reason}" for path, reason in skipped_paths.items()]
        examples += [f". {path} is a separate dataset" for path in separate_datasets]
        raise DatasetError(f"{root} has no {missing_part}{''.join(examples[:3])}")
    provenance_fields = {"id", "created", "git_sha", "git_tags"}
    provenance = descriptor.model_dump(include=provenance_fields) if descriptor else {}
    info = DatasetInfo(root=escape_surrogates(str(recorded_root)), **provenance)
    return Dataset(
        root,
        info,
        tables,
        descriptor,
        descriptor_file,
        is_single_table,
        skipped_paths,
        files_root=root,
        separate_datasets=tuple(map(escape_surrogates, separate_datasets)),
    )
