# What tests/lab/front-door installs. As in Traefik's chart, the Service has 80 and 443, and the listeners 8000 and 8443.
{apiVersion: v1, kind: Namespace, metadata: {name: traefik}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: traefik, namespace: traefik}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: traefik, namespace: traefik}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: traefik}
spec: {controllerName: traefik.io/gateway-controller}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: traefik}
spec:
  type: NodePort
  selector: {app: traefik}
  ports:
    - {name: web, port: 80, targetPort: web, nodePort: 30080}
    - {name: websecure, port: 443, targetPort: websecure, nodePort: 30443}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: traefik}
spec:
  selector: {matchLabels: {app: traefik}}
  template:
    metadata: {labels: {app: traefik}}
    spec:
      serviceAccountName: traefik
      terminationGracePeriodSeconds: 0
      containers:
        - name: traefik
          image: localhost/traefik:lab
          imagePullPolicy: Never
          args:
            - --global.checkNewVersion=false
            - --global.sendAnonymousUsage=false
            - --entryPoints.web.address=:8000
            - --entryPoints.websecure.address=:8443
            - --entryPoints.websecure.http.tls=true
            - --providers.providersThrottleDuration=200ms
            - --providers.kubernetesIngress.ingressEndpoint.ip=198.51.100.1
            - --providers.kubernetesGateway.statusAddress.ip=198.51.100.1
          ports: [{name: web, containerPort: 8000}, {name: websecure, containerPort: 8443}]
          readinessProbe: {tcpSocket: {port: web}, periodSeconds: 2}
