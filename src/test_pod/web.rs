//! A web server that says which pod it is, and never closes a connection by itself.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use nodenet_client::connectivity::wire::{LARGE_PATH, NAME_PATH};
use nodenet_io::listen::{self, Connections};
use tokio::net::TcpListener;

/// Several times what two neighbours hold open.
const MOST_CONNECTIONS: usize = 512;
const LARGE_BODY: usize = 64 << 10;

pub async fn serve(listener: TcpListener, name: Arc<str>) {
    let mut connections = Connections::new(MOST_CONNECTIONS);
    loop {
        let ((stream, _), name) = (listen::accept(&listener).await, name.clone());
        let answer =
            service_fn(move |request| std::future::ready(Ok::<_, Infallible>(reply(request.uri().path(), &name))));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), answer));
    }
}

fn reply(path: &str, name: &str) -> Response<Full<Bytes>> {
    let mut response = Response::new(vec![0; if path == LARGE_PATH { LARGE_BODY } else { 0 }].into());
    if path.strip_prefix(NAME_PATH).is_some_and(|wanted| wanted != name) {
        *response.status_mut() = StatusCode::MISDIRECTED_REQUEST;
    }
    response
}
