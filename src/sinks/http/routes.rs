//! What each path answers. A request only ever reads the cache, or an incident.

use bytes::Bytes;
use http::{Method, Response, StatusCode, Uri};
use nodenet_core::model::{Check, Status};
use nodenet_render::response::{HTML, JSON, TEXT, line, marked, refuse_method, respond};
use nodenet_render::text::Text;
use nodenet_render::{page, style};
use nodenet_runbooks::Runbook;

use super::{Audience, ReportCache, incidents};
use crate::sinks::metrics;

const RESTRICTED: &str = "restrictRoutes is set: this route is served on the node's loopback only";
const RUNBOOKS: &str = "/runbooks/";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Full,
    /// Every route, with nothing of a tenant's.
    Public,
    /// The same, of fewer routes.
    HealthAndMetrics,
}

impl Access {
    fn audience(self) -> Audience {
        if self == Self::Full { Audience::Node } else { Audience::Anyone }
    }
}

/// As [`answer`], with the routes that may wait for the disk.
pub async fn answer_in_time(cache: &ReportCache, method: &Method, uri: &Uri, access: Access) -> Response<Bytes> {
    let may_read = access != Access::HealthAndMetrics && [Method::GET, Method::HEAD].contains(method);
    match cache.incidents() {
        Some(kept) if may_read && incidents::is_route(uri.path()) => {
            incidents::answer(kept, uri, access.audience()).await
        }
        _ => answer(cache, method, uri, access),
    }
}

