{{/* The preset that the API server's version or its APIs point to. It is empty where the default one fits. */}}
{{- define "nodenet.likelyPlatform" -}}
{{- $version := .Capabilities.KubeVersion.Version -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}openshift
{{- else if contains "+k3s" $version -}}k3s
{{- else if contains "-gke" $version -}}gke
{{- end -}}
{{- end }}

{{/* The pod's SELinux label, for the agent and the canary. A confined one may not use a socket in the node's folders. */}}
{{- define "nodenet.seLinux" -}}
{{- $preset := ternary (dict "type" "spc_t") dict (eq .Values.platform "openshift") -}}
{{- with default $preset .Values.security.seLinuxOptions -}}
securityContext:
  seLinuxOptions: {{- toYaml . | nindent 4 }}
{{- end -}}
{{- end }}

{{- define "nodenet.canaryAccount" -}}
{{- if .Values.serviceAccount.create -}}{{ include "nodenet.fullname" . }}-canary{{- else -}}default{{- end -}}
{{- end }}

{{/* Takes the user's affinity, and keeps the pod off nodes that run no DaemonSets as well. */}}
{{- define "nodenet.affinity" -}}
{{- $affinity := deepCopy (default dict .) -}}
{{- $real := list
  (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
  (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet")) -}}
{{- $nodes := default dict $affinity.nodeAffinity -}}
{{- $given := (default dict $nodes.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms -}}
{{- $terms := list -}}
{{- range $term := $given -}}
{{- /* An empty term matches no node, and must stay so. */ -}}
{{- if or $term.matchExpressions $term.matchFields -}}
{{- $_ := set $term "matchExpressions" (concat (default list $term.matchExpressions) $real) -}}
{{- end -}}
{{- $terms = append $terms $term -}}
{{- end -}}
{{- $terms = default (list (dict "matchExpressions" $real)) $terms -}}
{{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) -}}
{{- toYaml (set $affinity "nodeAffinity" $nodes) -}}
{{- end }}
