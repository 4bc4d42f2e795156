use super::*;

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeName: w1
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: localhost/busybox:lab
          command: [/bin/httpd, -f, -p, '8080', -h, /www]
          volumeMounts: [{name: pages, mountPath: /www}]
      volumes: [{name: pages, hostPath: {path: /run/www}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  clusterIP: 10.96.0.80
  ports: [{port: 80, targetPort: 8080}]
";

const FETCH: &str = "curl -fs -m 1 http://10.96.0.80/";
const WRITE_PAGE: &str = "mkdir -p /run/www; echo hello >/run/www/index.html";

fn web_target(name: &'static str, values: &'static str, expected: Expected) -> Fault {
    fault(name, expected.about("web"))
        .before(sequence([sh("w1", WRITE_PAGE), Box::new(|lab| lab.apply(WEB)), until("cp", FETCH), deploy(values)]))
        .before(probed("target"))
        .after(kubectl("delete deployment/web service/web"))
}

pub fn all() -> Vec<Fault> {
    let failing = || everywhere("target-failing");
    let service = "targets: [{name: web, target: 'default/web:80', severity: critical}]";
    let url = "targets: [{name: web, target: 'http://web.default.svc.cluster.local/'}]";
    vec![
        web_target("targets::service-scaled-to-zero", service, failing().critical())
            .quick()
            .cause(sequence([kubectl("scale deployment/web --replicas 0"), until("cp", format!("! {FETCH}"))]))
            .mend(sequence([kubectl("scale deployment/web --replicas 1"), until("cp", FETCH)])),
        web_target("targets::page-not-found", url, failing().warning().quoting("404")).shell(
            "w1",
            "rm /run/www/index.html",
            WRITE_PAGE,
        ),
    ]
}
