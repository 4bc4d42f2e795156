{{/* The agent's settings file: the values that settings.json lists, and what follows from the others. */}}
{{- define "nodenet.settings" -}}
{{- $values := .Values -}}
{{- $name := include "nodenet.fullname" . -}}
{{- $paths := include "nodenet.hostPaths" . | fromYaml -}}
{{- $settings := dict -}}
{{- range $key, $_ := (.Files.Get "settings.json" | fromJson).keys -}}
{{- $path := splitList "." $key -}}
{{- if eq (len $path) 1 -}}
{{- if hasKey $values $key }}{{ $_ := set $settings $key (get $values $key) }}{{ end -}}
{{- else -}}
{{- $section := default dict (get $settings (first $path)) -}}
{{- range $name, $value := pick (default dict (get $values (first $path))) (last $path) -}}
{{- $_ := set $section $name $value -}}
{{- end -}}
{{- $_ := set $settings (first $path) $section -}}
{{- end -}}
{{- end -}}
{{- $_ := set $settings "hostRoot" "/host" -}}
{{- $_ = set $settings "restrictRoutes" $values.security.restrictRoutes -}}
{{- $_ = set $settings.api "readPods" $values.security.readPods -}}
{{- with $paths.cniConf }}{{ $_ = set $settings "cni" (dict "confDir" .) }}{{ end -}}
{{- with $paths.resolvConf }}{{ $_ = set $settings "nodeResolvConf" . }}{{ end -}}
{{- /* Finding a Service by its address takes Kubernetes 1.31. */ -}}
{{- if and (eq $values.platform "openshift") (not $values.dns.service) -}}
{{- $_ = set $settings.dns "service" "openshift-dns/dns-default" -}}
{{- end -}}
{{- if and $values.canary.enabled $values.canary.service.enabled -}}
{{- $_ = set $settings.canary "service" (printf "%s-canary" $name) -}}
{{- end -}}
{{- if $values.mesh.enabled -}}
{{- $_ = set $settings.mesh "service" (printf "%s-peers" $name) -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}
