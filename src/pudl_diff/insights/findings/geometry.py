"""The wording of the changes of a geometry column."""

from pudl_diff.dataset_report.geometry import GeometryChange
from pudl_diff.insights.findings.constants import format_number, format_upper_bound
from pudl_diff.utilities.formatting import format_list


def describe_geometry_change(change: GeometryChange, *, is_sampled: bool) -> str:
    """Return a clause such as `Point geometry moved by about 111 m (inferred)`."""
    text = f"{format_list(change.left_types, 3)} geometry"
    if change.retyped_count:
        text += f" changed type in {change.retyped_count:,}"
        text += f" (now {format_list(change.right_types, 3)}) and"
    median, maximum = change.median_distance, change.max_distance
    if median is None or maximum is None:
        text += " changed by an unknown distance"
    elif maximum == 0:
        text += " kept its horizontal position"
    else:
        unit: str = change.unit or "coordinate units"
        scale = 1
        if change.unit and median >= 1000:
            unit, scale = "km", 1000
        typical = format_number(median / scale, 3)
        if typical == format_number(maximum / scale, 3):
            text += f" moved by {'about' if change.count == 1 else 'up to about'} {typical} {unit}"
        else:
            largest = format_upper_bound(maximum / scale, 3)
            text += f" moved typically by {typical} {unit} and at most by {largest} {unit}"
    if 0 < change.measured_count < change.count:
        text += f" in the {change.measured_count:,} that can be measured"
    return f"{text} (inferred{' from a sample' if is_sampled else ''})"
