"""The report's JSON Schema and its reference page, both generated from the models.

`python -m pudl_diff.report_schema DIRECTORY` writes the two files.
"""

import json
import sys
from pathlib import Path
from typing import Any

from pudl_diff.dataset_report.dataset import SCHEMA_VERSION, PudlDiffReport

_INTRODUCTION = f"""\
# Report fields

Every field of `pudl_diff_report.json`, version {SCHEMA_VERSION}. Each is always present, if only
as null. A *derived* field is computed from the others, and ignored when a report is loaded.
[The report directory](report.md) describes the files around it.

`make schema` generates this page and the [JSON Schema](pudl_diff_report.schema.json).
"""


def report_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a saved report."""
    schema = PudlDiffReport.model_json_schema(mode="serialization")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def generate_schema_files() -> dict[str, str]:
    """Return the contents of the schema file and of the reference page, by file name."""
    schema = report_json_schema()
    models = {name: model for name, model in schema["$defs"].items() if "properties" in model}
    sections = [
        _render_model_section(name, model, schema["$defs"])
        for name, model in {schema["title"]: schema, **models}.items()
    ]
    return {
        "pudl_diff_report.schema.json": json.dumps(schema, indent=2) + "\n",
        "report-fields.md": "\n".join([_INTRODUCTION, *sections]),
    }


def _render_model_section(name: str, model: dict[str, Any], definitions: dict[str, Any]) -> str:
    lines = [f"## {name}\n", f"{model['description']}\n", "| Field | Type | Meaning |"]
    lines.append("|---|---|---|")
    for field, field_schema in model["properties"].items():
        description = " ".join(field_schema["description"].split()).replace("|", "\\|")
        derived = "*Derived.* " if field_schema.get("readOnly") else ""
        lines.append(
            f"| `{field}` | {_format_type(field_schema, definitions)} | {derived}{description} |"
        )
    return "\n".join(lines) + "\n"


def _format_type(field_schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    match field_schema:
        case {"$ref": reference}:
            name = reference.rpartition("/")[2]
            if "properties" in definitions[name]:
                return f"[{name}](#{name.lower()})"
            return _format_type(definitions[name], definitions)
        case {"anyOf": choices} | {"oneOf": choices}:
            return " or ".join(_format_type(choice, definitions) for choice in choices)
        case {"const": value}:
            return f"`{value}`"
        case {"enum": values}:
            return " or ".join(f"`{value}`" for value in values)
        case {"prefixItems": [first, _]}:
            return f"pair of {_format_type(first, definitions)}"
        case {"items": item}:
            return f"array of {_format_type(item, definitions)}"
        case {"additionalProperties": value}:
            return f"object of {_format_type(value, definitions)}"
    return str(field_schema["type"])


if __name__ == "__main__":
    for file_name, text in generate_schema_files().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
