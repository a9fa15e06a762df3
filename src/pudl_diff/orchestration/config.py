"""The asset's run config. `builds.settings` validates it and applies defaults."""

from typing import Any

import dagster as dg
from pydantic import Field

from pudl_diff.config import defaults


class PudlDiffConfig(dg.Config):
    """Settings for one run. Each overrides its environment variable."""

    run: bool | None = Field(
        None, description="Enable or disable the comparison. PUDL_DIFF_RUN=false also disables it."
    )
    baselines: str | None = Field(
        None, description="nightly, stable or both. Default: PUDL_DIFF_BASELINES, or by build type."
    )
    left_root: str | None = Field(
        None, description="Compare with this root alone. Default: PUDL_DIFF_LEFT_ROOT."
    )
    public_root: str | None = Field(
        None,
        description="The root that contains nightly/ and stable/. "
        f"Default: PUDL_DIFF_PUBLIC_ROOT, or {defaults.PUBLIC_ROOT}.",
    )
    right_root: str | None = Field(
        None, description="The new tables. Default: PUDL_DIFF_RIGHT_ROOT, or $PUDL_OUTPUT/parquet."
    )
    report_root: str | None = Field(
        None,
        description="The directory or bucket prefix for the report directories. "
        "Default: PUDL_DIFF_REPORT_ROOT, or $PUDL_OUTPUT/pudl_diff.",
    )
    rules: str | None = Field(
        None, description="The path of a rules file. Default: PUDL_DIFF_RULES."
    )
    tables: list[str] | None = Field(None, description="Names or globs of the tables to compare.")
    exclude: list[str] | None = Field(None, description="Names or globs of tables to leave out.")
    where: str | None = Field(
        None, description="A SQL condition: compare only the rows that match it."
    )
    columns: list[str] | None = Field(None, description="Compare only these columns, and the key.")
    rename_columns: dict[str, str] | None = Field(
        None, description="The new name of each renamed column, by its old name."
    )
    lineage: str | None = Field(
        None, description="A JSON lineage file. Default: PUDL_DIFF_LINEAGE, or the asset graph."
    )
    history: list[str] | None = Field(
        None, description="Further locations of earlier reports. Default: PUDL_DIFF_HISTORY."
    )
    fan_out: str | None = Field(
        None,
        description="all, or changed to start no op for a table whose bytes are unchanged. "
        "Default: PUDL_DIFF_FAN_OUT, or all.",
    )
    allow_missing_tables: bool | None = Field(
        None, description="Count a table that the right side lacks as not built, not as dropped."
    )
    rtol: float | None = Field(
        None, description=f"Relative float tolerance. Default: {defaults.DEFAULT_RTOL}."
    )
    atol: float | None = Field(
        None, description=f"Absolute float tolerance. Default: {defaults.DEFAULT_ATOL}."
    )
    memory_limit: Any = Field(
        None, description="Per table op, in bytes or as a size such as 4GB. Default: 2GB."
    )
    max_output_rows: int | None = Field(
        None, description="Maximum rows in each row file. Default: no limit."
    )
