"""Resolving the asset's settings from its run config and the environment."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pudl_diff.comparison.request import ComparisonRequest
from pudl_diff.config import defaults, environment
from pudl_diff.config.flags import read_flag
from pudl_diff.config.options import ASSET_OPTIONS
from pudl_diff.config.rules import Rules
from pudl_diff.datasets.root import Root
from pudl_diff.errors import SettingsError
from pudl_diff.insights.lineage import read_lineage
from pudl_diff.pudl.builds import Baseline, Build, is_local_build, plan_baselines


@dataclass(frozen=True)
class BuildSettings:
    """What to compare, how, and where the reports go."""

    build: Build
    baselines: list[Baseline]
    right: Root
    right_published_root: str | None
    report_root: Root
    stores_reports_in_build: bool
    """Whether the reports are in `$PUDL_OUTPUT`, and so are published with this build."""
    request: ComparisonRequest
    skips_identical_tables: bool
    """Whether tables with the same bytes in every baseline get no op."""

    @property
    def memory_limit(self) -> int:
        """The limit of each op's process, in bytes."""
        return self.request.memory_limit


@dataclass(frozen=True)
class SettingsResolver:
    """Reads each setting from the run config or, if it is unset there, from the environment."""

    config: Mapping[str, Any]

    def get_skip_reason(self, *, is_only_selection: bool) -> str | None:
        """Return why the asset is disabled, or None if it is enabled.

        Args:
            is_only_selection: Whether the run selects no asset of a host, which enables this one.

        Raises:
            SettingsError: `PUDL_DIFF_RUN` is not a boolean.
        """
        if self.config.get("run") is False:
            return "the run config sets run to false"
        if (is_enabled := read_flag(environment.get_variable_name("run"))) is not None:
            return None if is_enabled else "PUDL_DIFF_RUN is false"
        if self.config.get("run") or is_only_selection:
            return None
        return (
            "nothing enabled it. Set PUDL_DIFF_RUN=true, set run to true in its run config, "
            "or materialize it alone"
        )

    def resolve_settings(self) -> BuildSettings:
        """Resolve every setting, without reading any dataset.

        Raises:
            SettingsError: A setting is invalid. The message names its config key or variable.
        """
        build = Build.from_environment()
        with self._read_setting("fan_out") as fan_out:
            if fan_out not in (None, "all", "changed"):
                raise SettingsError(f"{fan_out!r} is not all or changed")
        right = self.resolve_right_root()
        report_root = self.resolve_report_root()
        is_build_output = right == self._get_output_root("parquet")
        gcs_output = environment.get_gcs_output() if is_build_output else None
        return BuildSettings(
            build=build,
            baselines=self._resolve_baselines(build),
            right=right,
            right_published_root=str(Root.at(gcs_output) / "parquet") if gcs_output else None,
            report_root=report_root,
            stores_reports_in_build=report_root == self._get_output_root("pudl_diff"),
            request=replace(self._create_request(build), is_local_build=is_local_build(right)),
            skips_identical_tables=fan_out == "changed",
        )

    def resolve_report_root(self) -> Root:
        """Return the parent of the report directories."""
        return self._resolve_root("report_root") or self._require_output_root(
            "report_root", "pudl_diff"
        )

    def resolve_right_root(self) -> Root:
        """Return the root of the build's tables."""
        return self._resolve_root("right_root") or self._require_output_root(
            "right_root", "parquet"
        )

    def _resolve_baselines(self, build: Build) -> list[Baseline]:
        public_root = self._resolve_root("public_root") or Root.at(defaults.PUBLIC_ROOT)
        is_overridden = self._is_configured("baselines") and not self._is_configured("left_root")
        left_root = None if is_overridden else self._resolve_root("left_root")
        with self._read_setting("baselines") as baseline_names:
            return plan_baselines(
                build.type, public_root, baseline_names=baseline_names, left_root=left_root
            )

    def _create_request(self, build: Build) -> ComparisonRequest:
        values = {name: self.config[name] for name in ASSET_OPTIONS if self._is_configured(name)}
        values.setdefault("cache", not build.is_complete)
        with self._read_setting("rules") as path:
            values["rules"] = None if path is None else Rules.read(path)
        with self._read_setting("lineage") as path:
            values["lineage"] = None if path is None else read_lineage(Root.at(path))
        with self._read_setting("history") as paths:
            history_roots = [
                Root.at(p) for p in ([paths] if isinstance(paths, str) else paths or ())
            ]
        return replace(ComparisonRequest.from_options(**values), history_roots=history_roots)

    def _resolve_root(self, name: str) -> Root | None:
        with self._read_setting(name) as location:
            return None if location is None else Root.at(location)

    def _get_output_root(self, subdirectory: str) -> Root | None:
        location = environment.get_pudl_output(subdirectory)
        return Root.at(location) if location else None

    def _require_output_root(self, alternative_setting: str, subdirectory: str) -> Root:
        if root := self._get_output_root(subdirectory):
            return root
        raise SettingsError(f"Set PUDL_OUTPUT, or {alternative_setting} in the run config")

    def _is_configured(self, name: str) -> bool:
        return self.config.get(name) is not None

    @contextmanager
    def _read_setting(self, name: str) -> Iterator[Any]:
        """Yield a setting's value, and prefix any error in the block with the value's source."""
        try:
            if self._is_configured(name):
                yield self.config[name]
            else:
                yield environment.get_setting(name)
        except ValueError as error:
            source = name if self._is_configured(name) else environment.get_variable_name(name)
            raise SettingsError(f"{source}: {error}") from error
