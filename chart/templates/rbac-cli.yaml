{{- define "nodenet.cliReads" -}}
- {apiGroups: [""], resources: [nodes, namespaces, pods, services, endpoints, replicationcontrollers], verbs: [get, list]}
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
# What `history` knows of nodes that have left.
- {apiGroups: [""], resources: [events], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies, servicecidrs], verbs: [get, list]}
# The front door. It has no right to Secrets, since none covers only their names.
- {apiGroups: [networking.k8s.io], resources: [ingresses, ingressclasses], verbs: [get, list]}
- {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses, gateways, httproutes, referencegrants, grpcroutes, listenersets, backendtlspolicies], verbs: [get, list]}
- {apiGroups: [gateway.networking.x-k8s.io], resources: [xlistenersets], verbs: [list]}
- {apiGroups: [gateway.envoyproxy.io], resources: [securitypolicies], verbs: [list]}
- {apiGroups: [traefik.io], resources: [ingressroutes], verbs: [list]}
- {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [list]}
- {apiGroups: [projectcontour.io], resources: [httpproxies], verbs: [list]}
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [list]}
# The workloads that `why` takes as the ends of a connection.
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list]}
- {apiGroups: [apps.openshift.io], resources: [deploymentconfigs], verbs: [get, list]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list]}
# The other kinds of policy that `why` reads. Calico's own API server also asks for the rights to tiers.
- {apiGroups: [policy.networking.k8s.io], resources: [adminnetworkpolicies, baselineadminnetworkpolicies, clusternetworkpolicies], verbs: [list]}
- {apiGroups: [crd.projectcalico.org, projectcalico.org], resources: [globalnetworkpolicies, networkpolicies], verbs: [list]}
- {apiGroups: [projectcalico.org], resources: [tier.globalnetworkpolicies, tier.networkpolicies], verbs: [list]}
- {apiGroups: [projectcalico.org], resources: [tiers], verbs: [get]}
- {apiGroups: [cilium.io], resources: [ciliumclusterwidenetworkpolicies, ciliumnetworkpolicies], verbs: [list]}
- {apiGroups: [crd.antrea.io], resources: [clusternetworkpolicies, networkpolicies], verbs: [list]}
- {apiGroups: [networking.k8s.aws], resources: [applicationnetworkpolicies, clusternetworkpolicies], verbs: [list]}
- {apiGroups: [security.istio.io], resources: [authorizationpolicies, peerauthentications], verbs: [list]}
# The ranges that `capacity` counts.
- {apiGroups: [crd.projectcalico.org, projectcalico.org], resources: [ippools, ipamblocks], verbs: [list]}
- {apiGroups: [cilium.io], resources: [ciliumnodes, ciliumpodippools], verbs: [list]}
{{- end -}}

{{- $name := printf "%s-cli" (include "nodenet.fullname" .) -}}
{{- $labels := include "nodenet.labels" (list . "cli") -}}
{{- if and .Values.rbac.create (dig "cli" true .Values.rbac) }}
---
# For people who use the command line. The chart binds nobody to these roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  {{- include "nodenet.cliReads" . | nindent 2 }}
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
---
# With the Role below it does the same, and reaches no pod outside nodenet's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-reads
  labels: {{- $labels | nindent 4 }}
rules:
  {{- include "nodenet.cliReads" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-agents
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end }}
