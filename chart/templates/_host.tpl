{{/* The node's paths to mount, by the name of their value: the user's, else the platform's, else kubeadm's. */}}
{{- define "nodenet.hostPaths" -}}
{{- $platforms := .Files.Get "platforms.yaml" | fromYaml -}}
{{- $paths := dict -}}
{{- range $key, $usual := $platforms.kubeadm -}}
{{- $path := coalesce (get $.Values.hostPaths $key) (get (get $platforms $.Values.platform) $key) $usual -}}
{{- if ne $path "none" -}}
{{- $_ := set $paths $key (clean $path) -}}
{{- end -}}
{{- end -}}
{{- toYaml $paths -}}
{{- end }}

{{- define "nodenet.statePath" -}}
{{- default (ternary "/dev/shm/nodenet" "/run/nodenet" .Values.security.nonRoot) .Values.hostPaths.state | clean -}}
{{- end }}

{{/* Empty if nothing is saved. An upgrade with --reuse-values may bring no such key, and gets the default. */}}
{{- define "nodenet.dataPath" -}}
{{- $path := dig "data" "/var/lib/nodenet" .Values.hostPaths -}}
{{- if and $path (ne $path "none") -}}
{{- $path = clean $path -}}
{{- if hasPrefix (printf "%s/" (include "nodenet.statePath" .)) (printf "%s/" $path) -}}
{{- fail (printf "hostPaths.data is %s, which the canary can read through hostPaths.state: name another folder" $path) -}}
{{- end -}}
{{- $path -}}
{{- end -}}
{{- end }}

{{/*
The kubelet makes a hostPath folder writable by root alone, but gives a subPath the mode of its parent.
So a non-root agent gets a subPath of a folder that all may write to, and sees nothing else of that parent.
*/}}
{{- define "nodenet.stateVolume" -}}
{{- $path := include "nodenet.statePath" . -}}
- name: state
  hostPath:
    {{- if .Values.security.nonRoot }}
    path: {{ dir $path | quote }}
    type: Directory
    {{- else }}
    path: {{ $path | quote }}
    type: DirectoryOrCreate
    {{- end }}
{{- end }}

{{- define "nodenet.stateMount" -}}
- name: state
  mountPath: /run/nodenet
  {{- if .Values.security.nonRoot }}
  subPath: {{ include "nodenet.statePath" . | base | quote }}
  {{- end }}
{{- end }}
