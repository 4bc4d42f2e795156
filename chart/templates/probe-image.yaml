{{- $name := "nodenet-probe" -}}
{{- $labels := include "nodenet.labels" (list . "cli") -}}
{{- $release := printf "%s/%s" .Release.Namespace .Release.Name -}}
{{- if dig "publish" true .Values.image }}
{{- /* The name is fixed so that users need not know the release's. Of two releases, the first keeps it. */}}
{{- if eq $release (lookup "v1" "ConfigMap" "kube-public" $name | dig "data" "release" $release) }}
---
# Tells `nodenet why --probe` which image to run, for users who may not read nodenet's namespace.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: kube-public
  labels: {{- $labels | nindent 4 }}
data:
  image: {{ (include "nodenet.image" . | fromYaml).image | quote }}
  port: {{ .Values.port | quote }}
  namespace: {{ .Release.Namespace | quote }}
  release: {{ $release | quote }}
  {{- with .Values.imagePullSecrets }}
  pullSecrets: "{{ range $index, $secret := . }}{{ if $index }} {{ end }}{{ $secret.name }}{{ end }}"
  {{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-public
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-public
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
{{- end }}
{{- end }}
