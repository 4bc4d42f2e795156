# 8080 works, 8081 is for a rule that resets, 8082 never answers, 8083 gives 503, 8084 is slow and 8085 can be stopped.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: api, namespace: shop}
    data:
      serve: |
        mkdir -p /www; echo fine >/www/index.html
        httpd -p 8081 -h /www
        nc -ll -p 8082 -e sleep 30 &
        nc -ll -p 8083 -e sh /scripts/reply 0 '503 Service Unavailable' &
        nc -ll -p 8084 -e sh /scripts/reply 2 '200 OK' &
        httpd -f -p 8085 -h /www & echo $! >/www/pid
        exec httpd -f -p 8080 -h /www
      reply: |
        while read -r line && [ ${#line} -gt 1 ]; do :; done
        sleep "$1"
        printf 'HTTP/1.0 %s\r\nContent-Length: 0\r\n\r\n' "$2"
  - apiVersion: v1
    kind: Pod
    metadata: {name: api-1, namespace: shop, labels: {app: api}}
    spec:
      nodeName: w1
      terminationGracePeriodSeconds: 0
      volumes: [{name: scripts, configMap: {name: api}}]
      containers:
        - {name: main, image: "localhost/busybox:lab", command: [sh, /scripts/serve], volumeMounts: [{name: scripts, mountPath: /scripts}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: api-2, namespace: shop, labels: {app: api}}
    spec:
      nodeName: cp
      terminationGracePeriodSeconds: 0
      volumes: [{name: scripts, configMap: {name: api}}]
      containers:
        - {name: main, image: "localhost/busybox:lab", command: [sh, /scripts/serve], volumeMounts: [{name: scripts, mountPath: /scripts}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: api, namespace: shop}
    spec:
      selector: {app: api}
      ports:
        - {name: good, port: 80, targetPort: 8080}
        - {name: reset, port: 81, targetPort: 8081}
        - {name: hung, port: 82, targetPort: 8082}
        - {name: error, port: 83, targetPort: 8083}
        - {name: slow, port: 84, targetPort: 8084}
        - {name: stopped, port: 85, targetPort: 8085}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: shop, labels: {app: web}}
    spec:
      nodeName: cp
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: "localhost/busybox:lab"}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: trusting, namespace: shop}
    spec:
      nodeName: cp
      terminationGracePeriodSeconds: 0
      hostAliases: [{ip: 198.51.100.10, hostnames: [other.example]}]
      volumes: [{name: roots, configMap: {name: kube-root-ca.crt}}]
      containers:
        - name: main
          image: localhost/busybox:lab
          env: [{name: SSL_CERT_FILE, value: /roots/ca.crt}]
          volumeMounts: [{name: roots, mountPath: /roots}]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: worker, namespace: shop}
    spec:
      selector: {matchLabels: {app: worker}}
      template:
        metadata: {labels: {app: worker}}
        spec:
          terminationGracePeriodSeconds: 0
          tolerations: [{operator: Exists}]
          containers: [{name: main, image: "localhost/busybox:lab"}]
