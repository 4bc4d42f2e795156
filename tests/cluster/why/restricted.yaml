apiVersion: apps/v1
kind: Deployment
metadata: {name: strict, namespace: shop}
spec:
  selector: {matchLabels: {app: strict}}
  template:
    metadata: {labels: {app: strict}}
    spec:
      nodeName: cp
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: localhost/busybox:lab
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
