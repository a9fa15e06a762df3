"""The public form of a report, which has no local path and no credential.

Locations are recorded anew, from a URL or a placeholder and a relative path. A message may quote
any library, so it is public only up to its first path that is under no known root.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.errors import SettingsError
from pudl_diff.storage.base import mask_secrets
from pudl_diff.storage.scratch import SCRATCH_PREFIX, get_scratch_root
from pudl_diff.utilities.formatting import escape_surrogates

LOCAL_BASELINE, LOCAL_BUILD = "<local baseline>", "<local build>"

_SECRET_VARIABLE_PATTERN = re.compile(r"SECRET|TOKEN|PASSWORD|ACCESS_KEY|CREDENTIAL")
_MIN_SECRET_LENGTH = 8
_URL_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/\s@]+@|\?[\w.-]+=[^\s'\")]*")
# A path can contain any character, so nothing shows where it ends.
_LOCAL_PATH_PATTERN = re.compile(r"(?:file://|(?<![\w:/.\]>-]))/[^/\s].*", re.DOTALL)
# What follows a root, as opposed to the rest of a longer name such as `/data/build copy/a`.
_ROOT_END = r"(?=/|[:,;.)'\"]*(?:$|\s[^/]*$)|[:,;]\s)"


def redact_text(text: str, recorded_roots: Mapping[str, str]) -> str:
    """Return a message without credentials and scratch paths.

    Args:
        recorded_roots: The replacement for each root. Unless one of these is a local path, the
            message ends at any other local path.
    """
    # An invalid scratch root contains no scratch file, and may be the error to report.
    with suppress(SettingsError, OSError):
        scratch_prefix = re.escape(f"{get_scratch_root()}/{SCRATCH_PREFIX}")
        text = re.sub(scratch_prefix + r"[^\s'\"]*", "<scratch>", text)
    if roots := "|".join(map(re.escape, sorted(recorded_roots, key=len, reverse=True))):
        pattern = rf"(?<![\w./-])(?:file://)?({roots}){_ROOT_END}"
        text = re.sub(pattern, lambda match: recorded_roots[match[1]], text)
    secrets = (
        value
        for name, value in os.environ.items()
        if _SECRET_VARIABLE_PATTERN.search(name) and len(value) >= _MIN_SECRET_LENGTH
    )
    text = _URL_CREDENTIALS_PATTERN.sub("", mask_secrets(text, secrets))
    if not any(map(_is_local, recorded_roots.values())):
        text = _LOCAL_PATH_PATTERN.sub("<local path>", text)
    return escape_surrogates(text)


def redact_report(
    report: PudlDiffReport, other_placeholders: Mapping[str, str] | None = None
) -> PudlDiffReport:
    """Return the public form of `report`.

    Args:
        other_placeholders: The replacement for each further root that a message may name.
    """
    left, right = report.left_dataset, report.right_dataset
    other_roots = {
        root: name for root, name in (other_placeholders or {}).items() if _is_local(root)
    }
    sides = {left.root: LOCAL_BASELINE, right.root: LOCAL_BUILD}
    roots = other_roots | {root: name for root, name in sides.items() if _is_local(root)}

    def get_public_location(location: str, root: str, placeholder: str) -> str:
        if not _is_local(location):
            return _URL_CREDENTIALS_PATTERN.sub("", location)
        is_under_root = f"{location}/".startswith(f"{root}/")
        return placeholder + (location.removeprefix(root) if is_under_root else "")

    def redact_reasons(reasons: dict[str, str]) -> dict[str, str]:
        return {path: redact_text(reason, roots) for path, reason in reasons.items()}

    tables = {
        name: table.model_copy(
            update={
                "left_table_path": get_public_location(
                    table.left_table_path, left.root, LOCAL_BASELINE
                ),
                "right_table_path": get_public_location(
                    table.right_table_path, right.root, LOCAL_BUILD
                ),
                "error": table.error and redact_text(table.error, roots),
                "warning_details": [
                    warning.model_copy(update={"message": redact_text(warning.message, roots)})
                    for warning in table.warning_details
                ],
            }
        )
        for name, table in report.tables.items()
    }
    history = report.history and report.history.model_copy(
        update={"warnings": [redact_text(text, other_roots) for text in report.history.warnings]}
    )
    return report.model_copy(
        update={
            "history": history,
            "left_dataset": left.model_copy(
                update={"root": get_public_location(left.root, left.root, LOCAL_BASELINE)}
            ),
            "right_dataset": right.model_copy(
                update={"root": get_public_location(right.root, right.root, LOCAL_BUILD)}
            ),
            "skipped_in_left": redact_reasons(report.skipped_in_left),
            "skipped_in_right": redact_reasons(report.skipped_in_right),
            "tables": tables,
            "error": report.error and redact_text(report.error, roots),
        }
    )


def _is_local(location: str) -> bool:
    return location.startswith(("/", "file://"))
