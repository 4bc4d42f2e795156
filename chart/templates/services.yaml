{{- $name := include "nodenet.fullname" . -}}
{{- $ports := list
  (dict "name" "probe-udp" "protocol" "UDP" "port" .Values.mesh.port)
  (dict "name" "probe-tcp" "protocol" "TCP" "port" .Values.mesh.port) -}}
{{- if and .Values.canary.enabled .Values.canary.service.enabled }}
---
# Tests the service network in both families; the `kubernetes` Service has only one.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-canary
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "canary") | nindent 4 }}
spec:
  ipFamilyPolicy: PreferDualStack
  internalTrafficPolicy: Local
  selector: {{- include "nodenet.selector" (list . "canary") | nindent 4 }}
  ports: {{- toYaml $ports | nindent 4 }}
{{- end }}
{{- if .Values.mesh.enabled }}
---
# Agents find their peers in its EndpointSlices. It is headless, so kube-proxy ignores it.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "canary") | nindent 4 }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "nodenet.selector" (list . (ternary "canary" "agent" .Values.canary.enabled)) | nindent 4 }}
  ports: {{- toYaml $ports | nindent 4 }}
{{- end }}
