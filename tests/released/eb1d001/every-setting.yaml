nodeName: w1
nodeAddresses: [127.0.0.2, "::1"]
namespace: nodenet
port: 9000
restrictRoutes: true
interval: 1m 30s
probeTimeout: 250ms
hostRoot: /host
stateDir: /run/nodenet
procDir: /proc
resolvConf: /etc/resolv.conf
nodeResolvConf: /run/systemd/resolve/resolv.conf
kubeProxyPort: "10256"
log: {format: JSON, level: debug}
api:
  addresses: [192.0.2.10:6443, "[2001:db8::10]:6443"]
  readPods: no
  events: off
  credentialsDir: /var/run/secrets/kubernetes.io/serviceaccount
canary: {enabled: true, uid: 65532, service: nodenet-canary}
cni.confDir: /etc/cni/net.d
dns:
  service: kube-system/kube-dns
  externalNames: a.example, b.example
pool: {leakGrace: 5m, nearlyFullPercent: 80, bridges: docker0}
mesh: {enabled: true, peers: 10, port: 9001, service: nodenet-peers, rotation: 2m}
targets:
  - db.example.org:5432
  - shop/db:sql
  - {target: "https://shop.example.org/up", name: shop, severity: critical, vantage: host, family: ipv6}
findings:
  pool-too-small: {ignore: true}
  dns-lossy: {severity: critical, hold: 2m}
overrides:
  - nodeSelector: example.org/pool=edge
    findings: {pool-too-small: {ignore: true}}
  - nodeSelector: {topology.kubernetes.io/zone: b}
    until: 2027-01-31T18:00:00Z
    findings: {packet-loss: {ignore: true}}
  - nodeSelector: {matchExpressions: [{key: spot, operator: Exists}]}
    until: 2027-02-01
    findings: {dns-lossy: {}}
dataDir: /var/lib/nodenet
probeEgress: false
probeHostPorts: false
nodeConditions: {enabled: true, after: 2m}
inspector: {socket: /run/inspector/socket, agentUid: 65533}
history: {maxSize: 32MiB, maxAge: 7d}
