"""Time each feature through the command, the Python API and the Dagster job, at several sizes.

python -m benchmarks.features [ROW_COUNT ...]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.feature_inputs import RELEASE_TAGS, write_feature_inputs

DEFAULT_ROW_COUNTS = 200_000, 2_000_000, 20_000_000
SEED = 23
_JOB = Path(__file__).with_name("dagster_job.py")
_DEPLOY_JOB = """
from pudl_diff.orchestration.deploy_job import pudl_diff_deploy
pudl_diff_deploy.execute_in_process({{"ops": {{"deploy_reports": {{"config": {config!r}}}}}}})
"""


class Interfaces(NamedTuple):
    """The arguments that run one feature through each interface, or None where it has none."""

    command: list | None
    api: list | None
    job: list | None = None


def build_command(program, *arguments):
    return [Path(sys.executable).with_name(program), *arguments]


def build_script(code):
    return [sys.executable, "-c", f"import pudl_diff\n{code}"]


def build_comparison(left, right, output, *, has_job=True, **settings):
    """Return a comparison with `settings`, which are named as in the Python API."""
    options, paths = [], [str(path) for path in (left, right)]
    for name, value in settings.items():
        option = {"columns": "--column"}.get(name, f"--{name.replace('_', '-')}")
        options += [option] if value is True else [option, value]
    call = f"pudl_diff.compare_datasets(*{paths}, output={str(output)!r}, **{settings})"
    config = {n: [v] if n in ("columns", "history") else v for n, v in settings.items()}
    config.pop("html", None)  # the job always writes it
    return Interfaces(
        build_command("pudl_diff", "-l", left, "-r", right, "-o", output, *options),
        build_script(f"assert {call}.verdict != 'error'"),
        [sys.executable, _JOB, left, right, output, "--config", json.dumps(config)]
        if has_job
        else None,
    )


def list_comparisons(inputs, output, report):
    directory, left, right = inputs.directory, inputs.left, inputs.right

    def compare(right=right, left=left, **settings):
        return build_comparison(left, right, output, **settings)

    read_frames = ", ".join(f"pl.read_parquet('{root}/table.parquet')" for root in (left, right))
    key = ["plant_id", "unit_id", "operating_datetime_utc"]
    return {
        "Comparison": compare(),
        "HTML report": compare(html=True),
        "`where`, half of the rows": compare(where=f"plant_id < {inputs.median_plant_id}"),
        "One selected column": compare(columns="hours_0"),
        "`check_keys`": compare(check_keys=True, has_job=False),
        "A rule with a condition": compare(rules=str(directory / "rules.toml")),
        "Lineage": compare(lineage=str(directory / "lineage.json")),
        "Earlier history": compare(history=str(report)),
        "Inferred column rename": compare(directory / "renamed_column"),
        "Inferred table rename": compare(directory / "renamed_table"),
        "Inferred key edits": compare(directory / "recoded_key"),
        "Hive partitions": compare(directory / "partitioned"),
        "Two zip archives": compare(directory / "right.zip", directory / "left.zip"),
        "Two Polars frames, read first": Interfaces(
            None,
            build_script(
                f"import polars as pl\npudl_diff.compare_tables({read_frames}, key={key})"
            ),
        ),
    }


def list_report_uses(inputs, output, report):
    def use_report(arguments, code):
        return Interfaces(
            build_command("pudl_diff", "--from-report", report, *arguments),
            build_script(f"pudl_diff.open_report('{report}'){code}"),
        )

    plant_id, rules = inputs.median_plant_id, output.with_name("suggested.toml")
    condition = f"plant_id = {plant_id}"
    deploy = {
        "git_tag": RELEASE_TAGS[1],
        "environment": "staging",
        "outputs": str(inputs.right.parent),
        "public_root": str(inputs.left.parent),
        "buckets": [str(inputs.directory / "bucket")],
    }
    return {
        "Saved report, as Markdown": use_report(["--format", "markdown"], ".to_markdown()"),
        "Saved report, suggested rules": use_report(["--suggest-rules", rules], ".suggest_rules()"),
        "Saved report, rows": use_report(["table"], "['table'].side_by_side()"),
        "Saved report, rows with `where`": use_report(
            ["table", "--where", condition], f"['table'].side_by_side(where={condition!r})"
        ),
        "History of a key": Interfaces(
            build_command("pudl_diff_history", report, "--key", f"plant_id={plant_id}"),
            build_script(f"pudl_diff.open_history('{report}').render(key=dict({condition}))"),
        ),
        "Deploy of a release": Interfaces(
            build_command(
                *("pudl_diff_deploy", deploy["git_tag"], "--environment", deploy["environment"]),
                *("--outputs", deploy["outputs"], "--public-root", deploy["public_root"]),
                *("--bucket", *deploy["buckets"]),
            ),
            build_script(f"from pudl_diff.deploy.run import run_deploy\nrun_deploy(**{deploy})"),
            build_script(_DEPLOY_JOB.format(config=deploy)),
        ),
    }


def measure_seconds(command, output):
    """Run `command`, then delete what it wrote so that no later one can reuse it."""
    start_time = time.perf_counter()
    process = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - start_time
    has_differences = process.returncode == 1 and Path(command[0]).name == "pudl_diff"
    if process.returncode and not has_differences:
        sys.exit(f"{command} exited with code {process.returncode}:\n{process.stderr}")
    for path in (output, *output.parent.glob("b*/**/pudl_diff")):
        shutil.rmtree(path, ignore_errors=True)
    return seconds


def measure_features(row_count):
    """Return the seconds of each feature in each interface that has it."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs = write_feature_inputs(Path(scratch), row_count, SEED)
        output, report = Path(scratch, "output"), Path(scratch, "report")
        case = inputs.untagged
        measure_seconds(build_comparison(case.left, case.right, report).command, output)
        features = list_comparisons(inputs, output, report)
        features |= list_report_uses(inputs, output, report)
        return {
            name: [command and measure_seconds(command, output) for command in interfaces]
            for name, interfaces in features.items()
        }


def main(row_counts):
    results = [measure_features(row_count) for row_count in row_counts]
    print(f"Seconds at {' / '.join(f'{count:,}' for count in row_counts)} rows\n")
    print("| Feature | Command | API | Job |\n|---|---|---|---|")
    for name in results[0]:
        cells = (
            " / ".join(f"{value:.1f}" for value in seconds if value)
            for seconds in zip(*(result[name] for result in results), strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or DEFAULT_ROW_COUNTS)
