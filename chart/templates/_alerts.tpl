{{/* The rule groups, for the PrometheusRule, the ConfigMap and monitoring/rules.yaml alike. */}}
{{- define "nodenet.rules" -}}
{{- $alerts := .Values.alerts -}}
{{- $file := .Files.Get "alerts.yaml" | fromYaml -}}
{{- $cluster := include "nodenet.clusterLabel" . -}}
{{- $scraped := printf "up{%s} == 1" $alerts.selector -}}
{{- $named := list -}}
{{- range concat $file.alerts $file.agentAlerts }}{{ $named = append $named .ids }}{{ end -}}
{{- $other := dict "name" "NodenetOtherFinding" "summary" "nodenet has a finding" "ids" (join "|" $named) "match" "!~" -}}
groups:
  - name: nodenet
    {{- with $alerts.interval }}
    interval: {{ . }}
    {{- end }}
    rules:
      {{- include "nodenet.causeRules" . | nindent 6 }}

      {{- range append $file.alerts $other }}
      {{- $ids := printf `id%s"%s"` (default "=~" .match) .ids }}
      {{- include "nodenet.alert" (merge (dict "root" $ "texts" $file.findings "level" "critical" "for" $alerts.critical.for
        "expr" (printf `nodenet:cause{level="critical", %s}` $ids)) .) | nindent 6 }}
      {{- include "nodenet.alert" (merge (dict "root" $ "texts" $file.findings "level" "warning" "for" $alerts.warning.for
        "suffix" (ternary "Warning" "" (default false $alerts.warning.ownNames))
        "expr" (printf `nodenet:cause{level="warning", %s} unless ignoring (level) nodenet:cause{level="critical"}` $ids)) .) | nindent 6 }}
      {{- end }}

      {{- range $file.agentAlerts }}
      {{- $values := get $alerts .values }}
      {{- include "nodenet.alert" (merge (dict "root" $ "texts" $file.findings "level" $values.level "for" $values.for
        "summary" (replace "HOURS" (toString $alerts.poolForecast.hours) .summary)
        "expr" (printf `nodenet:cause{id="%s"}` .ids)) .) | nindent 6 }}
      {{- end }}

      {{- if not (has "NodenetScrapesLost" $alerts.disabled) }}
      - alert: NodenetScrapesLost
        {{- $known := printf "group by (%s) (last_over_time(nodenet:agents:count[%s]))" $cluster (default "1d" $alerts.scrapesLost.remember) }}
        expr: |-
          {{ $known }} unless on ({{ $cluster }}) {{ $scraped }}
          or absent({{ $scraped }}) unless on () {{ $known }}
        for: {{ $alerts.scrapesLost.for }}
        labels: {{ include "nodenet.alertLabels" (list . (get $alerts $alerts.scrapesLost.level).labels) }}
        annotations:
          summary: Prometheus scrapes no nodenet agent{{ include "nodenet.inCluster" . }}
          description: >-
            No other nodenet alert can fire, so a network fault anywhere would go unseen. The network of Prometheus's
            own node may be broken. First step: `nodenet cluster -n {{ .Release.Namespace }}`.
            Runbook: `nodenet explain scrapes-lost`.
          {{- include "nodenet.runbookUrl" (list . "scrapes-lost") | nindent 10 }}
      {{- end }}

      {{- if $alerts.heartbeat.enabled }}
      - alert: NodenetHeartbeat
        expr: count by ({{ $cluster }}) ({{ $scraped }})
        labels: {{ include "nodenet.alertLabels" (list . $alerts.heartbeat.labels) }}
        annotations:
          summary: Always firing, for a dead man's switch outside the cluster
          description: "Nothing is wrong while this fires. Runbook: `nodenet explain heartbeat`."
          {{- include "nodenet.runbookUrl" (list . "heartbeat") | nindent 10 }}
      {{- end }}
{{- end }}

{{/* The defaults here and in the rules serve `helm upgrade --reuse-values`, which brings no new value. */}}
{{- define "nodenet.clusterLabel" -}}
{{- default "cluster" .Values.alerts.clusterLabel -}}
{{- end }}

{{/* A template of Prometheus's, which names the alert's cluster if it has one. */}}
{{- define "nodenet.inCluster" -}}
{{- printf `{{ with $labels.%s }} in {{ . }}{{ end }}` (include "nodenet.clusterLabel" .) -}}
{{- end }}

