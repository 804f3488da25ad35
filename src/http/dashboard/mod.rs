//! The dashboard's static files. The page gets its data from the API, like any other client.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

/// No inline code, no other origin, no framing, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! asset {
    ($name:literal, $content_type:expr) => {
        (
            concat!("/assets/", $name),
            $content_type,
            include_str!(concat!("assets/", $name)),
        )
    };
}

/// The path, content type and text of each file.
const FILES: &[(&str, &str, &str)] = &[
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("assets/index.html"),
    ),
    (
        "/docs/swagger-initializer.js",
        SCRIPT,
        include_str!("assets/swagger-initializer.js"),
    ),
    asset!("icon.svg", "image/svg+xml"),
    asset!("base.css", STYLE),
    asset!("panels.css", STYLE),
    asset!("api.js", SCRIPT),
    asset!("bar.js", SCRIPT),
    asset!("changes.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("create.js", SCRIPT),
    asset!("delivery.js", SCRIPT),
    asset!("dialog.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("events.js", SCRIPT),
    asset!("import.js", SCRIPT),
    asset!("links.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("metrics.js", SCRIPT),
    asset!("movements.js", SCRIPT),
    asset!("order.js", SCRIPT),
    asset!("orders.js", SCRIPT),
    asset!("place.js", SCRIPT),
    asset!("poll.js", SCRIPT),
    asset!("rush.js", SCRIPT),
    asset!("sales.js", SCRIPT),
    asset!("sku.js", SCRIPT),
    asset!("stock.js", SCRIPT),
    asset!("vitals.js", SCRIPT),
];

/// Serves the page at `/` and its files under `/assets/`.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES
        .iter()
        .fold(Router::new(), |router, &(path, content_type, text)| {
            let headers = [
                (CONTENT_TYPE, content_type),
                (CONTENT_SECURITY_POLICY, POLICY),
                (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (REFERRER_POLICY, "no-referrer"),
                (CACHE_CONTROL, "no-cache"),
            ];
            router.route(path, get(async move || (headers, text)))
        })
}
