//! Reading kube-proxy's metrics.

use jiff::Timestamp;

use super::*;

const METRIC: &str = "kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds";

/// Whether a page with these samples, deep inside it, shows a change since the second 1,700,000,000.
async fn heard(samples: &str) -> Option<Reason> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let body = format!("{}# TYPE {METRIC} gauge\n{samples}\nlast 1\n", "other_total 1\n".repeat(20_000));
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
        let _ = stream
            .write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await;
        std::future::pending::<()>().await
    });
    let since = Timestamp::from_second(1_700_000_000).unwrap();
    reason(&once(&Prober::default(), ProbeAction::ProxyHeardSince { address, since }, PATIENT).await)
}

#[tokio::test]
async fn the_latest_change_of_either_family_counts() {
    let both = format!("{METRIC}{{ip_family=\"IPv4\"}} 1.6e+09\n{METRIC}{{ip_family=\"IPv6\"}} 1.7000000005e+09");
    assert_eq!(heard(&both).await, None);
    assert_eq!(heard(&format!("{METRIC} 1.699999999e+09")).await, Some(Reason::WrongAnswer));
}

#[tokio::test]
async fn a_server_without_the_path_does_not_pass_for_kube_proxy() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let action = ProbeAction::Get { address: listener.local_addr().unwrap(), path: "/livez".into() };
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
        stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        std::future::pending::<()>().await
    });
    assert_eq!(once(&Prober::default(), action, PATIENT).await.failure.unwrap().detail, "HTTP 404");
}

#[tokio::test]
async fn a_page_that_does_not_say_is_no_sign_of_deafness() {
    for samples in [String::new(), format!("{METRIC} NaN"), format!("{METRIC} 0"), "x".repeat(100_000)] {
        assert_eq!(heard(&samples).await, Some(Reason::Malformed));
    }
}
