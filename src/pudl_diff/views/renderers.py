"""Selection of the renderers that write files into a report directory."""

from pudl_diff.comparison.assemble import Renderer
from pudl_diff.report_directory.layout import REPORT_SUMMARY
from pudl_diff.report_directory.reader import SavedReport
from pudl_diff.report_directory.writer import FileContents, ReportDirectory
from pudl_diff.storage.base import TEXT_FILE_ENCODING
from pudl_diff.views.text.markdown import render_markdown_files
from pudl_diff.views.text.release_notes import render_release_notes_files


def get_renderers(*, html: bool) -> list[Renderer]:
    """Return the summaries' renderers and, if `html`, the HTML one, which is slow to import."""
    renderers: list[Renderer] = [_render_markdown_views, render_text_files]
    if html:
        from pudl_diff.views.html import render_html_files
        from pudl_diff.views.html.vega_bundle import start_vega_bundling

        start_vega_bundling()  # it overlaps with the comparison
        renderers.append(render_html_files)
    return renderers


def _render_markdown_views(saved: SavedReport) -> FileContents:
    return {**render_markdown_files(saved), **render_release_notes_files(saved)}


def render_text_files(saved: SavedReport) -> FileContents:
    """Render the plain-text summary, unless a file that no run wrote has its name.

    Scripts redirect the command's output to that name, which must not fail a run.
    """
    if ReportDirectory(saved.root).is_untracked_file(REPORT_SUMMARY):
        return {}
    from pudl_diff.views.text.terminal import format_report

    return {REPORT_SUMMARY: f"{format_report(saved)}\n".encode(TEXT_FILE_ENCODING)}
