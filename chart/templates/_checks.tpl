{{/* What the agent would refuse and a schema cannot see: sums, and values that clash. It renders nothing. */}}
{{- define "nodenet.checks" -}}
{{- if eq (int .Values.port) (int .Values.mesh.port) -}}
{{- fail (printf "port and mesh.port are both %d: the agent listens on each" (int .Values.port)) -}}
{{- end -}}
{{- $ranges := .Files.Get "settings.json" | fromJson -}}
{{- range $key, $range := $ranges.keys -}}
{{- $value := $.Values -}}
{{- range splitList "." $key }}{{ $value = get (default dict $value) . }}{{ end -}}
{{- include "nodenet.checkDuration" (list $key $value $range) -}}
{{- end -}}
{{- range append (default list .Values.overrides) .Values -}}
{{- range $id, $change := .findings -}}
{{- include "nodenet.checkDuration" (list (printf "findings.%s.hold" $id) (default dict $change).hold $ranges.hold) -}}
{{- end -}}
{{- end -}}
{{- $names := list -}}
{{- range .Values.targets -}}
{{- $target := ternary (dict "target" .) . (kindIs "string" .) -}}
{{- $name := trim (default (regexReplaceAll "(?s)[?#].*" $target.target "") $target.name) -}}
{{- if has $name $names -}}
{{- fail (printf "targets: two are named %q; drop one, or give each its own `name`" $name) -}}
{{- end -}}
{{- include "nodenet.checkDuration" (list "targets.maxLatency" $target.maxLatency $ranges.maxLatency) -}}
{{- $names = append $names $name -}}
{{- end -}}
{{- end }}

{{/* Takes (list key text range). What is no duration has no range. */}}
{{- define "nodenet.checkDuration" -}}
{{- $text := index . 1 -}}
{{- $range := last . -}}
{{- if and $text $range -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000 -}}
{{- $sum := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]+" $text -1 -}}
{{- $sum = add $sum (mul (atoi (regexFind "[0-9]+" .)) (get $units (regexFind "[a-z]+" .))) -}}
{{- end -}}
{{- if or (lt $sum (int64 $range.least)) (gt $sum (int64 $range.most)) -}}
{{- fail (printf "%s is %s: expected %s" (first .) $text $range.expected) -}}
{{- end -}}
{{- end -}}
{{- end }}
