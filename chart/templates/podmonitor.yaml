{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nodenet.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "agent" .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nodenet.selector" (list . "agent") | nindent 6 }}
  # Makes job="nodenet", which the alerts select.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      scrapeTimeout: {{ .Values.podMonitor.scrapeTimeout }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # A node's series then outlive a restart of its agent.
        - {action: labeldrop, regex: pod}
        {{- with .Values.podMonitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podMonitor.metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
