{{/* The rule groups, for the PrometheusRule, the ConfigMap and monitoring/rules.yaml alike. */}}
{{- define "nodenet.rules" -}}
{{- $alerts := .Values.alerts -}}
{{- $onFindings := (.Files.Get "alerts.yaml" | fromYaml).alerts -}}
{{- $onAgents := list
  (dict "name" "NodenetAgentAbsent" "ids" "agent-absent" "values" $alerts.agentAbsent "summary" "No agent can be scraped")
  (dict "name" "NodenetAgentStuck" "ids" "agent-stuck" "values" $alerts.agentStuck "summary" "The agent has stopped probing")
  (dict "name" "NodenetVerdictUnknown" "ids" "verdict-unknown" "values" $alerts.verdictUnknown "summary" "The agent can judge nothing")
  (dict "name" "NodenetPoolWillRunOut" "ids" "pool-forecast" "values" $alerts.poolForecast
    "summary" (printf "Pod addresses will run out within %v hours" $alerts.poolForecast.hours)) -}}
{{- $named := list -}}
{{- range concat $onFindings $onAgents }}{{ $named = append $named .ids }}{{ end -}}
{{- $other := dict "name" "NodenetOtherFinding" "summary" "nodenet has a finding" "ids" (join "|" $named) "match" "!~" -}}
groups:
  - name: nodenet
    {{- with $alerts.interval }}
    interval: {{ . }}
    {{- end }}
    rules:
      {{- include "nodenet.causeRules" . | nindent 6 }}

      {{- range append $onFindings $other }}
      {{- $ids := printf `id%s"%s"` (default "=~" .match) .ids }}
      {{- $common := dict "alerts" $alerts "name" .name "summary" .summary "page" `runbooks/{{ $labels.id }}.md`
        "next" "`nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix." }}
      {{- include "nodenet.alert" (merge (dict "level" "critical" "for" $alerts.critical.for
        "expr" (printf `nodenet:cause{level="critical", %s}` $ids)) $common) | nindent 6 }}
      {{- include "nodenet.alert" (merge (dict "level" "warning" "for" $alerts.warning.for
        "expr" (printf `nodenet:cause{level="warning", %s} unless ignoring (level) nodenet:cause{level="critical"}` $ids)) $common) | nindent 6 }}
      {{- end }}

      {{- range $onAgents }}
      {{- include "nodenet.alert" (dict "alerts" $alerts "name" .name "summary" .summary "level" .values.level "for" .values.for
        "page" (printf "alerts.md#%s" .ids) "next" "" "expr" (printf `nodenet:cause{id="%s"}` .ids)) | nindent 6 }}
      {{- end }}

      {{- if not (has "NodenetScrapesLost" $alerts.disabled) }}
      - alert: NodenetScrapesLost
        expr: absent(up{ {{- $alerts.selector -}} } == 1)
        for: {{ $alerts.scrapesLost.for }}
        labels: {{ merge dict (get $alerts $alerts.scrapesLost.level).labels $alerts.labels | toJson }}
        annotations:
          summary: Prometheus scrapes no nodenet agent
          description: No other nodenet alert can fire. Look at the network of Prometheus's own node first.
          runbook_url: {{ printf "%s/alerts.md#scrapes-lost" (trimSuffix "/" $alerts.docsUrl) | quote }}
      {{- end }}

      {{- if $alerts.heartbeat.enabled }}
      - alert: NodenetHeartbeat
        expr: count(up{ {{- $alerts.selector -}} } == 1)
        labels: {{ merge dict $alerts.heartbeat.labels $alerts.labels | toJson }}
        annotations:
          summary: Always firing, for a dead man's switch outside the cluster
          runbook_url: {{ printf "%s/alerts.md#dead-mans-switch" (trimSuffix "/" $alerts.docsUrl) | quote }}
      {{- end }}
{{- end }}

{{/* One alert on nodenet:cause. The quoted templates are Prometheus's. */}}
{{- define "nodenet.alert" -}}
{{- if not (has .name .alerts.disabled) -}}
{{- $where := `{{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}` -}}
{{- $some := `{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}` -}}
{{- $nodes := printf `{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:%s{{ end }}.` $some -}}
- alert: {{ .name }}
  expr: {{ .expr }}
  for: {{ .for }}
  labels: {{ merge dict (get .alerts .level).labels .alerts.labels | toJson }}
  annotations:
    summary: {{ printf "%s on %s: {{ $labels.id }}" .summary $where | squote }}
    description: {{ printf "%s %s" $nodes .next | trim | squote }}
    runbook_url: {{ printf "%s/%s" (trimSuffix "/" .alerts.docsUrl) .page | quote }}
{{- end -}}
{{- end }}
