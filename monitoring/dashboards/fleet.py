"""The fleet dashboard. No panel has a line for each node, and lists of nodes are capped."""

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, table, timeseries
from meanings import meanings
from panels import (
    GREY,
    JOB,
    board,
    check_tiles,
    column,
    failure_share,
    graph,
    latency,
    listing,
    now,
    outside_lookups,
    over_time,
    sorted_by,
    steps,
    tile,
)

FINDING = f"nodenet_finding{{{JOB}}}"
SINCE = f"1000 * nodenet_finding_since_timestamp_seconds{{{JOB}}}"
SERVING = f"nodenet_healthy{{{JOB}}} == 1"
CRITICAL = f'nodenet_finding{{{JOB}, level="critical"}}'
UNKNOWN = f"up{{{JOB}}} unless on (node) ({SERVING}) unless on (node) {CRITICAL}"


def node_count(title: str, description: str, nodes: str, colour: str) -> stat.Panel:
    # Zero only while Prometheus knows some agent; otherwise "no data".
    query = now(f"count(group by (node) ({nodes})) or 0 * count(up{{{JOB}}})")
    return tile(title, description, query).thresholds(steps(GREY, (1, colour))).span(3)


def causes() -> table.Panel:
    values = {
        "nodes": f"count by (id, level) (group by (id, level, node) ({FINDING}))",
        "since": f"min by (id, level) ({SINCE})",
    }
    panel = listing("Why, and since when", "no finding reported", ["level", "id"], values).span(9)
    return sorted_by(panel, "level", descending=False).description("`nodenet explain ID` prints a cause's runbook.")


def places() -> table.Panel:
    labels = ["node", "level", "id", "family", "subject"]
    newest = f"topk by (level) (50, min by ({', '.join(labels)}) ({SINCE}))"
    panel = listing("Where (the newest 50 of each level)", "no finding reported", labels, {"since": newest}).span(11)
    return sorted_by(panel, "level", descending=False)


def slowest_nodes() -> table.Panel:
    def tries(series: str, extra: str = "") -> str:
        metric = f'nodenet_probe_duration_seconds_{series}{{{JOB}, probe="peer"{extra}}}'
        return f"sum by (node, vantage) (rate({metric}[$__rate_interval]))"

    quick = tries("bucket", ', le="0.025"')
    slowest = f"topk(15, 1 - {quick} / ({tries('count')} > 0))"
    values = {"over 25 ms": slowest, "mean": f"{tries('sum')} / {tries('count')} and {slowest}"}
    panel = listing("The 15 slowest round trips to peers", "no peer is probed", ["node", "vantage"], values)
    column(panel, "over 25 ms", unit="percentunit", decimals=0)
    column(panel, "mean", unit="s")
    description = "Far zones are here too. `path-slow` says when a path is slower than it usually is."
    return sorted_by(panel, "over 25 ms", descending=True).description(description)


def fullest_pools() -> table.Panel:
    def figure(name: str) -> str:
        return f"max by (node, cidr) (nodenet_pool_{name}_addresses{{{JOB}}})"

    # A pool that grows on demand is always nearly full, so it has no share and ranks after the rest.
    share = f"{figure('used')} / ({figure('capacity')} > 0)"
    fixed = f'{share} unless on (node, cidr) nodenet_pool_may_fill{{{JOB}, limit="grows"}}'
    fullest = f"topk(15, ({fixed}) or {share} - 2)"
    values = {"full": f"{fullest} >= 0"}
    values |= {name: f"{figure(name)} and {fullest}" for name in ["used", "capacity", "leaked"]}
    panel = listing("The 15 fullest pools", "no pool can be counted", ["node", "cidr"], values)
    column(panel, "leaked", noValue="unknown")
    column(panel, "full", unit="percentunit", decimals=0, noValue="grows")
    return sorted_by(panel, "full", descending=True)


def families() -> table.Panel:
    layers = f"nodenet_family_present{{{JOB}}} and on (node, family) nodenet_family_expected{{{JOB}}} == 1"
    values = {
        "nodes with it": f"sum by (family, layer) ({layers})",
        "nodes without": f"sum by (family, layer) (1 - ({layers}))",
    }
    return listing("The families that the cluster declares", "unknown", ["family", "layer"], values)


def dropping() -> timeseries.Panel:
    def nodes(finding: str, legend: str, ref: str) -> prometheus.Dataquery:
        return over_time(f'count(group by (node) (nodenet_finding{{{JOB}, id="{finding}"}})) or vector(0)', legend, ref)

    queries = [nodes("link-congested", "a link is full", "A"), nodes("node-drops-packets", "kernel or card drops", "B")]
    description = "`nodenet cluster` names the link, the pods and the counter. node_exporter graphs the counters."
    return graph("Nodes that drop packets", "none", *queries).description(description)


def build() -> dashboard.Dashboard:
    silent = listing("Unknown or silent", "none known", ["node"], {"scraped": f"topk(50, max by (node) ({UNKNOWN}))"})
    by_cause = over_time(f"count by (id) (group by (id, node) ({FINDING}))", "{{id}}")
    targets = over_time(f"sum by (target) (1 - min by (target, node) (nodenet_target_success{{{JOB}}}))", "{{target}}")
    durations = over_time(f"max by (target) (nodenet_target_duration_seconds{{{JOB}}})", "{{target}}")
    return (
        board("nodenet-fleet", "nodenet / Fleet", "nodenet-node", "Node")
        .with_panel(node_count("Failing", "Nodes with a critical finding.", CRITICAL, "red"))
        .with_panel(node_count("Degraded", "Nodes with only warnings.", f"{SERVING} and on (node) {FINDING}", "orange"))
        .with_panel(node_count("Unknown", "Nodes whose agent is silent or can judge nothing.", UNKNOWN, "purple"))
        .with_panel(node_count("Healthy", "Nodes with no finding.", f"{SERVING} unless on (node) {FINDING}", "green"))
        .with_panel(check_tiles("Each check, on its worst node", JOB).span(12))
        .with_panel(causes())
        .with_panel(places())
        .with_panel(column(silent.span(4), "scraped", unit="bool_yes_no"))
        .with_panel(meanings(JOB))
        .with_panel(latency("DNS latency", JOB, "dns_service"))
        .with_panel(outside_lookups(JOB))
        .with_panel(latency("Service latency (the API's ClusterIP)", JOB, "api_service"))
        .with_panel(latency("Latency between nodes", JOB, "peer"))
        .with_panel(slowest_nodes())
        .with_panel(fullest_pools())
        .with_panel(families())
        .with_panel(graph("Nodes by cause", "none", by_cause).no_value("no finding reported"))
        .with_panel(failure_share(JOB))
        .with_panel(dropping())
        .with_panel(graph("Nodes that fail each target", "none", targets).no_value("no target configured"))
        .with_panel(graph("Each target, from its slowest node", "s", durations).no_value("no target configured"))
    )
