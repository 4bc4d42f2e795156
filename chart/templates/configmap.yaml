{{- include "nodenet.checks" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodenet.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "agent") | nindent 4 }}
data:
  config.yaml: | {{- include "nodenet.settings" . | nindent 4 }}