pub fn answer(cache: &ReportCache, method: &Method, uri: &Uri, access: Access) -> Response<Bytes> {
    if ![Method::GET, Method::HEAD].contains(method) {
        return refuse_method();
    }
    let audience = access.audience();
    match uri.path() {
        "/healthz" | "/healthz/" => health(cache, None, uri, audience),
        "/livez" => match cache.why_stuck() {
            None => line(StatusCode::OK, "ok"),
            Some(reason) => line(StatusCode::SERVICE_UNAVAILABLE, &reason),
        },
        "/readyz" if cache.has_reported() => line(StatusCode::OK, "ok"),
        "/readyz" => line(StatusCode::SERVICE_UNAVAILABLE, "the agent has not finished its first round"),
        "/metrics" => match cache.metrics(audience) {
            Ok(text) => respond(StatusCode::OK, metrics::CONTENT_TYPE, text.into()),
            Err(error) => line(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
        },
        path if access == Access::HealthAndMetrics && is_restricted(path) => line(StatusCode::FORBIDDEN, RESTRICTED),
        "/" => match uri.query() {
            Some(query) => respond(StatusCode::OK, HTML, page::live::for_query(&cache.page(audience), query).into()),
            None => respond(StatusCode::OK, HTML, cache.page(audience)),
        },
        path if path.starts_with(RUNBOOKS) => match Runbook::named(&path[RUNBOOKS.len()..]) {
            Some(runbook) => respond(StatusCode::OK, HTML, page::runbook::render(runbook).into()),
            None => line(StatusCode::NOT_FOUND, "there is no such runbook; `nodenet explain` lists them"),
        },
        "/status" => {
            let current = cache.current(audience);
            marked(json(current.report_json()), current.report != cache.current(Audience::Node).report)
        }
        "/snapshot" => marked(json(cache.snapshot_json(audience)), audience == Audience::Anyone),
        path => match path.strip_prefix("/healthz/").map(str::parse) {
            Some(Ok(check)) => health(cache, Some(check), uri, audience),
            Some(Err(_)) => {
                line(StatusCode::NOT_FOUND, "the checks are dns, service, pool, dualstack, peers and targets")
            }
            None => line(
                StatusCode::NOT_FOUND,
                "the routes are /, /healthz, /livez, /readyz, /metrics, /status, /snapshot and /incidents",
            ),
        },
    }
}

fn is_restricted(path: &str) -> bool {
    matches!(path, "/" | "/status" | "/snapshot") || path.starts_with(RUNBOOKS) || incidents::is_route(path)
}

fn health(cache: &ReportCache, check: Option<Check>, uri: &Uri, audience: Audience) -> Response<Bytes> {
    let verbose = uri.query().unwrap_or_default().split('&').any(|pair| pair.split('=').next() == Some("verbose"));
    let current = cache.current(audience);
    let text = Text { report: &current.report, check, verbose };
    let status = match text.status() {
        Status::Failing | Status::Unknown => StatusCode::SERVICE_UNAVAILABLE,
        Status::Healthy | Status::Degraded | Status::NotApplicable => StatusCode::OK,
    };
    respond(status, TEXT, style::stripped(text).into())
}

fn json(body: Option<Bytes>) -> Response<Bytes> {
    match body {
        Some(body) => respond(StatusCode::OK, JSON, body),
        None => line(StatusCode::SERVICE_UNAVAILABLE, "the agent has no fresh round to show"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use nodenet_core::model::Report;
    use nodenet_sim::samples;

    use super::*;
    use crate::config::Settings;

    fn cache_with(report: Report) -> Arc<ReportCache> {
        let cache = ReportCache::new(&Settings::default());
        cache.publish(Arc::default(), report);
        cache
    }

    fn get(cache: &ReportCache, path: &str) -> (u16, String) {
        let response = answer(cache, &Method::GET, &path.parse().unwrap(), Access::Full);
        (response.status().as_u16(), String::from_utf8(response.into_body().into()).unwrap())
    }

    fn codes<const N: usize>(cache: &ReportCache, paths: [&str; N]) -> [u16; N] {
        paths.map(|path| get(cache, path).0)
    }

    #[test]
    fn a_broken_network_fails_healthz_and_leaves_the_kubelets_routes_alone() {
        let cache = cache_with(samples::failing());
        assert_eq!(codes(&cache, ["/healthz", "/healthz/dns"]), [503; 2]);
        assert_eq!(codes(&cache, ["/livez", "/readyz", "/status", "/", "/healthz/pool", "/healthz/peers"]), [200; 6]);
        assert_eq!(codes(&cache, ["/healthz/dsn", "/nothing"]), [404; 2]);
    }

    #[test]
    fn runbooks_are_served_by_their_id_alone() {
        let cache = cache_with(samples::healthy());
        assert!(get(&cache, "/runbooks/pool-leaked").1.contains("<h2>Confirm it</h2>"));
        assert_eq!(codes(&cache, ["/runbooks/", "/runbooks/pool", "/runbooks/../status"]), [404; 3]);
        let uri = "/runbooks/pool-leaked".parse().unwrap();
        assert_eq!(answer(&cache, &Method::GET, &uri, Access::HealthAndMetrics).status(), 403);
    }

    #[test]
    fn degraded_is_200() {
        assert_eq!(get(&cache_with(Report { verdict: Status::Degraded, ..samples::healthy() }), "/healthz").0, 200);
    }

    #[test]
    fn before_the_first_round_the_agent_is_alive_and_knows_nothing() {
        let cache = ReportCache::new(&Settings::default());
        assert_eq!(codes(&cache, ["/livez", "/readyz", "/healthz", "/snapshot"]), [200, 503, 503, 503]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stuck_loop_fails_livez_and_its_old_results_are_withheld() {
        let cache = cache_with(samples::healthy());
        tokio::time::advance(Duration::from_secs(19)).await;
        assert!(get(&cache, "/").1.contains("<title>w1: healthy"));
        tokio::time::advance(Duration::from_secs(10)).await;
        let (_, page) = get(&cache, "/");
        assert!(page.contains("<title>w1: unknown") && page.contains("no round for 29 s"), "{page}");
        assert_eq!(codes(&cache, ["/livez", "/healthz"]), [200; 2]);

        tokio::time::advance(Duration::from_secs(2)).await;
        cache.beat();
        assert_eq!(codes(&cache, ["/livez", "/healthz", "/healthz/pool", "/snapshot"]), [503; 4]);
        for path in ["/healthz", "/status", "/"] {
            let (_, body) = get(&cache, path);
            assert!(body.contains("no round for 31 s") && !body.contains("10.244.11.0"), "{body}");
        }
        let (_, metrics) = get(&cache, "/metrics");
        assert!(metrics.contains("nodenet_healthy 0\n") && metrics.contains("round_timestamp_seconds 1767323050\n"));
        assert!(!metrics.contains("nodenet_probe_success") && !metrics.contains("nodenet_pool"), "{metrics}");

        cache.publish(Arc::default(), samples::healthy());
        assert_eq!(codes(&cache, ["/livez", "/healthz"]), [200; 2]);
    }

    #[test]
    fn off_the_node_every_route_answers_alike_without_the_path_of_a_target() {
        let recorded = include_str!("../../../tests/snapshots/targets/page-not-found/cp.json");
        let snapshot =
            serde_json::from_str(&recorded.replace("\"web\"", "\"https://hooks.example/T0/secret\"")).unwrap();
        let (report, cache) = (nodenet_core::diagnose::diagnose(&snapshot), ReportCache::new(&Settings::default()));
        cache.publish(Arc::new(snapshot), report);
        for path in ["/healthz", "/healthz/targets?verbose", "/metrics", "/status", "/snapshot", "/"] {
            let (status, whole) = get(&cache, path);
            let public = answer(&cache, &Method::GET, &path.parse().unwrap(), Access::Public);
            let body = String::from_utf8_lossy(public.body());
            assert!(whole.contains("T0/secret") && !body.contains("secret"), "{path}: {body}");
            assert!(body.contains("target-failing") && body.contains("https://hooks.example/[hidden]"), "{body}");
            assert_eq!(public.status(), status);
        }
    }

    #[test]
    fn restricted_clients_get_only_health_and_metrics() {
        let cache = cache_with(samples::healthy());
        let code = |path: &str| answer(&cache, &Method::GET, &path.parse().unwrap(), Access::HealthAndMetrics).status();
        assert_eq!(["/", "/status", "/snapshot", "/incidents", "/incidents/x"].map(code), [403; 5]);
        assert_eq!(["/metrics", "/healthz", "/healthz/dns", "/livez", "/readyz"].map(code), [200; 5]);
        assert!(get(&cache, "/healthz?verbose").1.contains("10.96.0.10:53"));
    }
}
