{{- if .Values.alerts.configMap.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodenet.fullname" . }}-rules
  namespace: {{ default .Release.Namespace .Values.alerts.configMap.namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "alerts" .Values.alerts.configMap.labels) | nindent 4 }}
data:
  nodenet.yaml: | {{- include "nodenet.rules" . | nindent 4 }}
{{- end }}
