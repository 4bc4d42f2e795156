{{- if (.Values.nodeConditions).enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "nodeConditions.enabled needs Kubernetes 1.30 or later, which can confine each agent to its own Node" }}
{{- end }}
{{- $name := printf "%s-conditions" (include "nodenet.fullname" .) }}
{{- $labels := include "nodenet.labels" (list . "agent") }}
{{- $account := include "nodenet.serviceAccount" . }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" .Release.Namespace) }}
---
# RBAC cannot confine a right to one Node or one condition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Nodes have no namespace, and always match. The kubelets' Leases and leader elections are left alone.
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: isNode
      expression: request.resource.resource == "nodes"
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
    - name: conditionsBefore
      expression: variables.before.status.?conditions.orValue([]).filter(c, c.type != "NodenetNetworkProblem")
    - name: conditionsAfter
      expression: variables.after.status.?conditions.orValue([]).filter(c, c.type != "NodenetNetworkProblem")
  validations:
    - expression: variables.node != "" && request.name == variables.node
      message: nodenet's agent may write only to the Node that it runs on, and to the Lease of that name
      reason: Forbidden
    - expression: >-
        !variables.isNode || (
          size(variables.conditionsBefore) == size(variables.conditionsAfter) &&
          variables.conditionsBefore.all(c, c in variables.conditionsAfter) &&
          variables.before.status.all(key, key in variables.after.status) &&
          variables.after.status.all(key, key == "conditions" ||
            (key in variables.before.status && variables.before.status[key] == variables.after.status[key])) &&
          ["labels", "annotations", "finalizers", "ownerReferences"].all(key,
            variables.before.metadata[?key] == variables.after.metadata[?key])
        )
      message: nodenet's agent may change only the condition NodenetNetworkProblem
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{- toYaml $subjects | nindent 2 }}
---
# A node with a cause of its own holds a Lease, by which the others learn that they are not alone with it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
