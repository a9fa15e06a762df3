"""Collecting exactly the files to publish: the reports, their index and their archive."""

import hashlib
import shutil
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.datasets.root import Root
from pudl_diff.deploy.layout import EMPTY_ARCHIVE_COMMENT, list_complete_reports, list_report_files
from pudl_diff.deploy.sync import ReportSync
from pudl_diff.errors import DeployError
from pudl_diff.insights.history.file import redact_history
from pudl_diff.report_directory.layout import ARCHIVE_NAME, FINGERPRINT_PATH, REPORTS_DIRECTORY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.redaction import redact_report
from pudl_diff.storage.scratch import create_scratch_directory
from pudl_diff.views.renderers import get_renderers
from pudl_diff.views.report_index import render_index_files


@dataclass(frozen=True)
class StagingDirectory:
    """A scratch directory with the layout of a public prefix."""

    root: Root

    def list_reports(self) -> dict[str, PudlDiffReport]:
        """Return the staged reports, by directory name."""
        return {name: saved.report for name, saved in open_reports(self.root).items()}

    def add_report(self, name: str, saved: SavedReport) -> None:
        """Add a redacted copy of a report: its table files, its fingerprint and new views.

        Raises:
            PudlDiffError: A file is missing, or a row file does not match its recorded hash.
        """
        redact_history(SavedReport(redact_report(saved.report), saved.root)).copy_to(
            self.root / REPORTS_DIRECTORY / name,
            [*get_renderers(html=True), lambda _: _read_fingerprint_file(saved)],
            validate=partial(_require_recorded_hashes, saved),
        )

    def copy_published_report(self, name: str, published: SavedReport) -> None:
        """Replace the staged report `name` with a byte-for-byte copy of `published`.

        Raises:
            DeployError: A file's name leaves the directory, or a row file's hash is wrong.
        """
        staged_path = (self.root / REPORTS_DIRECTORY / name).get_path()
        with create_scratch_directory() as scratch:
            _download_directory(published, directory := Path(scratch, name))
            _require_recorded_hashes(published, Root.at(directory))
            shutil.rmtree(staged_path)
            shutil.move(directory, staged_path)

    def sync_to(
        self,
        target: Root,
        log: Callable[[str], None],
        preserved_reports: Collection[str] = (),
        *,
        dry_run: bool,
    ) -> None:
        """Run a `ReportSync` from this directory to `target`."""
        files = self.root.list_directory(REPORTS_DIRECTORY).files
        index_files = {name: self.root.get_path(name) for name in files}
        ReportSync(self.root, target, log, dry_run, index_files).run(preserved_reports)
        if not dry_run:
            log(f"{target} is up to date")

    def write_index_and_archive(self) -> None:
        """Index and zip the reports. The same files give the same bytes, for reruns."""
        write_index(open_reports(self.root), self.root)
        files = list_report_files(self.root)
        with zipfile.ZipFile(self.root.get_path(ARCHIVE_NAME), "w") as archive:
            if not files:
                archive.comment = EMPTY_ARCHIVE_COMMENT
            for name, file in sorted(files.items()):
                member = zipfile.ZipInfo(name)
                member.file_size = file.size
                member.external_attr = 0o100644 << 16
                if not name.endswith(".parquet"):
                    member.compress_type = zipfile.ZIP_DEFLATED
                with (
                    self.root.get_path(name).open("rb") as source,
                    archive.open(member, "w") as target,
                ):
                    shutil.copyfileobj(source, target)


def open_reports(root: Root) -> dict[str, SavedReport]:
    """Open the finished reports in the `pudl_diff/` of `root`, by directory name."""
    names = list_complete_reports(list_report_files(root))
    return {name: SavedReport.open(root / REPORTS_DIRECTORY / name) for name in names}


def write_index(reports: Mapping[str, SavedReport], scratch: Root) -> dict[str, Path]:
    """Write the index of `reports`, if there are any, and return `ReportSync.index_files`."""
    files = render_index_files(dict(sorted(reports.items()))) if reports else {}
    contents = {f"{REPORTS_DIRECTORY}/{name}": content for name, content in files.items()}
    for name, content in contents.items():
        scratch.write(name, content)
    return {name: scratch.get_path(name) for name in contents}


def _read_fingerprint_file(saved: SavedReport) -> dict[str, bytes]:
    file = saved.root.stat(FINGERPRINT_PATH)
    return {FINGERPRINT_PATH: saved.root.read(file)} if file else {}


def _download_directory(saved: SavedReport, directory: Path) -> None:
    targets = {name: directory / name for name in saved.root.walk()}
    for name, path in targets.items():
        if not path.resolve().is_relative_to(directory):
            raise DeployError(f"{saved.root / name} resolves outside the report {saved.root}")
        path.parent.mkdir(parents=True, exist_ok=True)
    saved.download_files(targets)


def _require_recorded_hashes(saved: SavedReport, copy: Root) -> None:
    for file in (file for table in saved.report.tables.values() for file in table.row_files):
        digest = None
        if copy.stat(file.path):
            with copy.get_path(file.path).open("rb") as content:
                digest = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}"
        if digest != file.hash:
            raise DeployError(
                f"{saved.root / file.path} does not match the hash that its report records: "
                f"expected {file.hash}, got {digest or 'no file'}"
            )
