{{- if and (eq .Values.platform "openshift") .Values.rbac.create -}}
{{- $name := include "nodenet.fullname" . -}}
# OpenShift admits the host's network and folders only to the accounts that such an object names.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ $name }}
  labels: {{- include "nodenet.labels" (list . "agent") | nindent 4 }}
allowHostDirVolumePlugin: true
allowHostNetwork: true
allowHostPorts: true
allowHostIPC: false
allowHostPID: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
allowedCapabilities: {{ ternary "[NET_ADMIN]" "[]" (dig "inspector" "enabled" false .Values.AsMap) }}
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
readOnlyRootFilesystem: true
priority: null
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [configMap, emptyDir, hostPath, projected]
users:
  {{- range list (include "nodenet.serviceAccount" .) (include "nodenet.canaryAccount" .) (printf "%s-test" $name) }}
  - {{ printf "system:serviceaccount:%s:%s" $.Release.Namespace . | quote }}
  {{- end }}
{{- end }}
