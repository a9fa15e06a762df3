# /// script
# [tool.marimo.display]
# theme = "system"
# ///

# A cell's last expression is its output.
# ruff: noqa: B018

import marimo

__generated_with = "0.23.11"
app = marimo.App(width="medium", app_title="PUDL Diff")


@app.cell(hide_code=True)
def _():
    # No cell calls `mo.stop`, which would put a notice in every cell that depends on it.
    # Instead `diff` and `detail` are None when there is nothing to show.
    import marimo as mo

    import pudl_diff
    from pudl_diff.errors import PudlDiffError
    from pudl_diff.insights.explanation import Explanation
    from pudl_diff.insights.history.summary import HistoryView
    from pudl_diff.views.detail import TableDetail
    from pudl_diff.views.notebook import form as notebook_form
    from pudl_diff.views.notebook import outputs as notebook_history
    from pudl_diff.views.notebook import outputs as views

    return (
        Explanation,
        HistoryView,
        PudlDiffError,
        TableDetail,
        mo,
        notebook_form,
        notebook_history,
        pudl_diff,
        views,
    )


@app.cell(hide_code=True)
def _(notebook_form):
    arguments = notebook_form.parse_notebook_arguments()
    return (arguments,)


@app.cell(hide_code=True)
def _(arguments, mo, notebook_form):
    source_form = notebook_form.build_input_form(arguments)
    mo.vstack([mo.md("# PUDL Diff"), source_form])
    return (source_form,)


@app.cell(hide_code=True)
def _(PudlDiffError, arguments, notebook_form, pudl_diff, source_form, views):
    diff, initial_table, _message = None, "", None
    try:
        _inputs = notebook_form.validate_inputs(source_form.value or arguments)
        if _inputs.report:
            _diff = pudl_diff.open_report(_inputs.report)
            notebook_form.require_compared_table(_diff.report, _inputs.table)
            diff, initial_table = _diff, _inputs.table
        elif _inputs.left:
            _tables = [_inputs.table] if _inputs.table else []
            diff = pudl_diff.compare_datasets(_inputs.left, _inputs.right, tables=_tables)
        else:
            _message = views.render_note("Name a report, or two roots.")
    except PudlDiffError as error:
        _message = views.render_error(error)
    _message
    return diff, initial_table


@app.cell(hide_code=True)
def _(Explanation, diff, views):
    explanation = None if diff is None else Explanation(diff.saved)
    explanation and views.render_overview(explanation)
    return (explanation,)


@app.cell(hide_code=True)
def _(explanation, views):
    explanation and views.render_change_groups(explanation)
    return


@app.cell(hide_code=True)
def _(explanation, views):
    explanation and views.render_table_list(explanation)
    return


@app.cell(hide_code=True)
def _(HistoryView, diff, notebook_history):
    history = None if diff is None else HistoryView.read(diff.saved)
    history and notebook_history.render_history(history)
    return (history,)


@app.cell(hide_code=True)
def _(explanation, initial_table, views):
    table_dropdown = explanation and views.build_table_dropdown(explanation, initial_table)
    None if table_dropdown is None else views.render_section("One table", table_dropdown)
    return (table_dropdown,)


@app.cell(hide_code=True)
def _(TableDetail, diff, explanation, table_dropdown, views):
    detail = None if table_dropdown is None else TableDetail.read(diff.saved, table_dropdown.value)
    detail and views.render_table_view(explanation, detail)
    return (detail,)


@app.cell(hide_code=True)
def _(detail, history, notebook_history):
    detail and notebook_history.render_table_history(history, detail.name)
    return


@app.cell(hide_code=True)
def _(detail, mo, views):
    sample = detail and detail.sample
    column_dropdown = sample and views.build_column_dropdown(sample)
    grouping_dropdown = sample and views.build_grouping_dropdown(sample)
    mapping_text = mo.ui.text_area(placeholder='{"BIT": "coal", "SUB": "coal"}', full_width=True)
    unchanged_switch = mo.ui.switch(label="Include unchanged rows from the original table")
    _controls = [column_dropdown, grouping_dropdown, unchanged_switch]
    sample and views.render_section(
        "One column", mo.hstack(_controls, justify="start", wrap=True, gap=1.5)
    )
    return column_dropdown, grouping_dropdown, mapping_text, sample, unchanged_switch


@app.cell(hide_code=True)
def _(grouping_dropdown, mapping_text, sample, views):
    mapping_text if sample and grouping_dropdown.value is views.GroupingMode.MAPPING else None
    return


@app.cell(hide_code=True)
def _(detail, diff, unchanged_switch, views):
    unchanged = _note = None
    if unchanged_switch.value:
        unchanged, _note = views.load_unchanged_rows(diff.saved, detail.name)
    _note
    return (unchanged,)


@app.cell(hide_code=True)
def _(column_dropdown, grouping_dropdown, mapping_text, sample, unchanged, views):
    sample and views.render_column_figures(
        sample, column_dropdown.value, unchanged, grouping_dropdown.value, mapping_text.value
    )
    return


@app.cell(hide_code=True)
def _(detail, diff, views):
    detail and views.render_rows_view(diff.saved, detail)
    return


@app.cell
def _(PudlDiffError, detail, diff, views):
    left = right = joined = pairs = _summary = None
    if detail and detail.table.rows:
        try:
            _table = diff[detail.name]
            left, right = _table.left_only("lazy"), _table.right_only("lazy")
            if detail.table.key_columns:
                joined = _table.changed("lazy")
            if detail.profile and detail.profile.inferred_pairs:
                pairs = _table.inferred_pairs("lazy")
            _frames = {"left": left, "right": right, "joined": joined, "pairs": pairs}
            _summary = views.render_variables(diff.saved, detail, _frames)
        except PudlDiffError as error:
            _summary = views.render_error(error)
    _summary
    return joined, left, pairs, right


if __name__ == "__main__":
    app.run()
