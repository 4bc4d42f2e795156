"""The parts that both dashboards are made of."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
GREY = "#808080"
NODE_URL = (
    "/d/nodenet-node?var-node=${__value.text}"
    "&${datasource:queryparam}&${cluster:queryparam}&${job:queryparam}&${__url_time_range}"
)

# Where series have no such label, the variable is empty and this matches them all.
# It comes first in every selector, where the chart replaces the label's name.
CLUSTER = 'cluster="$cluster"'
JOB = f'{CLUSTER}, job="$job"'

# Worse is higher, so that `max` gives the worst.
STATUSES = {
    "not_applicable": (0, GREY),
    "healthy": (1, "green"),
    "unknown": (2, "purple"),
    "degraded": (3, "orange"),
    "failing": (4, "red"),
}


def board(uid: str, title: str, other_uid: str, other_title: str) -> dashboard.Dashboard:
    link = dashboard.DashboardLink(other_title).type(model.DashboardLinkType.LINK).url(f"/d/{other_uid}")
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["nodenet"])
        .time("now-3h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(link.icon("dashboard").include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("cluster", "label_values(nodenet_build_info, cluster)"))
        .with_variable(variable("job", f"label_values(nodenet_build_info{{{CLUSTER}}}, job)"))
    )


def variable(name: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def now(expr: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expr).ref_id(ref).instant()


def over_time(expr: str, legend: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expr).ref_id(ref).legend_format(legend).range()


def steps(base: str, *above: tuple[float, str]) -> dashboard.ThresholdsConfig:
    thresholds = [model.Threshold(color=base), *(model.Threshold(value, colour) for value, colour in above)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def words(meanings: dict[str, tuple[str, str]]) -> list[model.ValueMapping]:
    """Shows each value as a word in a colour, so that nothing rests on colour alone."""
    results = {value: model.ValueMappingResult(text, colour) for value, (text, colour) in meanings.items()}
    return [model.ValueMap(results)]


def status_words() -> list[model.ValueMapping]:
    return words({str(code): (name.replace("_", " "), colour) for name, (code, colour) in STATUSES.items()})


def check_codes(selector: str) -> str:
    """A query for each check's status as its number in STATUSES."""
    codes = (
        f'{code} * (nodenet_check_status{{{selector}, status="{name}"}} == 1)' for name, (code, _) in STATUSES.items()
    )
    return f"max by (check) ({' or '.join(codes)})"


def tile(title: str, description: str, query: prometheus.Dataquery) -> stat.Panel:
    """Grey unless a value earns a colour: Grafana's own default is green."""
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .with_target(query)
        .no_value("no data")
        .thresholds(steps(GREY))
        .color_mode(style.BigValueColorMode.BACKGROUND)
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .height(4)
    )


def check_tiles(title: str, selector: str) -> stat.Panel:
    query = now(check_codes(selector)).legend_format("{{check}}")
    return (
        tile(title, "Grey is not applicable, and purple is unknown.", query)
        .mappings(status_words())
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
    )


def graph(title: str, unit: str, *queries: prometheus.Dataquery) -> timeseries.Panel:
    return (
        timeseries.Panel()
        .title(title)
        .datasource(SOURCE)
        .targets(list(queries))
        .unit(unit)
        .min(0)
        .thresholds(steps(GREY))
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM))
        .height(8)
        .span(8)
    )


def latency(title: str, selector: str, probe: str) -> timeseries.Panel:
    rates = f'rate(nodenet_probe_duration_seconds_bucket{{{selector}, probe="{probe}"}}[$__rate_interval])'
    queries = (
        over_time(f"histogram_quantile(0.{rank}, sum by (le, vantage) ({rates}))", f"{{{{vantage}}}} p{rank}", ref)
        for rank, ref in [(50, "A"), (99, "B")]
    )
    return graph(title, "s", *queries).description("Only tries that passed are timed.")


def outside_lookups(selector: str) -> timeseries.Panel:
    query = over_time(f"max(nodenet_dns_outside_lookup_seconds{{{selector}}})", "slowest")
    description = "A made-up name, A and AAAA together. If it rises while DNS latency does not, the upstream is slow."
    return graph("Outside lookups", "s", query).description(description).no_value("no outside name resolves")


def failure_share(selector: str) -> timeseries.Panel:
    def tries(extra: str) -> str:
        return f"sum by (probe, vantage, family) (rate(nodenet_probes_total{{{selector}{extra}}}[$__rate_interval]))"

    failed = tries(', result="fail"')
    query = over_time(f"{failed} / {tries('')} > 0", "{{probe}} {{vantage}} {{family}}")
    return (
        graph("Failed tries", "percentunit", query)
        .description("A failure is retried in a burst, so this overstates the share that workloads lose.")
        .no_value("no failure seen")
    )


def listing(title: str, empty: str, labels: list[str], values: dict[str, str]) -> table.Panel:
    """A table with a column for each label, then one for each query, under its key."""
    refs = "ABCD"[: len(values)]
    # Grafana adds the query's letter to the column's name only when there are several.
    fields = ["Value"] if len(values) == 1 else [f"Value #{ref}" for ref in refs]
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(labels + fields)},
        "renameByName": dict(zip(fields, values, strict=True)),
    }
    queries = (now(expr, ref).format(PromQueryFormat.TABLE) for expr, ref in zip(values.values(), refs, strict=True))
    panel = (
        table.Panel()
        .title(title)
        .datasource(SOURCE)
        .targets(list(queries))
        .with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=layout))
        .thresholds(steps(GREY))
        .no_value(empty)
        .height(8)
        .span(12)
    )
    if "node" in labels:
        column(panel, "node", links=[{"title": "This node's dashboard", "url": NODE_URL}])
    if "level" in labels:
        coloured(panel, "level", words({"critical": ("critical", "red"), "warning": ("warning", "orange")}))
    if "since" in values:
        column(panel, "since", unit="dateTimeFromNow")
    # `no_value` also fills empty cells.
    blank = [model.DynamicConfigValue("noValue", "-")]
    return panel.override_by_regexp(".*", blank)


def column(panel: table.Panel, name: str, **settings: object) -> table.Panel:
    return panel.override_by_name(name, [model.DynamicConfigValue(key, value) for key, value in settings.items()])


def coloured(panel: table.Panel, name: str, mappings: list[model.ValueMapping]) -> table.Panel:
    background = model.DynamicConfigValue("custom.cellOptions", style.TableColoredBackgroundCellOptions())
    return panel.override_by_name(name, [model.DynamicConfigValue("mappings", mappings), background])


def sorted_by(panel: table.Panel, name: str, *, descending: bool) -> table.Panel:
    return panel.sort_by([common.TableSortByFieldState().display_name(name).desc(descending)])
