"""The HTML of what a report's tables have in common, for the page and the notebook."""

from markupsafe import Markup

from pudl_diff.insights.explanation import Explanation
from pudl_diff.views.html.fragments import render_template


def render_shared_changes(explanation: Explanation) -> Markup:
    """Render the change groups and the most affected entities. Empty if there are neither."""
    groups = explanation.groups
    entities = [e for e in explanation.entities if e.name or len(e.row_counts) > 1]
    parts = [
        render_template("groups.html", groups=groups) if groups else "",
        render_template("entities.html", entities=entities) if entities else "",
    ]
    return Markup().join(parts)
