{{- $name := include "nodenet.fullname" . -}}
{{- $paths := include "nodenet.hostPaths" . | fromYaml -}}
{{- $data := include "nodenet.dataPath" . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-agent
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "agent") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nodenet.selector" (list . "agent") | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.agent.maxUnavailable }}
  template:
    metadata:
      labels: {{- include "nodenet.labels" (list . "agent" .Values.agent.podLabels) | nindent 8 }}
      {{- $checksum := dict "checksum/config" (include "nodenet.settings" . | sha256sum) }}
      annotations: {{- merge $checksum (default dict .Values.agent.podAnnotations) | toYaml | nindent 8 }}
    spec:
      hostNetwork: true
      # The agent learns from its own resolv.conf what pods are given.
      dnsPolicy: ClusterFirstWithHostNet
      serviceAccountName: {{ include "nodenet.serviceAccount" . }}
      {{- include "nodenet.seLinux" . | nindent 6 }}
      {{- /* An automatic mount would reach the inspector's container too. */}}
      automountServiceAccountToken: {{ not (include "nodenet.hasInspector" .) }}
      {{- with .Values.agent.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- include "nodenet.placement" (list . .Values.agent) | nindent 6 }}
      containers:
        - name: agent
          {{- include "nodenet.image" . | nindent 10 }}
          args: [agent]
          env:
            - name: NODENET_CONFIG
              value: /etc/nodenet/config.yaml
            - name: NODENET_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODENET_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: NODENET_NODE_ADDRESSES
              valueFrom: {fieldRef: {fieldPath: status.hostIPs}}
            {{- include "nodenet.allocator" . | nindent 12 }}
            {{- if $data }}
            - name: NODENET_DATA_DIR
              value: /var/lib/nodenet
            {{- end }}
            {{- if include "nodenet.hasInspector" . }}
            - name: NODENET_INSPECTOR_SOCKET
              value: /run/inspector/inspector.sock
            {{- end }}
            {{- with .Values.agent.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports: {{- include "nodenet.agentPorts" . | nindent 12 }}
          # Loopback, and never /healthz: a broken network must not restart the agent or stall its rollout.
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /livez}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /readyz}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{- toYaml .Values.agent.resources | nindent 12 }}
          {{- include "nodenet.confinement" (ternary 65533 0 .Values.security.nonRoot) | nindent 10 }}
          volumeMounts:
            - name: config
              mountPath: /etc/nodenet
              readOnly: true
            {{- include "nodenet.stateMount" . | nindent 12 }}
            {{- if $data }}
            - name: data
              mountPath: /var/lib/nodenet
            {{- end }}
            {{- range $key, $path := $paths }}
            - name: {{ kebabcase $key }}
              mountPath: {{ printf "/host%s" $path | quote }}
              readOnly: true
            {{- end }}
            {{- if include "nodenet.hasInspector" . }}
            {{- include "nodenet.mountsBesideInspector" . | nindent 12 }}
        {{- include "nodenet.inspector" . | nindent 8 }}
            {{- end }}
      volumes:
        {{- if include "nodenet.hasInspector" . }}
        {{- include "nodenet.volumesBesideInspector" . | nindent 8 }}
        {{- end }}
        - name: config
          configMap: {name: {{ $name }}}
        {{- include "nodenet.stateVolume" . | nindent 8 }}
        {{- with $data }}
        - name: data
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- range $key, $path := $paths }}
        - name: {{ kebabcase $key }}
          hostPath:
            path: {{ $path | quote }}
            {{- /* The agent must start before the CNI has made its folders. */}}
            type: {{ ternary "File" "DirectoryOrCreate" (eq $key "resolvConf") }}
        {{- end }}
