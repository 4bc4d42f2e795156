{{- if .Values.dashboards.enabled }}
{{- $cluster := include "nodenet.clusterLabel" . }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodenet.fullname" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ default $.Release.Namespace $.Values.dashboards.namespace | quote }}
  labels: {{- include "nodenet.labels" (list $ "dashboards" $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  nodenet-{{ base $path }}: | {{- $.Files.Get $path | trim
    | replace "{cluster=" (printf "{%s=" $cluster) | replace ", cluster)" (printf ", %s)" $cluster) | nindent 4 }}
{{- end }}
{{- end }}
