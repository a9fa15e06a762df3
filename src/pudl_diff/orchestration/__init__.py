"""Dagster assets, ops, checks, jobs and resources. A host project needs only this factory."""

from pudl_diff.orchestration.asset import pudl_diff_definitions

__all__ = ["pudl_diff_definitions"]
