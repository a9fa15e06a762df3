"""Verifying that a report covers all of the build that is being deployed, and no other.

A build is identified by its descriptor's origin and by its files. Tags play no part, because PUDL
deploys one build under several.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from pudl_diff.comparison.fingerprint import (
    BuildFingerprint,
    TableFingerprint,
    compute_schema_digest,
    compute_unstamped_digest,
)
from pudl_diff.config import defaults
from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.datasets.dataset import Dataset, TableSource, open_dataset
from pudl_diff.datasets.identity import Strictness, find_mismatched_field, was_written_since
from pudl_diff.datasets.root import FileMetadata, Root
from pudl_diff.errors import DeployError, format_validation_error
from pudl_diff.insights.summary import describe_selection
from pudl_diff.pudl.default_rules import (
    STAMPED_COLUMNS,
    STAMPED_TABLE,
)
from pudl_diff.report_directory.layout import FINGERPRINT_PATH
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import LOCAL_BASELINE
from pudl_diff.storage.checksums import LocalChecksums, have_equal_checksums
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.utilities.concurrency import map_concurrently
from pudl_diff.utilities.formatting import escape_surrogates, format_list

_NO_PROOF = "the report records neither a descriptor id nor a checksum of every file"


def require_all_tables(name: str, report: PudlDiffReport) -> None:
    """Raise `DeployError` if the report in the directory `name` is of a limited run."""
    if report.is_limited:
        raise DeployError(
            f"The report {name} cannot be deployed. {describe_selection(report)} "
            "Rerun the comparison on all tables, or delete the report."
        )


def require_same_build(name: str, saved: SavedReport, build: Dataset) -> None:
    """Raise `DeployError` unless `saved` is proven to compare `build` with a dataset."""
    if mismatch := find_build_mismatch(saved, build):
        raise DeployError(
            f"The report {name} may be about another build than the one in {build.root}: "
            f"{mismatch}. Rerun the comparison, or delete the report."
        )
    if saved.has_results and not _has_publishable_baseline(saved.report):
        raise DeployError(
            f"The report {name} would publish rows of {saved.report.left_dataset.root}, a local "
            "baseline with no descriptor, which may be private. Compare with a published build "
            "or a baseline that has a datapackage.json, or delete the report."
        )


def _has_publishable_baseline(report: PudlDiffReport) -> bool:
    """Return whether the left side is the asset's choice, is remote, or has a descriptor."""
    left = report.left_dataset
    is_remote = "://" in left.root and not left.root.startswith(("/", "file://"))
    # Only the asset and a deploy, which has verified the baseline, record the placeholder.
    if report.producer == "asset" or is_remote or left.root == LOCAL_BASELINE:
        return True
    # A report does not record a descriptor that has no provenance.
    has_provenance = any(left.model_dump(exclude={"root"}).values())
    return has_provenance or open_dataset(Root.at(left.root)).descriptor is not None


def find_build_mismatch(saved: SavedReport, build: Dataset) -> str | None:
    """Return why the right side of `saved` is not proven to be `build`, or None if it is.

    Raises:
        PudlDiffError: A file can't be read, or the report's fingerprint is invalid.
    """
    report, recorded = saved.report, saved.report.right_dataset
    if report.producer == "asset" and not (saved.has_results or recorded.id):
        return None  # the asset failed before it opened the build, so the report has no data
    if build.error:
        return build.error
    if field := find_mismatched_field(recorded, build.info, Strictness.SAME_ORIGIN):
        expected, actual = (getattr(info, field) or "(none)" for info in (recorded, build.info))
        return f"the report records the {field} {expected}, and the build has {actual}"
    if saved.root.stat(FINGERPRINT_PATH):
        return _find_fingerprint_mismatch(_read_fingerprint(saved.root), build)
    if not recorded.id:
        return _NO_PROOF
    return next(filter(None, _iter_json_mismatches(saved, build)), None)


def _read_fingerprint(directory: Root) -> BuildFingerprint:
    try:
        return BuildFingerprint.model_validate_json(directory.read(FINGERPRINT_PATH))
    except ValidationError as error:
        raise DeployError(
            f"{directory / FINGERPRINT_PATH} is not valid: {format_validation_error(error)}"
        ) from error


def _find_fingerprint_mismatch(fingerprint: BuildFingerprint, build: Dataset) -> str | None:
    mismatches = map_concurrently(
        lambda name: _find_table_mismatch(fingerprint.tables[name], build.tables[name], build),
        sorted(fingerprint.tables.keys() & build.tables.keys()),
        build.root.store.limits.tables,
    )
    name_mismatch = _find_name_mismatch("tables", fingerprint.tables, build.tables)
    return next(filter(None, [name_mismatch, *mismatches]), None)


