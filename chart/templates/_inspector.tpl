{{/* Empty if it is off. An upgrade with --reuse-values may bring no such key. */}}
{{- define "nodenet.hasInspector" -}}
{{- if (default dict .Values.inspector).enabled }}true{{ end -}}
{{- end }}

{{/* It is root because Kubernetes gives another user no effective capability. It has no token and no host folder. */}}
{{- define "nodenet.inspector" -}}
- name: inspector
  {{- include "nodenet.image" . | nindent 2 }}
  args: [inspector]
  env:
    - name: NODENET_INSPECTOR_SOCKET
      value: /run/inspector/inspector.sock
    - name: NODENET_INSPECTOR_AGENT_UID
      value: {{ ternary "65533" "0" .Values.security.nonRoot | quote }}
    - name: NODENET_PORT
      value: {{ .Values.port | quote }}
    - name: NODENET_MESH_PORT
      value: {{ .Values.mesh.port | quote }}
    - name: NODENET_LOG_FORMAT
      value: {{ .Values.log.format }}
    - name: NODENET_LOG_LEVEL
      value: {{ .Values.log.level }}
  resources: {{- toYaml (default dict .Values.inspector.resources) | nindent 4 }}
  {{- $confinement := include "nodenet.confinement" 0 | fromYaml }}
  {{- $_ := set $confinement.securityContext.capabilities "add" (list "NET_ADMIN") }}
  {{- toYaml $confinement | nindent 2 }}
  volumeMounts:
    - name: inspector
      mountPath: /run/inspector
{{- end }}

{{- define "nodenet.mountsBesideInspector" -}}
- name: inspector
  mountPath: /run/inspector
  readOnly: true
- name: token
  mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  readOnly: true
{{- end }}

{{/* The token's volume is the one that Kubernetes would add by itself. */}}
{{- define "nodenet.volumesBesideInspector" -}}
- name: inspector
  emptyDir: {medium: Memory, sizeLimit: 1Mi}
- name: token
  projected:
    sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3607}
      - configMap:
          name: kube-root-ca.crt
          items: [{key: ca.crt, path: ca.crt}]
      - downwardAPI:
          items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end }}
