{{- $name := include "nodenet.fullname" . -}}
{{- if and .Values.canary.enabled (not .Values.canary.priorityClassName) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}-canary
  labels: {{- include "nodenet.labels" (list . "canary") | nindent 4 }}
description: The nodenet canary waits for room and never evicts a workload.
value: {{ int .Values.canary.priority }}
preemptionPolicy: Never
{{- end }}
{{- if and (has "gke" (list .Values.platform (include "nodenet.likelyPlatform" .))) (hasPrefix "system-" .Values.agent.priorityClassName) (ne .Release.Namespace "kube-system") }}
---
# GKE admits a critical pod outside kube-system only where a quota names its class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ $name }}-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "agent") | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.agent.priorityClassName }}]}
{{- end }}
