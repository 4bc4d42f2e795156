# docs/reference/chart-values.md describes every value.

image:
  # Build the image and push it to a registry that your nodes can reach.
  repository: nodenet
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:...; used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names the image in a ConfigMap in kube-public that every user may read, so that `nodenet why --probe` needs no flag.
  publish: true
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""
commonLabels: {}

# kubeadm, k3s, rke2, kind, gke, eks, aks, openshift, microk8s or talos. See docs/reference/platforms.md.
platform: kubeadm
# Empty: the platform's. "none": not mounted.
hostPaths:
  cniConf: ""
  cniData: ""
  flannel: ""
  resolvConf: ""
  # The folder of the canary's socket. Empty: /run/nodenet, or /dev/shm/nodenet with security.nonRoot.
  state: ""
  # Where the agent saves what it remembers across restarts and reboots. Empty: nothing is saved.
  data: /var/lib/nodenet

port: 9977
interval: 5s
probeTimeout: 1s
kubeProxyPort: 10256
# Ask the node's own nameservers to see whether pods get out of the cluster, and whether the site is closed.
probeEgress: true
# Connect to a few of the node's host ports each minute, sending no data.
probeHostPorts: true
log:
  format: text
  level: info
api:
  # The API servers' own addresses, such as 192.0.2.10:6443, for a first start without kube-proxy.
  addresses: []
  events: true
dns:
  # namespace/name, where the DNS Service cannot be found by its address.
  service: ""
  externalNames: []
pool:
  leakGrace: 2m
  nearlyFullPercent: 90
  bridges: [docker0]
history:
  # The most room that incidents take in hostPaths.data, and how long each is kept after its end.
  maxSize: 16MiB
  maxAge: 14d
mesh:
  enabled: true
  peers: 5
  port: 9978
  rotation: 90s
# For example: [shop/db:5432, {target: "https://example.com/", name: site, severity: critical}]
# The other keys are vantage, family, maxLatency, expectStatus and nodeSelector.
targets: []
# For example: {pool-too-small: {ignore: true}, packet-loss: {severity: critical, hold: 2m}}
findings: {}
# For example: [{nodeSelector: pool=edge, until: 2027-01-31, findings: {pool-too-small: {ignore: true}}}]
overrides: []

# docs/reference/node-conditions.md describes these. They need Kubernetes 1.30 and the mesh.
nodeConditions:
  enabled: false
  after: 1m

security:
  # false drops the permission to read pods.
  readPods: true
  # true runs the agent as uid 65533.
  nonRoot: false
  # true serves only /metrics and the health routes to clients off the node.
  restrictRoutes: false
  # For both pods, such as {type: spc_t} on RHEL with SELinux enforcing. Empty: the platform's.
  seLinuxOptions: {}

rbac:
  create: true
  # Roles for people who use the command line. Nobody is bound to them.
  cli: true
  # The IPAMs whose objects the agent may read. It reads only those of the one that the CNI config names.
  ipams: [calico, cilium]
  # Grants the right to write Events in every namespace, and not only in `default`. For kustomize, which moves Roles.
  clusterWideEvents: false
serviceAccount:
  create: true
  name: ""
  annotations: {}

agent:
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
  # The kubelet never evicts a critical pod under node pressure.
  priorityClassName: system-node-critical
  tolerations: [{operator: Exists}]
  nodeSelector: {}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  # A percentage, so that on a large cluster a few broken nodes do not stall a rollout.
  maxUnavailable: 25%

# A container beside the agent, with CAP_NET_ADMIN, that names the firewall rule that drops a probe.
# Read docs/guide/security.md first.
inspector:
  enabled: false
  resources:
    requests: {cpu: 1m, memory: 8Mi}
    limits: {memory: 64Mi}

canary:
  enabled: true
  service:
    # Switch it off above 500 nodes: every kube-proxy pays for each change of its endpoints.
    enabled: true
  resources:
    requests: {cpu: 2m, memory: 8Mi}
    limits: {memory: 32Mi}
  # Empty: a class of the chart's own, with this priority, that never preempts.
  priorityClassName: ""
  priority: 1000
  tolerations: [{operator: Exists}]
  nodeSelector: {}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  # Over half, so that one canary that cannot start stalls no rollout, even on two nodes.
  maxUnavailable: 51%

networkPolicy:
  # Allows the canary's traffic in a namespace that denies by default.
  enabled: false

podMonitor:
  enabled: false
  # For Prometheus's podMonitorSelector, such as {release: kube-prometheus-stack}.
  labels: {}
  interval: 30s
  scrapeTimeout: 10s
  relabelings: []
  metricRelabelings: []

# docs/reference/chart-values.md describes these.
alerts:
  prometheusRule:
    enabled: false
    namespace: ""
    labels: {}
  # The same rules as a plain file, for a Prometheus without the operator.
  configMap:
    enabled: false
    namespace: ""
    labels: {}
  # Selects the agents' series, which need a `node` label.
  selector: job="nodenet"
  # Tells clusters apart in a Prometheus that holds several, for the dashboards too. Series need not have it.
  clusterLabel: cluster
  # Where people can read this project's docs folder. Empty: alerts have no runbook_url, and name `nodenet explain`.
  docsUrl: ""
  interval: ""
  labels: {}
  disabled: []
  critical:
    for: 3m
    labels: {severity: critical}
  warning:
    for: 15m
    labels: {severity: warning}
    # true ends the names of findings' warnings in "Warning", so that another node's critical alert cannot mute them.
    ownNames: false
  # A finding counts for this long after it was last scraped.
  bridge: 1m
  # Outages that add up to more than these seconds within `window` count as one, until `hold` passes without another.
  repeated: {window: 30m, criticalSeconds: 120, warningSeconds: 600, hold: 10m}
  # A cause on this many nodes, or on most of them, is one alert.
  widespreadNodes: 3
  poolForecast: {level: warning, for: 30m, window: 1h, hours: 4, rising: 15m, minUsedPercent: 50}
  # expectedNodes is a query with a series for each node. Empty: kube-state-metrics' nodes, if agents run on all.
  agentAbsent: {level: warning, for: 10m, expectedNodes: ""}
  agentStuck: {level: warning, for: 5m, window: 3m}
  verdictUnknown: {level: warning, for: 15m}
  # Among several clusters, one whose agents are all gone is missed for as long as `remember`.
  scrapesLost: {level: critical, for: 5m, remember: 1d}
  heartbeat:
    enabled: false
    labels: {severity: none}

dashboards:
  # ConfigMaps for Grafana's sidecar.
  enabled: false
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

test:
  # How long `helm test` waits for every kind of probe to have run, and for no node to be failing or unknown.
  wait: 2m
  # Fail on warnings too, such as packet loss or a NotReady node.
  strict: false
  # How long the verdict must hold, within `wait`.
  stableFor: 0s
  # Fail with fewer Ready nodes than this.
  minNodes: 0
  # Lets the test port-forward to pods in this namespace, for nodes that the API server's pod proxy cannot reach.
  portForward: true
  # Also run `nodenet test`, which starts pods and Services in this namespace on every node, and removes them.
  newPods: false
  # More flags for it, such as [--skip=policy, --hold=1m].
  newPodsArgs: []
