{{- $name := printf "%s-test" (include "nodenet.fullname" .) -}}
{{- $labels := include "nodenet.labels" (list . "test") -}}
{{- $access := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" | toYaml -}}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toYaml -}}
{{- if .Values.rbac.create -}}
# The test's account and permissions exist only while it runs.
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
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
  {{- if ne (toString .Values.test.portForward) "false" }}
  # For nodes that the pod proxy cannot reach. Kubernetes 1.35 and later ask for both verbs.
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  {{- end }}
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
{{- if or .Values.test.strict .Values.test.minNodes }}
---
# A kubelet that has just stopped shows in its Lease long before its Node is NotReady.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-node-lease
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $access | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-node-lease
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $access | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{- $subjects | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: test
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
        - cluster
        - --namespace={{ .Release.Namespace }}
        - --wait={{ .Values.test.wait }}
        {{- if .Values.test.strict }}
        - --strict
        {{- end }}
        {{- if ne (default "0s" .Values.test.stableFor) "0s" }}
        - --stable-for={{ .Values.test.stableFor }}
        {{- end }}
        {{- with .Values.test.minNodes }}
        - --min-nodes={{ int . }}
        {{- end }}
        {{- $nodes := list }}
        {{- range $key, $value := .Values.agent.nodeSelector }}
        {{- $nodes = append $nodes (printf "%s=%s" $key $value) }}
        {{- end }}
        {{- with $nodes }}
        - -l
        - {{ join "," . | quote }}
        {{- end }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 512Mi}
      {{- include "nodenet.confinement" 65532 | nindent 6 }}
{{- end }}
