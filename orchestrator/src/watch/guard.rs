//! Decides which requests are answered. The page can change a lab that runs as root, so every path
//! starts with a secret token, and a request that another site's page could have made is refused.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

const SECURITY_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src data:; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

/// The middleware that every request goes through.
pub(super) async fn check(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let is_allowed = has_token(request.uri().path(), &token) && is_from_our_page(request.headers());
    if !is_allowed {
        let advice = "open the whole address that `testbed watch` printed\n";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in SECURITY_HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn has_token(path: &str, token: &str) -> bool {
    let given = path.split('/').nth(1).unwrap_or_default();
    given.as_bytes().ct_eq(token.as_bytes()).into()
}

/// A name that an attacker's DNS points at loopback shows in `Host`, and a page of theirs in
/// `Origin`. Any port will do, since an SSH tunnel may change it.
fn is_from_our_page(headers: &HeaderMap) -> bool {
    let host = headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let our_origin = format!("http://{host}");
    let origins = headers.get_all(header::ORIGIN);
    LOOPBACK_NAMES.contains(&name) && origins.iter().all(|origin| *origin == our_origin)
}
