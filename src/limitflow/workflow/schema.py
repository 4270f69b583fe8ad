"""The JSON Schema of analysis.yaml, with which editors complete and check it."""

import json
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from limitflow.building.config import HistogramAnalysis
from limitflow.workflow.settings import ModelSection, Settings

SCHEMA_FILE = ".analysis.schema.json"
#: The comment by which editors find it.
SCHEMA_LINE = f"# yaml-language-server: $schema={SCHEMA_FILE}"


class AnalysisOfHistograms(Settings, HistogramAnalysis):
    pass


class AnalysisOfModel(Settings, ModelSection):
    pass


class _AsPeopleType(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["string", "number"]}

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        """Such a validator takes short forms too: a list's only item, or something that is not an object."""
        full = super().function_before_schema(schema)
        if "properties" in full:  # a section says for itself whether it has one
            return full
        return {"anyOf": [full, full.get("items", {"not": {"type": "object"}})]}


def schema() -> str:
    """Print the JSON Schema of analysis.yaml."""
    found = TypeAdapter[Any](AnalysisOfHistograms | AnalysisOfModel).json_schema(
        schema_generator=_AsPeopleType
    )
    return json.dumps({"$schema": _AsPeopleType.schema_dialect, **found}, indent=1, ensure_ascii=False)
