"""Writes the dashboards, built with Grafana's foundation SDK, into the folder given."""

import json
import sys
from pathlib import Path

import fleet
import node
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Panel


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, builder in [("fleet", fleet.build()), ("node", node.build())]:
        dashboard = builder.build()
        for number, panel in enumerate(dashboard.panels or [], start=1):
            if isinstance(panel, Panel):
                panel.id_val = number
        (folder / f"{name}.json").write_text(json.dumps(dashboard, cls=JSONEncoder, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
