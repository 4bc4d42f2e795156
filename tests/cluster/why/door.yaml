# One host for each thing that can be wrong. The lab's definitions fill in no defaults, so every field is written out.
{apiVersion: v1, kind: Namespace, metadata: {name: other}}
---
apiVersion: v1
kind: Pod
metadata: {name: store, namespace: shop, labels: {app: store}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: localhost/busybox:lab
      command: [sh, -c, "mkdir -p /www/cart; echo fine | tee /www/index.html /www/cart/index.html; exec httpd -f -p 8080 -h /www"]
      ports: [{name: http, containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: store, namespace: shop}
spec: {selector: {app: store}, ports: [{name: http, port: 80, targetPort: http}]}
---
apiVersion: v1
kind: Service
metadata: {name: empty, namespace: shop}
spec: {selector: {app: nothing}, ports: [{name: http, port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: orphan}
spec: {controller: example.com/nobody}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: store, namespace: shop}
spec:
  ingressClassName: traefik
  tls: [{hosts: [store.example], secretName: store}]
  rules:
    - host: store.example
      http: {paths: [{path: /cart/, pathType: Prefix, backend: {service: {name: store, port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: classless, namespace: shop}
spec:
  ingressClassName: nosuch
  rules:
    - host: classless.example
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: store, port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: orphan, namespace: shop}
spec:
  ingressClassName: orphan
  rules:
    - host: orphan.example
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: store, port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: keyless, namespace: shop}
spec:
  ingressClassName: traefik
  tls: [{hosts: [keyless.example], secretName: absent}]
  rules:
    - host: keyless.example
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: store, port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: hollow, namespace: shop}
spec:
  ingressClassName: traefik
  rules:
    - host: hollow.example
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: empty, port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: lost, namespace: shop}
spec:
  ingressClassName: traefik
  rules:
    - host: lost.example
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: missing, port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: annotated
  namespace: shop
  annotations: {traefik.ingress.kubernetes.io/router.pathmatcher: PathPrefix}
spec:
  ingressClassName: traefik
  rules:
    - host: annotated.example
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: store, port: {name: http}}}}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  gatewayClassName: traefik
  listeners:
    - {name: web, port: 8000, protocol: HTTP, hostname: "*.gw.example", allowedRoutes: {namespaces: {from: Same}}}
    - {name: shared, port: 8000, protocol: HTTP, hostname: "*.all.example", allowedRoutes: {namespaces: {from: All}}}
    - name: keyless
      port: 8443
      protocol: HTTPS
      hostname: store.gw.example
      allowedRoutes: {namespaces: {from: Same}}
      tls: {mode: Terminate, certificateRefs: [{group: "", kind: Secret, name: absent}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: store, namespace: shop}
spec:
  parentRefs: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: shop, name: edge}]
  hostnames: [store.gw.example]
  rules:
    - matches: [{path: {type: PathPrefix, value: /cart}}]
      backendRefs: [{group: "", kind: Service, namespace: shop, name: store, port: 80, weight: 1}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: stranger, namespace: other}
spec:
  parentRefs: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: shop, name: edge}]
  hostnames: [stranger.gw.example]
  rules:
    - matches: [{path: {type: PathPrefix, value: /}}]
      backendRefs: [{group: "", kind: Service, namespace: shop, name: store, port: 80, weight: 1}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: astray, namespace: shop}
spec:
  parentRefs: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: shop, name: edge, sectionName: wbe}]
  hostnames: [astray.gw.example]
  rules:
    - matches: [{path: {type: PathPrefix, value: /}}]
      backendRefs: [{group: "", kind: Service, namespace: shop, name: store, port: 80, weight: 1}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: borrower, namespace: other}
spec:
  parentRefs: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: shop, name: edge}]
  hostnames: [borrower.all.example]
  rules:
    - matches: [{path: {type: PathPrefix, value: /}}]
      backendRefs: [{group: "", kind: Service, namespace: shop, name: store, port: 80, weight: 1}]
