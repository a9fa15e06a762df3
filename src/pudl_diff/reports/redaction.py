"""Removing local paths and credentials from a report that may be published."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pudl_diff.dataset_report import PudlDiffReport
from pudl_diff.errors import SettingsError
from pudl_diff.formatting import escape_surrogates
from pudl_diff.storage.scratch import SCRATCH_PREFIX, get_scratch_root
from pudl_diff.storage.secrets import mask_secrets

LOCAL_BASELINE, LOCAL_BUILD = "<local baseline>", "<local build>"

_SECRET_VARIABLE_PATTERN = re.compile(r"SECRET|TOKEN|PASSWORD|ACCESS_KEY|CREDENTIAL")
_MIN_SECRET_LENGTH = 8
_URL_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/\s@]+@|\?[\w.-]+=[^\s'\")]*")
_LOCAL_DIRECTORY_PATTERN = re.compile(r"(?<![\w:/.\]>-])(?:/[^/\s'\"]+)+/(?=[^/\s'\"])")


@dataclass(frozen=True)
class Redactor:
    """The values to remove from text. Only `from_environment` reads the environment."""

    secrets: tuple[str, ...] = ()
    scratch_root: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """Collect the scratch root, and the values of the variables named like credentials."""
        secrets = tuple(
            value
            for name, value in os.environ.items()
            if _SECRET_VARIABLE_PATTERN.search(name) and len(value) >= _MIN_SECRET_LENGTH
        )
        # An invalid scratch root contains no scratch file, and may be the error to report.
        with suppress(SettingsError, OSError):
            return cls(secrets, str(get_scratch_root()))
        return cls(secrets)

    def redact_text(self, text: str, recorded_roots: Mapping[str, str]) -> str:
        """Return `text` without scratch paths and credentials.

        Args:
            text: An error message, warning or path.
            recorded_roots: The replacement for each root that was read. Unless one of them is
                a local path, any other local path in `text` is reduced to its base name.
        """
        if self.scratch_root:
            scratch_prefix = re.escape(f"{self.scratch_root}/{SCRATCH_PREFIX}")
            text = re.sub(scratch_prefix + r"[^\s'\"]*", "<scratch>", text)
        for root in sorted(recorded_roots, key=len, reverse=True):
            text = text.replace(root, recorded_roots[root])
        text = _URL_CREDENTIALS_PATTERN.sub("", mask_secrets(text, self.secrets))
        if all("://" in root for root in recorded_roots.values()):
            text = _LOCAL_DIRECTORY_PATTERN.sub("", text)
        return escape_surrogates(text)


def redact_text(text: str, recorded_roots: Mapping[str, str]) -> str:
    """Apply `Redactor.redact_text` with this process's secrets."""
    return Redactor.from_environment().redact_text(text, recorded_roots)


def redact_report(
    report: PudlDiffReport, other_placeholders: Mapping[str, str] | None = None
) -> PudlDiffReport:
    """Return `report` with its messages redacted, and a placeholder for each local root.

    Args:
        report: The report to redact.
        other_placeholders: The replacement for each further root that a message may name. Any
            other local path is reduced to its base name.
    """
    redactor = Redactor.from_environment()
    left, right = report.left_dataset, report.right_dataset
    placeholders = {
        **(other_placeholders or {}),
        left.root: LOCAL_BASELINE,
        right.root: LOCAL_BUILD,
    }
    local_roots = [root for root in placeholders if root.startswith(("/", "file://"))]

    def redact_field(text: str) -> str:
        for root in sorted(local_roots, key=len, reverse=True):
            # Skip a match that is only the end of a URL, or the start of another name.
            text = re.sub(rf"(?<![\w./-]){re.escape(root)}(?![\w-])", placeholders[root], text)
        if scratch_root := redactor.scratch_root:
            text = re.sub(rf"(?<![\w./-]){re.escape(scratch_root)}(?![\w/-])", "<scratch>", text)
        return redactor.redact_text(text.replace("file://", ""), {})

    def redact_paths(reasons: dict[str, str]) -> dict[str, str]:
        return {redact_field(path): redact_field(reason) for path, reason in reasons.items()}

    tables = {
        name: table.model_copy(
            update={
                "left_table_path": redact_field(table.left_table_path),
                "right_table_path": redact_field(table.right_table_path),
                "error": table.error and redact_field(table.error),
                "warning_details": [
                    warning.model_copy(update={"message": redact_field(warning.message)})
                    for warning in table.warning_details
                ],
            }
        )
        for name, table in report.tables.items()
    }
    history = report.history and report.history.model_copy(
        update={"warnings": [redact_field(warning) for warning in report.history.warnings]}
    )
    return report.model_copy(
        update={
            "history": history,
            "left_dataset": left.model_copy(update={"root": redact_field(left.root)}),
            "right_dataset": right.model_copy(update={"root": redact_field(right.root)}),
            "skipped_in_left": redact_paths(report.skipped_in_left),
            "skipped_in_right": redact_paths(report.skipped_in_right),
            "tables": tables,
            "error": report.error and redact_field(report.error),
        }
    )
