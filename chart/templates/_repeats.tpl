{{/*
Recording rules that find outages which add up. nodenet:finding:repeated keeps one of their findings open through the
gaps, so that its usual alert fires and stays. nodenet:finding:folded has the other findings that this one stands for.
A rule that reads itself, or one below it, gets the result of the previous evaluation.
*/}}
{{- define "nodenet.repeatRules" -}}
{{- $alerts := .Values.alerts -}}
{{- $values := merge dict (default dict $alerts.repeated) (dict "window" "30m" "criticalSeconds" 120 "warningSeconds" 600 "hold" "10m") -}}
{{- $cluster := include "nodenet.clusterLabel" . -}}
{{- $up := printf "up{%s}" $alerts.selector -}}
{{- $open := printf "nodenet_finding{%s}" $alerts.selector -}}
{{- $seconds := printf "nodenet_finding_open_seconds_total{%s}" $alerts.selector -}}
{{- /* Outages add up in one place, whatever their ids. */ -}}
{{- $place := printf "%s, node, level, scope, subject" $cluster -}}
{{- $finding := printf "%s, id" $place -}}
{{- /* Two scrapes at the longest usual interval. */ -}}
{{- $lately := 120 -}}
{{- $spells := printf "last_over_time(nodenet:finding:spell[%s])" $values.hold -}}
{{- $pauses := printf "min_over_time(nodenet:finding:paused[%s])" $values.hold -}}
# Open now or just before. A counter that is new or has moved shows what fell between two scrapes.
- record: nodenet:finding:lately
  expr: |-
    group by ({{ $finding }}) (
      last_over_time({{ $open }}[{{ $lately }}s])
      or last_over_time({{ $seconds }}[{{ $lately }}s])
        unless last_over_time({{ $seconds }}[{{ $lately }}s]) == last_over_time({{ $seconds }}[{{ $values.hold }}] offset {{ $lately }}s)
    )

# Has lasted long enough for its alert: it was there at every evaluation of that time.
{{- range $level := list "critical" "warning" }}
{{- $for := (get $alerts $level).for }}
{{- $recent := printf `nodenet:finding:recent{level=%q}` $level }}
- record: nodenet:finding:lasting
  labels: {level: {{ $level }}}
  expr: |-
    group by ({{ $finding }}) (
      {{ $recent }}
      {{- if regexMatch "[1-9]" $for }} and {{ $recent }} offset {{ $for }}
      unless count_over_time({{ $recent }}[{{ $for }}]) < on ({{ $cluster }}) group_left count_over_time(nodenet:agents:count[{{ $for }}])
      {{- end }}
    )
{{- end }}

# Has just closed, and no other finding has taken over. The value is the time.
- record: nodenet:finding:paused
  expr: |-
    time() * nodenet:finding:lately
    and on ({{ $cluster }}, node) {{ $up }} == 1
    unless on ({{ $finding }}) ({{ $open }} and last_over_time({{ $open }}[{{ $alerts.bridge }}]))
    unless on ({{ $place }}) (
      {{ $open }} and last_over_time({{ $open }}[{{ $alerts.bridge }}]) unless on ({{ $finding }}) nodenet:finding:lasting
    )

# The same, for an outage that had fired no alert by the previous evaluation.
- record: nodenet:finding:spell
  expr: nodenet:finding:paused unless on ({{ $finding }}) last_over_time(nodenet:finding:lasting[{{ $lately }}s] offset 1s)

# How long such findings were open. Without a counter, each scrape stands for the time until the next.
- record: nodenet:finding:open_seconds
  expr: |-
    (
      sum by ({{ $finding }}) (increase({{ $seconds }}[{{ $values.window }}])) > 0
      or sum by ({{ $finding }}) (max without (family) (count_over_time({{ $open }}[{{ $values.window }}])))
        * on ({{ $cluster }}, node) group_left () ({{ $lately }} / sum by ({{ $cluster }}, node) (count_over_time({{ $up }}[{{ $lately }}s] offset 1s)))
    )
    and on ({{ $finding }}) {{ $spells }}

# Places where a spell has followed an earlier one, and they add up.
- record: nodenet:place:repeating
  expr: |-
    (
      sum by ({{ $place }}) (nodenet:finding:open_seconds{level="critical"}) > {{ $values.criticalSeconds }}
      or sum by ({{ $place }}) (nodenet:finding:open_seconds{level="warning"}) > {{ $values.warningSeconds }}
    )
    and on ({{ $place }}) (nodenet:finding:lately and on ({{ $finding }}) nodenet:finding:open_seconds)
    and on ({{ $place }}) min_over_time(nodenet:finding:spell[{{ $values.hold }}]) <= time() - {{ $lately }}

# What is held stays so while outages go on. So is an alert whose finding has come back,
# or that fires only after its spell, through the bridge.
- record: nodenet:finding:held
  expr: |-
    group by ({{ $finding }}) (
      nodenet:finding:repeated and on ({{ $finding }}) {{ $pauses }}
      or nodenet:finding:repeated and on ({{ $place }}) nodenet:finding:folded
      or nodenet:finding:lasting and on ({{ $finding }}) nodenet:finding:lately and on ({{ $finding }}) {{ $pauses }} <= time() - {{ $lately }}
      or nodenet:finding:lasting and on ({{ $finding }}) {{ $spells }} and on ({{ $finding }}) last_over_time({{ $open }}[{{ $alerts.bridge }}])
    )

# A place that holds nothing yet takes the id that other nodes hold, or else the one that was open longest.
# Complaints about a node that knows its fault are not held, or they would outlast its alert.
- record: nodenet:finding:repeated
  expr: |-
    group by ({{ $finding }}) (
      nodenet:finding:held
      or topk by ({{ $place }}) (1,
        (0 * nodenet:finding:open_seconds and on ({{ $place }}) nodenet:place:repeating unless on ({{ $place }}) nodenet:finding:held)
        + on ({{ $cluster }}, id) group_left sum by ({{ $cluster }}, id) (1e9 * nodenet:finding:held or nodenet:finding:open_seconds)
      )
    )
    unless on ({{ $cluster }}, subject) last_over_time(nodenet:subject:at_fault[{{ $values.hold }}])

# Other ids' spells in that place, also if they have become steady since.
- record: nodenet:finding:folded
  expr: |-
    group by ({{ $finding }}) ({{ $spells }} or nodenet:finding:folded and on ({{ $finding }}) nodenet:finding:lately)
    and on ({{ $place }}) nodenet:finding:repeated
    unless on ({{ $finding }}) (nodenet:finding:repeated or nodenet:finding:lasting)
{{- end }}
