"""A table that puts each open finding in words, from the first sentence of its runbook."""

import re
from pathlib import Path

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models import dashboard as model
from panels import column, listing

DOCS = Path(__file__).parents[2] / "docs"


def summaries() -> dict[str, str]:
    ids = re.findall(r"^\| \[`([a-z0-9-]+)`\]", (DOCS / "reference/findings.md").read_text(), re.MULTILINE)
    return {name: (DOCS / f"runbooks/{name}.md").read_text().split("\n\n")[1].replace("`", "") for name in ids}


def meanings(selector: str) -> table.Panel:
    nodes = f"count by (id) (group by (id, node) (nodenet_finding{{{selector}}}))"
    # The id is copied into a column whose values Grafana replaces with the sentences.
    values = {"nodes": f'label_replace({nodes}, "meaning", "$1", "id", "(.+)")'}
    panel = listing("What the findings mean", "no finding reported", ["id", "meaning"], values).height(6).span(24)
    sentences = model.ValueMap({name: model.ValueMappingResult(text) for name, text in summaries().items()})
    return column(panel, "meaning", mappings=[sentences]).description("`nodenet explain ID` prints the whole runbook.")
