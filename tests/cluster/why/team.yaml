# web on w1 calls api on w2. Both pass the restricted Pod Security level, with a user as OpenShift would assign.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: team}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web, role: peer}}
        spec:
          nodeName: w1
          terminationGracePeriodSeconds: 0
          containers:
            - &main
              name: main
              image: localhost/busybox:lab
              command: [httpd, -f, -p, "8080"]
              resources: {requests: {cpu: 1m, memory: 128Mi}, limits: {cpu: 200m, memory: 128Mi}}
              securityContext:
                runAsNonRoot: true
                runAsUser: 1000680000
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
  - apiVersion: v1
    kind: Pod
    metadata: {name: api, namespace: team, labels: {app: api}}
    spec: {nodeName: w2, terminationGracePeriodSeconds: 0, containers: [*main]}
  - apiVersion: v1
    kind: Service
    metadata: {name: api, namespace: team}
    spec: {selector: {app: api}, ports: [{port: 80, targetPort: 8080}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: web, namespace: team}
    spec: {selector: {app: web}, ports: [{port: 8080}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: headless, namespace: team}
    spec: {clusterIP: None, selector: {app: web}}
  - apiVersion: v1
    kind: Service
    metadata: {name: peers, namespace: team}
    spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: web, role: peer}}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: api, namespace: team}
    spec: {podSelector: {matchLabels: {app: api}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]}
