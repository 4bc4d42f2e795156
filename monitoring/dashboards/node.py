"""The dashboard of one node."""

from grafana_foundation_sdk.builders import common, dashboard, stat, statetimeline, table
from grafana_foundation_sdk.models import dashboard as model
from meanings import meanings
from panels import (
    GREY,
    JOB,
    SOURCE,
    STATUSES,
    board,
    check_codes,
    check_tiles,
    coloured,
    failure_share,
    graph,
    latency,
    listing,
    now,
    outside_lookups,
    over_time,
    sorted_by,
    status_words,
    steps,
    tile,
    variable,
    words,
)

NODE = f'{JOB}, node="$node"'
PASSES = words({"0": ("fails", "red"), "1": ("passes", "green")})


def verdict() -> stat.Panel:
    # The first that has a series wins.
    signs = {
        "failing": f'nodenet_finding{{{NODE}, level="critical"}}',
        "degraded": f"nodenet_finding{{{NODE}}}",
        "healthy": f"nodenet_healthy{{{NODE}}} == 1",
        "unknown": "vector(1)",
    }
    query = now(" or ".join(f"{STATUSES[status][0]} * group({sign})" for status, sign in signs.items()))
    return tile("Verdict", "Unknown also when the agent is not scraped.", query).mappings(status_words()).span(4)


def findings() -> table.Panel:
    labels = ["level", "id", "family", "subject"]
    since = f"min by ({', '.join(labels)}) (1000 * nodenet_finding_since_timestamp_seconds{{{NODE}}})"
    panel = listing("Findings", "no finding reported", labels, {"since": since})
    description = "`nodenet cluster --node $node` gives the evidence, and `nodenet explain ID` the runbook."
    return sorted_by(panel, "level", descending=False).description(description)


def timeline(title: str, description: str, codes: str, label: str) -> statetimeline.Panel:
    return (
        statetimeline.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .with_target(over_time(codes, "{{" + label + "}}"))
        .mappings(status_words())
        .thresholds(steps(GREY))
        # With thresholds as its colour scheme, this panel would merge values and ignore the mappings.
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(GREY))
        .legend(common.VizLegendOptions().show_legend(False))
        .height(8)
        .span(12)
    )


def findings_over_time() -> statetimeline.Panel:
    levels = {"critical": "failing", "warning": "degraded"}
    codes = (f'{STATUSES[status][0]} * nodenet_finding{{{NODE}, level="{level}"}}' for level, status in levels.items())
    description = "`nodenet history --node $node` gives the evidence of each."
    panel = timeline("Findings over time", description, f"max by (id) ({' or '.join(codes)})", "id")
    return panel.no_value("no finding reported")


def results(title: str, empty: str, metric: str, labels: list[str]) -> table.Panel:
    panel = listing(title, empty, labels, {"result": f"min by ({', '.join(labels)}) ({metric}{{{NODE}}})"})
    return sorted_by(coloured(panel, "result", PASSES), "result", descending=False).span(8)


def families() -> table.Panel:
    layers = f"nodenet_family_present{{{NODE}}} and on (family) nodenet_family_expected{{{NODE}}} == 1"
    present = {"state": f"min by (family, layer) ({layers})"}
    panel = listing("The families that the cluster declares", "unknown", ["family", "layer"], present).span(8)
    return coloured(panel, "state", words({"0": ("absent", "orange"), "1": ("present", "green")}))


def build() -> dashboard.Dashboard:
    def pool(name: str) -> str:
        return f"max by (cidr) (nodenet_pool_{name}_addresses{{{NODE}}})"

    age = now(f"time() - max(nodenet_last_round_timestamp_seconds{{{NODE}}})")
    errors = f"sum by (probe, reason) (rate(nodenet_probe_errors_total{{{NODE}}}[$__rate_interval])) > 0"
    share = f"{pool('used')} / {pool('capacity')}"
    limits = f"max by (cidr, limit) (nodenet_pool_may_fill{{{NODE}}})"
    used = over_time(f"{share} * on (cidr) group_right {limits} or on (cidr) {share}", "{{cidr}} used {{limit}}")
    leaked = over_time(f"{pool('leaked')} / {pool('capacity')}", "{{cidr}} leaked", "B")
    durations = over_time(f"max by (target) (nodenet_target_duration_seconds{{{NODE}}})", "{{target}}")
    return (
        board("nodenet-node", "nodenet / Node", "nodenet-fleet", "Fleet")
        .with_variable(variable("node", f"label_values(up{{{JOB}}}, node)"))
        .with_panel(verdict())
        .with_panel(check_tiles("Checks", NODE).span(16))
        .with_panel(
            tile("Age of the last round", "It includes the time since the last scrape.", age)
            .unit("s")
            .thresholds(steps(GREY, (180, "red")))
            .span(4)
        )
        .with_panel(findings())
        .with_panel(timeline("Checks over time", "A gap is a time with no scrape.", check_codes(NODE), "check"))
        .with_panel(meanings(NODE).span(12).height(8))
        .with_panel(findings_over_time())
        .with_panel(results("Probes", "no data", "nodenet_probe_success", ["probe", "vantage", "family", "protocol"]))
        .with_panel(failure_share(NODE))
        .with_panel(
            graph("Why tries fail", "ops", over_time(errors, "{{probe}} {{reason}}")).no_value("no failure seen")
        )
        .with_panel(latency("DNS latency", NODE, "dns_service"))
        .with_panel(outside_lookups(NODE))
        .with_panel(latency("Service latency (the API's ClusterIP)", NODE, "api_service"))
        .with_panel(latency("Latency to other nodes", NODE, "peer"))
        .with_panel(graph("Pools", "percentunit", used, leaked).max(1).no_value("no pool can be counted"))
        .with_panel(families())
        .with_panel(results("Targets", "no target configured", "nodenet_target_success", ["target", "family"]))
        .with_panel(graph("Time taken by each target", "s", durations).no_value("no target configured"))
    )