def _find_name_mismatch(
    noun: str, recorded: Collection[str], actual: Collection[str]
) -> str | None:
    if lost_names := sorted({*recorded} - {*actual}):
        return f"the report covers {noun} that the build lacks: {format_list(lost_names)}"
    if gained_names := sorted({*actual} - {*recorded}):
        return f"the build has {noun} that the report does not cover: {format_list(gained_names)}"
    return None


def _find_table_mismatch(
    recorded: TableFingerprint, table: TableSource, build: Dataset
) -> str | None:
    if recorded.schema_digest != compute_schema_digest(table):
        return f"the descriptor's schema for {table.name} has changed"
    if recorded.unstamped_digest:
        if recorded.unstamped_digest == compute_unstamped_digest(table.root, table.files):
            return None
        return f"{table.name} differs in more than {', '.join(STAMPED_COLUMNS)}"
    files = {escape_surrogates(file.name): file for file in table.files}
    if mismatch := _find_name_mismatch("files", recorded.files, files):
        return mismatch
    for name, file in files.items():
        expected = FileMetadata(name=name, version="", **recorded.files[name].model_dump())
        if expected.size != file.size:
            return _describe_size_mismatch(name, expected.size, file.size)
        if not (expected.has_checksum or build.info.id):
            return _NO_PROOF
        if expected.has_checksum and not _matches_checksum(table.root, file, expected):
            return f"{name} does not match the checksum that the report records"
    return None


def _matches_checksum(root: Root, file: FileMetadata, expected: FileMetadata) -> bool:
    """Download `file` only if it is remote and its listed checksums don't show a match."""
    if have_equal_checksums(file, expected):
        return True
    with create_scratch_directory() as scratch:
        if not (path := root.find_local_path(file.name)):
            root.download(file, path := Path(scratch, "copy"))
        try:
            return LocalChecksums(path, file.size).matches_remote_checksum(expected, lambda: None)
        except OSError as error:
            raise DeployError(f"Can't read {root / file.name}: {error.strerror}") from error


def _iter_json_mismatches(saved: SavedReport, build: Dataset) -> Iterator[str | None]:
    """Check a report that has no fingerprint, such as one of format 1.2.0, by its JSON."""
    report = saved.report
    sizes = {table.right_table_name: table.right_table_bytes for table in report.tables.values()}
    if not report.error:  # a failed run may not list every table
        yield _find_name_mismatch("tables", {*sizes, *report.tables_only_in_right}, build.tables)
    tables = dict(build.tables)
    if _has_same_unstamped_rows(saved, build):
        del tables[STAMPED_TABLE]
    for name, table in tables.items():
        if (size := sizes.get(name)) not in (None, table.size_bytes):
            yield _describe_size_mismatch(name, size or 0, table.size_bytes)
    # The files of a downloaded build have the mtime of the download.
    if saved.has_results and report.right_dataset.root == str(build.root):
        report_time = datetime.fromisoformat(report.created).timestamp()
        for name, table in tables.items():
            if was_written_since(table, report_time):
                yield f"{name} was written after the report"
    row_counts = report.unmatched_row_counts
    if new_names := row_counts.keys() & tables.keys() & {*report.tables_only_in_right}:
        from pudl_diff.comparison.unmatched_tables import UnmatchedTableReader

        reader = UnmatchedTableReader(defaults.DEFAULT_MEMORY_LIMIT)
        shapes = reader.read_shapes([tables[name] for name in new_names])
        for name in sorted(new_names):
            if name not in shapes or shapes[name].row_count != row_counts[name]:
                yield f"{name} no longer has the {row_counts[name]:,} rows that the report records"


def _has_same_unstamped_rows(saved: SavedReport, build: Dataset) -> bool:
    """Compare `STAMPED_TABLE` with its row file, which has every row after a version change."""
    table = saved.report.tables.get(STAMPED_TABLE)
    source = build.tables.get(STAMPED_TABLE)
    if not (source and table and table.rows and table.row_diff and table.row_count_diff):
        return False
    summary = table.row_diff.right_only_parquet
    has_all_rows = table.rows.added + table.rows.changed == table.row_count_diff.right_row_count
    if not (summary and has_all_rows and saved.report.options.max_output_rows is None):
        return False
    row_file = saved.root.stat(summary.path)
    digest = row_file and compute_unstamped_digest(saved.root, [row_file])
    return bool(digest) and digest == compute_unstamped_digest(source.root, source.files)


def _describe_size_mismatch(name: str, expected_bytes: int, actual_bytes: int) -> str:
    return (
        f"the report records {expected_bytes:,} bytes for {name}, "
        f"and the build has {actual_bytes:,}"
    )
