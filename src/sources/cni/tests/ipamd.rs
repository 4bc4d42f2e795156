use std::time::Duration;

use nodenet_core::model::{IpamRecords, Ipamd};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::Instant;

use super::*;
use crate::sources::cni::ipamd::{Trend, parse, scrape};

fn metrics(attached: &str, refused: u32, subnet_errors: u32) -> String {
    format!(
        "# HELP awscni_assigned_ip_addresses In use
# TYPE awscni_assigned_ip_addresses gauge
awscni_assigned_ip_addresses 9
awscni_assigned_ip_per_cidr{{cidr=\"10.0.0.7/32\"}} 1
awscni_aws_api_error_count{{api=\"AssignPrivateIpAddresses\",error=\"InsufficientFreeAddressesInSubnet\"}} {subnet_errors}
awscni_aws_api_error_count{{api=\"CreateTags\",error=\"Throttling\"}} {refused}
awscni_from_a_later_version{{
awscni_ip_max 27
awscni_no_available_ip_addresses {refused}
awscni_total_ip_addresses {attached}
go_goroutines 40
"
    )
}

fn figures(observed: Observed<IpamRecords>) -> Ipamd {
    match observed {
        Observed::Present(IpamRecords::Aws(ipamd)) => ipamd,
        other => panic!("{other:?}"),
    }
}

async fn answered_with(response: String) -> Observed<IpamRecords> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let serve = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert!(stream.read(&mut [0; 512]).await.unwrap() > 0);
        // The client hangs up on an answer that is too long.
        let _ = stream.write_all(response.as_bytes()).await;
    };
    let (reading, ()) = tokio::join!(scrape(listener.local_addr().unwrap()), serve);
    Trend::default().note(reading, Instant::now())
}

#[tokio::test]
async fn a_server_gives_its_figures_or_the_reason_why_not() {
    let ok = |body: &str| format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let read = figures(answered_with(ok(&metrics("18", 500, 3))).await);
    assert_eq!(read, Ipamd { assigned: 9, attached: 18, ceiling: 27, ..Ipamd::default() }, "old counts say nothing");
    assert_eq!(figures(answered_with(ok(&metrics("2.81474976710656e+14", 0, 0))).await).attached, 1 << 48);

    for (response, reason) in [
        (ok("go_goroutines 40\n"), "lack awscni_assigned_ip_addresses"),
        (ok(&metrics("NaN", 0, 0)), "lack awscni_total_ip_addresses"),
        (ok(&"x".repeat(5 << 20)), "limit"),
        ("HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n".into(), "HTTP 404"),
        ("not HTTP".into(), "DISABLE_METRICS"),
    ] {
        assert_mentions(answered_with(response).await.why_unknown().unwrap(), &[reason]);
    }
}

#[test]
fn counters_count_only_while_they_rise_and_the_supply_does_not() {
    let (mut trend, start) = (Trend::default(), Instant::now());
    let mut at = |second, text: String| trend.note(parse(&text), start + Duration::from_secs(second));
    let lately = |observed| {
        let Ipamd { refusals, subnet_error, .. } = figures(observed);
        (refusals, subnet_error.is_some())
    };
    assert_eq!(lately(at(0, metrics("9", 7, 1))), (0, false));
    assert_eq!(lately(at(5, metrics("9", 8, 1))), (1, false));
    assert_eq!(lately(at(20, metrics("9", 9, 2))), (2, true));
    assert_eq!(lately(at(70, metrics("9", 9, 2))), (0, true));
    assert_eq!(lately(at(75, metrics("18", 10, 2))), (0, false));
    assert_eq!(lately(at(80, String::new())), (0, false), "aws-node is restarting");
    assert_eq!(lately(at(85, metrics("18", 0, 0))), (0, false));
    assert!(at(150, String::new()).why_unknown().is_some());
}

#[test]
fn ipamd_has_stopped_once_it_stays_without_a_spare_on_its_last_interface() {
    let (mut trend, start) = (Trend::default(), Instant::now());
    let mut at = |second, attached, interfaces, subnet_errors| {
        let text =
            format!("{}awscni_eni_max 3\nawscni_eni_allocated {interfaces}\n", metrics(attached, 0, subnet_errors));
        figures(trend.note(parse(&text), start + Duration::from_secs(second))).stopped_at
    };
    assert_eq!([at(0, "9", 2, 0), at(20, "9", 2, 0)], [None; 2], "another interface may be on its way");
    assert_eq!([at(25, "9", 3, 0), at(30, "9", 3, 0), at(35, "9", 3, 0)], [None, None, Some(9)]);
    assert_eq!([at(40, "12", 3, 0), at(60, "12", 3, 0)], [None; 2], "it grew after all");
    assert_eq!([at(65, "9", 3, 0), at(75, "9", 3, 0), at(80, "9", 2, 0)], [None, Some(9), Some(9)]);
    assert_eq!([at(85, "9", 3, 1), at(100, "9", 3, 1)], [None; 2], "the subnet stopped it");
}
