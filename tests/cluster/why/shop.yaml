apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: shop, labels: {app: web}}
    spec:
      nodeName: cp
      terminationGracePeriodSeconds: 0
      hostAliases: [{ip: 10.96.0.81, hostnames: [legacy.example]}]
      containers: [{name: main, image: "localhost/busybox:lab"}]
  # 8080 takes both families, 8081 only loopback, 8082 only IPv4, and nothing listens on 8083.
  - apiVersion: v1
    kind: Pod
    metadata: {name: db, namespace: shop, labels: {app: db}}
    spec:
      nodeName: w1
      hostname: db-0
      subdomain: headless
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: localhost/busybox:lab
          command: [sh, -c, "httpd -p 127.0.0.1:8081; httpd -p 0.0.0.0:8082; exec httpd -f -p 8080"]
          ports: [{name: http, containerPort: 8080}, {containerPort: 8081}, {containerPort: 8082}, {containerPort: 8083}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: unready, namespace: shop, labels: {app: unready}}
    spec:
      nodeName: w1
      dnsPolicy: Default
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: localhost/busybox:lab
          command: [httpd, -f, -p, "8080"]
          readinessProbe: {tcpSocket: {port: 1}}
  - apiVersion: v1
    kind: Service
    metadata: {name: db, namespace: shop}
    spec:
      clusterIP: 10.96.0.81
      selector: {app: db}
      ports:
        - {name: good, port: 80, targetPort: http}
        - {name: loopback, port: 81, targetPort: 8081}
        - {name: closed, port: 83, targetPort: 8083}
        - {name: misnamed, port: 84, targetPort: htpp}
        - {name: misnumbered, port: 85, targetPort: 9090}
        - {name: datagrams, port: 86, targetPort: 8086, protocol: UDP}
  - apiVersion: v1
    kind: Service
    metadata: {name: six, namespace: shop}
    spec: {ipFamilies: [IPv6], selector: {app: db}, ports: [{name: good, port: 80, targetPort: http}, {name: four, port: 8082}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: typo, namespace: shop}
    spec: {selector: {app: bd}, ports: [{port: 80, targetPort: http}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: unready, namespace: shop}
    spec: {selector: {app: unready}, ports: [{port: 8080}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: published, namespace: shop}
    spec: {publishNotReadyAddresses: true, selector: {app: unready}, ports: [{port: 8080}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: local, namespace: shop}
    spec: {internalTrafficPolicy: Local, selector: {app: db}, ports: [{port: 80, targetPort: http}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: headless, namespace: shop}
    spec: {clusterIP: None, selector: {app: db}, ports: [{port: 80, targetPort: http}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: alias, namespace: shop}
    spec: {type: ExternalName, externalName: db.shop.svc.cluster.local}
  - apiVersion: v1
    kind: Service
    metadata: {name: outside, namespace: shop}
    spec: {type: ExternalName, externalName: upstream.example}
  - apiVersion: v1
    kind: Service
    metadata: {name: numeric, namespace: shop}
    spec: {type: ExternalName, externalName: 10.96.0.81}
  - apiVersion: v1
    kind: Service
    metadata: {name: manual, namespace: shop}
    spec: {ports: [{name: good, port: 80}, {name: unlisted, port: 81}]}
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: manual, namespace: shop, labels: {kubernetes.io/service-name: manual}}
    addressType: IPv4
    endpoints: [{addresses: [198.51.100.10]}]
    ports: [{name: good, port: 6443}]
  - apiVersion: v1
    kind: Service
    metadata: {name: empty, namespace: shop}
    spec: {ports: [{port: 80}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: door, namespace: shop}
    spec:
      type: LoadBalancer
      externalTrafficPolicy: Local
      selector: {app: db}
      ports: [{port: 80, targetPort: http, nodePort: 30080}]