{{/* Takes (list $ labels). Aggregation drops `namespace`, by which an AlertmanagerConfig selects its alerts. */}}
{{- define "nodenet.alertLabels" -}}
{{- $root := first . -}}
{{- merge dict (default dict (last .)) (default dict $root.Values.alerts.labels) (dict "namespace" $root.Release.Namespace) | toJson -}}
{{- end }}

{{/* Takes (list $ id). "docs" was once the default, and is a path that opens nowhere. */}}
{{- define "nodenet.runbookUrl" -}}
{{- $url := default "" (first .).Values.alerts.docsUrl | trimSuffix "/" -}}
{{- if not (has $url (list "" "docs")) -}}
runbook_url: {{ printf "%s/runbooks/%s.md" $url (last .) | quote }}
{{- end -}}
{{- end }}

{{/* One alert on nodenet:cause. The quoted templates are Prometheus's. */}}
{{- define "nodenet.alert" -}}
{{- $name := print .name (default "" .suffix) -}}
{{- $disabled := .root.Values.alerts.disabled -}}
{{- if not (or (has .name $disabled) (has $name $disabled)) -}}
{{- $where := `{{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}` -}}
- alert: {{ $name }}
  expr: {{ .expr }}
  for: {{ .for }}
  labels: {{ include "nodenet.alertLabels" (list .root (get .root.Values.alerts .level).labels) }}
  annotations:
    summary: {{ printf "%s on %s%s: {{ $labels.id }}" .summary $where (include "nodenet.inCluster" .root) | squote }}
    description: |- {{- include "nodenet.alertDescription" . | nindent 6 }}
    {{- include "nodenet.runbookUrl" (list .root `{{ $labels.id }}`) | nindent 4 }}
{{- end -}}
{{- end }}

{{/* Where, the cause, who is hurt, the first step and the runbook. Prometheus picks the line of the alert's id. */}}
{{- define "nodenet.alertDescription" -}}
{{- $alert := . -}}
{{- $label := include "nodenet.clusterLabel" .root -}}
{{- $cluster := printf "`nodenet cluster -n %s`" .root.Release.Namespace -}}
{{ `{{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:` }}
{{ `{{- range printf "topk(5, group by (node) (nodenet:finding:located{CLUSTER=%q, id=%q, target=%q}))" $labels.CLUSTER $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}` | replace "CLUSTER" $label }}
{{ `{{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.` }}
{{- $keyword := "if" }}
{{- range $id, $text := .texts }}
{{- if ne (regexMatch (printf "^(%s)$" $alert.ids) $id) (hasKey $alert "match") }}
{{- $hurts := default $text.hurts (ternary $text.warning "" (eq $alert.level "warning")) }}
{{- $first := printf "First step: %s, which gives the evidence" $cluster }}
{{- with $text.first }}{{ $first = printf "First step: `%s`. Evidence: %s" . $cluster }}{{ end }}
{{- with $text.onNode }}{{ $first = printf "First step, on NODE: `%s`. Evidence: %s" . $cluster }}{{ end }}
{{ printf `{{- %s eq $labels.id %q }}` $keyword $id }} {{ $text.cause }}. {{ $hurts }}. {{ $first | replace "NAMESPACE" $alert.root.Release.Namespace | replace "NODE" `{{ $node }}` }}.
{{- $keyword = "else if" }}
{{- end }}
{{- end }}
{{ `{{- else }}` }} First step: {{ $cluster }}, which gives the cause and who is hurt.
{{ `{{- end }}` }}
{{- if not .values }}{{ include "nodenet.repeatNote" .root | nindent 0 }}{{ end }} Runbook: `nodenet explain {{ `{{ $labels.id }}` }}`.
{{- end }}

{{/* For outages that add up: the alert may fire between two of them, and stand for other findings too. */}}
{{- define "nodenet.repeatNote" -}}
{{- $label := include "nodenet.clusterLabel" . -}}
{{ `{{- $place := printf "CLUSTER=%q, node=%q, level=%q" $labels.CLUSTER $node $labels.level }}` | replace "CLUSTER" $label }}
{{ `{{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }}` }} It comes and goes
{{ `{{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}` }}
. `nodenet history -n {{ .Release.Namespace }}` lists the outages.{{ `{{ end }}` }}
{{- end }}
