"""The anomalies in the HTML report."""

from playwright.sync_api import expect
from support.monthly_updates import compare_monthly_updates

from pudl_diff.views.html import render_html_files


def test_page_charts_anomaly_and_links_to_its_table(open_report_page, tmp_path):
    saved = compare_monthly_updates(tmp_path, {"a": 1, "b": 1000}, column="<b>mwh</b>")
    files = dict(render_html_files(saved))
    for path, content in files.items():
        (tmp_path / "report" / path).parent.mkdir(exist_ok=True)
        (tmp_path / "report" / path).write_bytes(content)

    page = open_report_page(saved, viewport={"width": 375, "height": 800})
    section = page.locator("#anomalies")
    expect(page.locator(".verdict .title")).to_have_text("Possible defects")
    expect(section).to_contain_text("<b>mwh</b> in 2026-06")
    expect(section).to_contain_text("The scale is logarithmic.")
    expect(section.locator("svg line[stroke-dasharray]")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    section.get_by_role("link").click()
    expect(page).to_have_url(page.url.partition("#")[0] + "#table=b")
    expect(page.locator(".findings li").first).to_contain_text("Anomaly: <b>mwh</b>")
