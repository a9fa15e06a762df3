"""HTML fragments shared by the HTML report and the notebook. Jinja escapes every value."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pudl_diff.dataset_report.dataset import PudlDiffReport
from pudl_diff.insights.findings import Finding, list_findings
from pudl_diff.insights.findings.schema import list_schema_changes
from pudl_diff.insights.summary import ReportSummary, describe_omitted_columns, format_headline
from pudl_diff.pudl import links
from pudl_diff.report_directory.layout import REPORT_JSON
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.utilities.formatting import escape_control_characters, format_count, format_list
from pudl_diff.utilities.labels import format_label
from pudl_diff.views.charts.figure import COLORS, SIGNS
from pudl_diff.views.detail import TableDetail
from pudl_diff.views.html.row_coverage import describe_row_files
from pudl_diff.views.html.row_data import serialize_row_grids
from pudl_diff.views.html.row_grids import read_row_grids

ROW_SCRIPTS = ("row_data.js", "row_export.js", "lookalikes.js", "grid.js", "rows.js")


def read_assets(*names: str) -> Markup:
    """Concatenate the scripts or style sheets `names` of the assets directory, for inlining."""
    directory = files("pudl_diff.views.html") / "assets"
    return Markup("".join((directory / name).read_text(encoding="utf-8") for name in names))


def render_template(template: str, **values: Any) -> Markup:
    """Render the asset `template` with the variables `values`.

    Raises:
        jinja2.UndefinedError: The template uses a variable that `values` lacks.
    """
    return Markup(_get_environment().get_template(template).render(**values))


def build_stylesheet(*extra_names: str) -> Markup:
    """Concatenate the color variables, fragments.css and the style sheets `extra_names`."""
    declarations = "".join(f"--{kind}: {color};" for kind, color in COLORS.items())
    return Markup(f".pudl-diff {{{declarations}}}") + read_assets("fragments.css", *extra_names)


def render_verdict(report: PudlDiffReport, highlights: str = "") -> Markup:
    """Render the verdict, the markup `highlights`, the uncompared tables and the skipped paths."""
    return render_template(
        "verdict.html",
        report=report,
        headline=format_headline(report),
        highlights=highlights,
        summary=ReportSummary(report),
        has_omitted_columns=bool(describe_omitted_columns(report)),
    )


def render_provenance(report: PudlDiffReport, base_url: str | None = "") -> Markup:
    """Render the root and the build of each side.

    Args:
        report: The report.
        base_url: The report directory's URL, "" for relative file links, or None for none.
    """
    return render_template(
        "provenance.html",
        report=report,
        build_commit_link=links.build_commit_link,
        commit_range_link=links.build_commit_range_link(report),
        json_link=None
        if base_url is None
        else links.build_file_link("JSON report", REPORT_JSON, base_url),
    )


def render_table(
    report: PudlDiffReport,
    detail: TableDetail,
    base_url: str | None = "",
    findings: list[Finding] | None = None,
) -> Markup:
    """Render a table's status, links, findings and schema changes.

    Args:
        report: The report that contains the table.
        detail: The table.
        base_url: As for `render_provenance`.
        findings: Those from an `Explanation`. The default is those of the table alone.
    """
    table = detail.table
    row_files = [
        links.build_file_link(text, file.path, base_url)
        for file, text in describe_row_files(report, detail.name)
        if base_url is not None
    ]
    if base_url is not None and detail.profile and (path := detail.profile.crosswalk_path):
        row_files.append(links.build_file_link("Crosswalk of old and new ids", path, base_url))
    return render_template(
        "table.html",
        name=detail.name,
        table=table,
        links=links.build_table_links(report, detail.name) + row_files,
        findings=findings or list_findings(table, detail.profile, report.options),
        schema=list(list_schema_changes(table, detail.profile)),
    )


def render_rows(saved: SavedReport, detail: TableDetail, max_cells: int) -> Markup:
    """Render about `max_cells` cells of a table's differing rows as a document for an iframe."""
    schema = detail.table.schema_diff
    max_rows = max_cells // max(schema.right_column_count if schema else 0, 1)
    rows = serialize_row_grids(read_row_grids(saved, detail, max_rows))
    return render_template(
        "rows.html",
        data={"name": detail.name, "rows": rows, "reportDirectory": str(saved.root)},
        styles=build_stylesheet("page.css", "rows.css"),
        script=read_assets("dom.js", *ROW_SCRIPTS),
    )


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pudl_diff.views.html", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "format_label": format_label,
        "escape_control_characters": escape_control_characters,
        "format_count": format_count,
        "format_list": format_list,
        "format_integer": "{:,}".format,
    }
    environment.globals["signs"] = SIGNS
    return environment
