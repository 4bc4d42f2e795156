{{- if .Values.alerts.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nodenet.fullname" . }}
  namespace: {{ default .Release.Namespace .Values.alerts.prometheusRule.namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "alerts" .Values.alerts.prometheusRule.labels) | nindent 4 }}
spec: {{- include "nodenet.rules" . | nindent 2 }}
{{- end }}
