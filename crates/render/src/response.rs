//! HTTP responses, with the headers that the agent and `nodenet ui` both send.

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Response, StatusCode};

use super::page::live;

pub const HTML: &str = "text/html; charset=utf-8";
pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

pub fn refuse_method() -> Response<Bytes> {
    let mut response = line(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

pub fn line(status: StatusCode, text: &str) -> Response<Bytes> {
    respond(status, TEXT, format!("{text}\n").into())
}

pub fn respond(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, live::CONTENT_SECURITY_POLICY.as_str()),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The header of an answer in which names are hidden.
pub const NAMES_HIDDEN: &str = "nodenet-names-hidden";

pub fn marked(mut response: Response<Bytes>, hides_names: bool) -> Response<Bytes> {
    if hides_names && response.status().is_success() {
        response.headers_mut().insert(NAMES_HIDDEN, http::HeaderValue::from_static("true"));
    }
    response
}
