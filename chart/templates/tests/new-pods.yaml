{{- $name := printf "%s-test-pods" (include "nodenet.fullname" .) -}}
{{- $labels := include "nodenet.labels" (list . "test") -}}
{{- $access := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" | toYaml -}}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toYaml -}}
{{- if and .Values.rbac.create .Values.test.newPods -}}
# The account and its permissions exist only while the test runs. It writes in this namespace alone.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $access | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $access | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $access | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- $subjects | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $access | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, deletecollection]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/log, pods/proxy], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [services], verbs: [create, patch, deletecollection]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $access | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{- $subjects | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # After the gate, so that the agents are there to name a cause.
    helm.sh/hook-weight: "1"
    # A failed pod stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  # It can then start, and say what is wrong, when pods get no network.
  hostNetwork: true
  serviceAccountName: {{ $name }}
  {{- include "nodenet.placement" (list . (omit .Values.agent "tolerations")) | nindent 2 }}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  containers:
    - name: test
      {{- include "nodenet.image" . | nindent 6 }}
      args:
        - test
        - --namespace={{ .Release.Namespace }}
        - --image={{ (include "nodenet.image" . | fromYaml).image }}
        {{- $nodes := list }}
        {{- range $key, $value := .Values.agent.nodeSelector }}
        {{- $nodes = append $nodes (printf "%s=%s" $key $value) }}
        {{- end }}
        {{- with $nodes }}
        - -l
        - {{ join "," . | quote }}
        {{- end }}
        {{- range .Values.test.newPodsArgs }}
        - {{ quote . }}
        {{- end }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 512Mi}
      {{- include "nodenet.confinement" 65532 | nindent 6 }}
{{- end }}
