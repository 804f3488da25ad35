//! `/metrics`: the running counters, and the values that are read at each scrape.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::{LockHealth, events_status};
use crate::domain::{Code, Problem};
use crate::http::auth::Admin;
use crate::http::{Routes, State};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_metrics))
}

/// Prometheus metrics of this instance
#[utoipa::path(get, path = "/metrics", tag = "operations", security(("api_key" = ["admin"])),
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn get_metrics(app: State, Admin(client): Admin) -> Result<Response, Problem> {
    let mut snapshot = Registry::with_prefix("stocklock");
    let depth = ConstGauge::new(app.engine.queue_depth() as i64);
    snapshot.register("queue_depth", "Requests that are waiting or running", depth);
    let stats = app.engine.locks.stats();
    for (name, help, count) in [
        (
            "lock_acquisitions",
            "Times a set of keys was locked",
            stats.acquisitions,
        ),
        (
            "lock_contended",
            "Acquisitions that had to wait",
            stats.contended,
        ),
        ("lock_busy", "Waits that ran out", stats.busy),
        (
            "lock_leases_lost",
            "Locks lost before their release",
            stats.leases_lost,
        ),
        (
            "lock_bypassed",
            "Groups run without a lock because its back end was away",
            stats.ran_without_lock,
        ),
    ] {
        snapshot.register(name, help, ConstCounter::new(count));
    }
    let waited = ConstCounter::new(stats.total_wait.as_secs_f64());
    snapshot.register("lock_wait_seconds", "Time spent waiting for locks", waited);
    // The rest of the metrics matter most while Postgres is down.
    let (events, fault) = tokio::join!(events_status(&app, client.role), app.lookups.write_fault());
    for (name, help, is_up) in [
        (
            "lock_up",
            "Whether the lock back end answers",
            LockHealth::of(&app).await.healthy,
        ),
        (
            "postgres_up",
            "Whether Postgres answers and takes writes",
            matches!(fault, Ok(None)),
        ),
    ] {
        snapshot.register(name, help, ConstGauge::new(i64::from(is_up)));
    }
    if let Ok(events) = events {
        events.register(&mut snapshot);
    }
    let text = app
        .engine
        .metrics
        .encode(&snapshot)
        .map_err(|error| Code::Unavailable.because(error.to_string()))?;
    Ok((
        [(
            CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
        .into_response())
}
