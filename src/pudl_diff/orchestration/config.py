"""The asset's run config. `pipeline.settings` validates it and applies defaults."""

from collections.abc import Iterable
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from pudl_diff.config import defaults
from pudl_diff.config.options import ASSET_OPTIONS, RunOptions, get_option_type

# The options that a run config gives in another form than the model's.
_CONFIG_TYPES = {"rules": str, "memory_limit": Any}
_CONFIG_DESCRIPTIONS = {
    "rules": "The path of a rules file. Default: PUDL_DIFF_RULES.",
    "fail_on": "anomaly makes a failure of the no_anomalies check an error instead of a warning. "
    "Default: difference.",
    "lineage": "A JSON lineage file. Default: PUDL_DIFF_LINEAGE, or the asset graph.",
    "history": "Further locations of earlier reports. Default: PUDL_DIFF_HISTORY.",
    "cache": "Whether downloads go through the persistent cache. Default: only in a local build.",
}


def create_options_config(names: Iterable[str]) -> type[dg.Config]:
    """Return a base class with an optional config field for each of the `RunOptions` in `names`."""
    fields: dict[str, Any] = {}
    for name in names:
        option = RunOptions.model_fields[name]
        default = f" Default: {option.default}." if option.default else ""
        description = _CONFIG_DESCRIPTIONS.get(name, f"{option.description}{default}")
        config_type = _CONFIG_TYPES.get(name) or get_option_type(name)
        annotation = Any if config_type is Any else config_type | None
        fields[name] = (annotation, Field(None, description=description))
    return create_model("OptionsConfig", __base__=dg.Config, **fields)


class PudlDiffConfig(create_options_config(ASSET_OPTIONS)):  # type: ignore[misc]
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
    fan_out: str | None = Field(
        None,
        description="all, or changed to start no op for a table whose bytes are unchanged. "
        "Default: PUDL_DIFF_FAN_OUT, or all.",
    )
