{{- if .Values.canary.enabled -}}
{{- $name := printf "%s-canary" (include "nodenet.fullname" .) -}}
{{- /* A service mesh would answer or reroute the canary's probes. */ -}}
{{- $meshLabels := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled" -}}
{{- $meshAnnotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" -}}
{{- if .Values.serviceAccount.create }}
# It has no permissions. Admission rules can name it without covering the namespace's other pods.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "canary") | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "canary") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nodenet.selector" (list . "canary") | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.canary.maxUnavailable }}
  template:
    metadata:
      labels: {{- include "nodenet.labels" (list . "canary" .Values.canary.podLabels $meshLabels) | nindent 8 }}
      annotations: {{- merge dict (default dict .Values.canary.podAnnotations) $meshAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "nodenet.canaryAccount" . }}
      automountServiceAccountToken: false
      {{- include "nodenet.seLinux" . | nindent 6 }}
      priorityClassName: {{ default $name .Values.canary.priorityClassName }}
      {{- /* A canary is of use only beside an agent, so it follows the agent unless placed itself. */}}
      {{- $placement := deepCopy .Values.canary }}
      {{- $_ := set $placement "nodeSelector" (default .Values.agent.nodeSelector .Values.canary.nodeSelector) }}
      {{- $_ = set $placement "affinity" (default .Values.agent.affinity .Values.canary.affinity) }}
      {{- include "nodenet.placement" (list . $placement) | nindent 6 }}
      containers:
        # No kubelet probes: they would cross the network under test.
        - name: canary
          {{- include "nodenet.image" . | nindent 10 }}
          args: [canary]
          env:
            - name: NODENET_MESH_PORT
              value: {{ .Values.mesh.port | quote }}
            - name: NODENET_LOG_FORMAT
              value: {{ .Values.log.format }}
            - name: NODENET_LOG_LEVEL
              value: {{ .Values.log.level }}
            {{- include "nodenet.allocator" . | nindent 12 }}
            {{- with .Values.canary.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: probe-udp, containerPort: {{ .Values.mesh.port }}, protocol: UDP}
            - {name: probe-tcp, containerPort: {{ .Values.mesh.port }}, protocol: TCP}
          resources: {{- toYaml .Values.canary.resources | nindent 12 }}
          {{- include "nodenet.confinement" 65532 | nindent 10 }}
          volumeMounts:
            {{- include "nodenet.stateMount" . | nindent 12 }}
              readOnly: true
      volumes:
        {{- include "nodenet.stateVolume" . | nindent 8 }}
{{- end }}
