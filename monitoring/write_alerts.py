"""Prints chart/alerts.yaml with the ids and texts from the runbooks' front matter, which Helm cannot read itself."""

import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def main() -> None:
    ids: dict[str, list[str]] = defaultdict(list)
    texts = ""
    for runbook in sorted((ROOT / "docs/runbooks").glob("*.md"), key=lambda path: path.stem):
        if front_matter := re.match(r"---\n(.*?\n)---\n", runbook.read_text(), re.DOTALL):
            texts += f"  {runbook.stem}:\n"
            for line in front_matter[1].splitlines():
                if line.startswith("alert: "):
                    ids[line.removeprefix("alert: ")].append(runbook.stem)
                else:
                    texts += f"    {line}\n"

    alerts, rest = (ROOT / "chart/alerts.yaml").read_text().split("\nagentAlerts:\n")
    entry = r"(- name: (\w+)\n.*\n    ids:).*"
    alerts = re.sub(entry, lambda match: f"{match[1]} {'|'.join(ids.pop(match[2]))}", alerts)
    if ids:
        sys.exit(f"chart/alerts.yaml lacks the alerts that these runbooks name: {dict(ids)}")
    by_hand = rest.split("\nfindings:\n")[0]
    print(f"{alerts}\nagentAlerts:\n{by_hand}\nfindings:\n{texts}", end="")


if __name__ == "__main__":
    main()
