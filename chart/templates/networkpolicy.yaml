{{- if and .Values.networkPolicy.enabled .Values.canary.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "nodenet.fullname" . }}-canary
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodenet.labels" (list . "canary") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "nodenet.selector" (list . "canary") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # From any address: agents probe from the host network, which no selector can name.
  ingress:
    - ports:
        - {protocol: UDP, port: {{ .Values.mesh.port }}}
        - {protocol: TCP, port: {{ .Values.mesh.port }}}
  # To any address: the API servers' ports, the DNS replicas' and the targets' are known only at run time.
  egress:
    - {}
{{- end }}
