{{/* At most 55 characters, which leaves room for a suffix such as "-canary". */}}
{{- define "nodenet.fullname" -}}
{{- $name := default .Chart.Name .Values.nameOverride -}}
{{- $full := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- default $full .Values.fullnameOverride | replace "." "-" | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "nodenet.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- default (include "nodenet.fullname" .) .Values.serviceAccount.name -}}
{{- else -}}
{{- .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{/* Takes (list $ component). The name is fixed because `nodenet cluster` finds agents by it. */}}
{{- define "nodenet.selector" -}}
app.kubernetes.io/name: nodenet
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ component extraLabels...). The chart's own labels win, so selectors always match. */}}
{{- define "nodenet.labels" -}}
{{- $root := first . -}}
{{- $labels := include "nodenet.selector" (slice . 0 2) | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- range append (slice . 2) $root.Values.commonLabels -}}
{{- $labels = merge $labels (default dict .) -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end }}

{{- define "nodenet.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: "{{ .repository }}@{{ .digest }}"
{{- else -}}
image: "{{ .repository }}:{{ default $.Chart.AppVersion .tag | toJson | trimAll "\"" }}"
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end -}}
{{- end }}

{{/* Takes (list $ values), where values is .Values.agent or .Values.canary. */}}
{{- define "nodenet.placement" -}}
{{- $values := last . -}}
# A Service link such as NODENET_PORT=tcp://... would be read as a setting.
enableServiceLinks: false
terminationGracePeriodSeconds: 5
nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") (default dict $values.nodeSelector) | toYaml | nindent 2 }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
affinity: {{- include "nodenet.affinity" $values.affinity | nindent 2 }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes the uid. */}}
{{- define "nodenet.confinement" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  runAsNonRoot: {{ ne (int .) 0 }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "nodenet.agentPorts" -}}
- {name: http, containerPort: {{ .Values.port }}, protocol: TCP}
{{- if .Values.mesh.enabled }}
# Declared so that the kubelet refuses a pod that asks for them as host ports.
- {name: probe-udp, containerPort: {{ .Values.mesh.port }}, protocol: UDP}
- {name: probe-tcp, containerPort: {{ .Values.mesh.port }}, protocol: TCP}
{{- end }}
{{- end }}

{{/*
Has glibc give memory back. Large blocks go at once: with the most leases, it would keep 10 MB of freed ones. The
threads take turns, so they share one heap. Only the smallest freed blocks are set aside, since each keeps a page that
an outage's bursts took.
*/}}
{{- define "nodenet.allocator" -}}
- name: GLIBC_TUNABLES
  value: glibc.malloc.mmap_threshold=131072:glibc.malloc.arena_max=1:glibc.malloc.tcache_max=128:glibc.malloc.mxfast=0:glibc.malloc.top_pad=32768
{{- end }}
