import pytest

from pudl_diff.config.options import DiffOptions, RunOptions
from pudl_diff.errors import SettingsError


def test_parse_normalizes_user_input(tmp_path):
    (path := tmp_path / "rules.toml").write_text('[tables.plants]\nignore = ["notes"]\n')
    options = RunOptions.parse(
        key="id", tables=("plants",), max_compare_rows=0, rules=path, memory_limit="4GB"
    )
    assert (options.key, options.tables, options.max_compare_rows) == (["id"], ["plants"], None)
    assert options.rules.tables["plants"].ignore == ["notes"]
    assert options.memory_limit == 4_000_000_000


def test_parse_rejects_unknown_key_that_stored_options_ignore():
    with pytest.raises(SettingsError, match=r"'rtoll'\. Did you mean 'rtol'"):
        RunOptions.parse(rtoll=0.1)
    assert DiffOptions.model_validate({"rtoll": 0.1}) == DiffOptions()
