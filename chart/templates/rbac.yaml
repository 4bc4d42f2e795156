{{- $name := include "nodenet.fullname" . -}}
{{- $labels := include "nodenet.labels" (list . "agent") -}}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (include "nodenet.serviceAccount" .) "namespace" .Release.Namespace) -}}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nodenet.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list{{ if and .Values.api.events .Values.rbac.clusterWideEvents }}, create{{ end }}]}
  {{- $ipams := dig "ipams" (list "calico" "cilium") .Values.rbac }}
  {{- if has "calico" $ipams }}
  - {apiGroups: [crd.projectcalico.org, projectcalico.org], resources: [ippools], verbs: [list]}
  - {apiGroups: [crd.projectcalico.org, projectcalico.org], resources: [ipamblocks, blockaffinities], verbs: [get, list]}
  - {apiGroups: [crd.projectcalico.org], resources: [ipamconfigs], resourceNames: [default], verbs: [get]}
  - {apiGroups: [projectcalico.org], resources: [ipamconfigurations], resourceNames: [default], verbs: [get]}
  {{- end }}
  {{- if has "cilium" $ipams }}
  - {apiGroups: [cilium.io], resources: [ciliumnodes], verbs: [list, watch]}
  {{- end }}
  {{- if .Values.security.readPods }}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- if and .Values.api.events (not .Values.rbac.clusterWideEvents) }}
---
# A Node has no namespace, so its Events go in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-events
  namespace: default
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-events
  namespace: default
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-events}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
