{{/* The agent's settings file. */}}
{{- define "nodenet.settings" -}}
{{- $values := .Values -}}
{{- $name := include "nodenet.fullname" . -}}
{{- $paths := include "nodenet.hostPaths" . | fromYaml -}}
{{- if eq (int $values.port) (int $values.mesh.port) -}}
{{- fail (printf "port and mesh.port are both %d: the agent listens on each" (int $values.port)) -}}
{{- end -}}
{{- $settings := pick $values "port" "interval" "probeTimeout" "kubeProxyPort" "probeEgress" "probeHostPorts" "log" "api" "dns" "pool" "mesh" "targets" "findings" | deepCopy -}}
{{- /* Released agents refuse keys that they do not know, and may restart with this file during an upgrade. */ -}}
{{- range $key := list "probeEgress" "probeHostPorts" -}}
{{- if get $settings $key -}}{{- $_ := unset $settings $key -}}{{- end -}}
{{- end -}}
{{- $history := dict -}}
{{- range $key, $usual := dict "maxSize" "16MiB" "maxAge" "14d" -}}
{{- $value := dig $key $usual (default dict $values.history) -}}
{{- if ne $value $usual -}}{{- $_ := set $history $key $value -}}{{- end -}}
{{- end -}}
{{- with $history }}{{ $_ := set $settings "history" . }}{{ end -}}
{{- $_ := set $settings "hostRoot" "/host" -}}
{{- if ($values.nodeConditions).enabled }}{{ $_ = set $settings "nodeConditions" $values.nodeConditions }}{{ end -}}
{{- with $values.overrides }}{{ $_ = set $settings "overrides" . }}{{ end -}}
{{- $_ = set $settings "restrictRoutes" $values.security.restrictRoutes -}}
{{- $_ = set $settings "canary" (dict "enabled" $values.canary.enabled) -}}
{{- $_ = set $settings.api "readPods" $values.security.readPods -}}
{{- with $paths.cniConf }}{{ $_ = set $settings "cni" (dict "confDir" .) }}{{ end -}}
{{- with $paths.resolvConf }}{{ $_ = set $settings "nodeResolvConf" . }}{{ end -}}
{{- /* Finding a Service by its address takes Kubernetes 1.31. */ -}}
{{- if and (eq $values.platform "openshift") (not $values.dns.service) -}}
{{- $_ = set $settings.dns "service" "openshift-dns/dns-default" -}}
{{- else if not $values.dns.service }}{{ $_ = unset $settings.dns "service" }}{{ end -}}
{{- if and $values.canary.enabled $values.canary.service.enabled -}}
{{- $_ = set $settings.canary "service" (printf "%s-canary" $name) -}}
{{- end -}}
{{- if $values.mesh.enabled -}}
{{- $_ = set $settings.mesh "service" (printf "%s-peers" $name) -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}
