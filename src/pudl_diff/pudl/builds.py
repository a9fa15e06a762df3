"""The build that is being compared, as PUDL's variables describe it, and its baselines."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from pudl_diff.config import environment
from pudl_diff.datasets.root import Root
from pudl_diff.errors import SettingsError
from pudl_diff.pudl.tags import BuildType, parse_build_id_type, parse_build_type

_PREFIXES = {"nightly": ["nightly"], "stable": ["stable"], "both": ["nightly", "stable"]}
# A release gets its report from the deploy, which knows the permanent roots.
_DEFAULT_BASELINES: dict[BuildType, list[str]] = {
    "nightly": _PREFIXES["both"],
    "branch": _PREFIXES["both"],
    "stable": [],
    "local": _PREFIXES["nightly"],
}


class Baseline(NamedTuple):
    """A left dataset's root, and its name in logs and metadata."""

    name: str
    root: Root


def plan_baselines(
    build: BuildType,
    public_root: Root,
    *,
    baseline_names: str | None = None,
    left_root: Root | None = None,
) -> list[Baseline]:
    """Select `left_root` if given, and otherwise prefixes of `public_root`.

    Args:
        baseline_names: `nightly`, `stable` or `both`. None selects the default for `build`.

    Raises:
        SettingsError: `baseline_names` has another value.
    """
    if baseline_names is not None and baseline_names not in _PREFIXES:
        raise SettingsError(f"{baseline_names!r} is not nightly, stable or both")
    if left_root:
        return [Baseline("baseline", left_root)]
    prefixes = _PREFIXES[baseline_names] if baseline_names else _DEFAULT_BASELINES[build]
    return [Baseline(prefix, public_root / prefix) for prefix in prefixes]


@dataclass(frozen=True)
class Build:
    """A build's git tag and ID. A local build has neither."""

    git_tag: str | None = None
    build_id: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """Read `GIT_TAG` and `BUILD_ID`."""
        return cls(environment.get_git_tag(), environment.get_build_id())

    @property
    def type(self) -> BuildType:
        """The build type, from the git tag or, without one, from the build ID."""
        return (
            parse_build_type(self.git_tag) if self.git_tag else parse_build_id_type(self.build_id)
        )

    @property
    def is_complete(self) -> bool:
        """Whether the build writes every table, so that a missing table counts as dropped."""
        return {parse_build_type(self.git_tag), parse_build_id_type(self.build_id)} != {"local"}


def is_local_build(right: Root) -> bool:
    """Return whether `right` is `$PUDL_OUTPUT/parquet` of a build that may lack some tables."""
    location = environment.get_pudl_output("parquet")
    if not location or Build.from_environment().is_complete:
        return False
    return right == Root.at(location)
