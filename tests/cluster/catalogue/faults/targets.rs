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

fn page_after(seconds: u32) -> Step {
    let write = format!(r"printf '#!/bin/sh\nsleep {seconds}; echo; echo hello' >new; chmod +x new; mv new page");
    sh("w1", format!("mkdir -p /run/www/cgi-bin; cd /run/www/cgi-bin; {write}"))
}

fn web_target(name: &'static str, values: &'static str, expected: Expected) -> Fault {
    web_served(name, values, expected).before(probed("target"))
}

fn web_served(name: &'static str, values: &'static str, expected: Expected) -> Fault {
    fault(name, expected.about("web"))
        .before(sequence([
            sh("w1", WRITE_PAGE),
            page_after(0),
            Box::new(|lab| lab.apply(WEB)),
            until("cp", FETCH),
            deploy(values),
        ]))
        .after(kubectl("delete deployment/web service/web"))
}

pub fn all() -> Vec<Fault> {
    let failing = || everywhere("target-failing");
    let service = "targets: [{name: web, target: 'default/web:80', severity: critical}]";
    let url = "targets: [{name: web, target: 'http://web.default.svc.cluster.local/'}]";
    let picky = "targets: [{name: web, target: 'http://10.96.0.80/absent', expectStatus: [404, 5xx],
        nodeSelector: 'kubernetes.io/hostname=cp'}]";
    let timed = "targets: [{name: web, target: 'http://10.96.0.80/cgi-bin/page', maxLatency: 500ms}]";
    vec![
        web_target("targets::slower-than-its-limit", timed, failing().warning().quoting("over 500ms"))
            .bound(60)
            .cause(page_after(1))
            .mend(page_after(0)),
        web_served("targets::unexpected-status-on-selected-nodes", picky, on(CP, "target-failing").quoting("404, 5xx"))
            .shell("w1", "echo here >/run/www/absent", "rm /run/www/absent"),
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
