"""A table's differences as typed findings, each with its sentence."""

from pudl_diff.insights.findings.model import Finding, FindingKind
from pudl_diff.insights.findings.table import describe_table_changes, list_findings

__all__ = ["Finding", "FindingKind", "describe_table_changes", "list_findings"]
