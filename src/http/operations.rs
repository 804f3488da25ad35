//! Health, status, metrics and the audit.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::auth::{Admin, Role};
use super::respond::ok;
use super::{Access, App, Routes, State};
use crate::domain::{Answer, Code, Problem};
use crate::events;
use crate::store::audit;

const LOCK_PROBE_INTERVAL: Duration = Duration::from_secs(1);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(get_status))
        .routes(routes!(get_metrics))
        .routes(routes!(run_audit))
}

#[derive(Serialize, ToSchema)]
struct Health {
    ok: bool,
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "operations",
    responses((status = 200, description = "Alive", body = Health)))]
async fn health() -> Answer {
    ok(&Health { ok: true })
}

#[derive(Serialize, ToSchema)]
struct LockHealth {
    backend: &'static str,
    /// While false, sales go on under Postgres alone.
    healthy: bool,
}

/// When the lock back end was last tried. Readiness needs no key, so it must not take a lock per call.
pub type LockProbe = Mutex<Option<Instant>>;

impl LockHealth {
    async fn of(app: &App) -> Self {
        let mut last = app.lock_probe.lock().await;
        if last.is_none_or(|last| last.elapsed() > LOCK_PROBE_INTERVAL) {
            *last = Some(Instant::now());
            app.engine.lock_is_healthy().await;
        }
        Self {
            backend: app.lock_backend.name(),
            healthy: app.engine.locks.is_healthy(),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Readiness {
    ok: bool,
    lock: LockHealth,
}

/// Whether this instance can sell
///
/// It needs a Postgres that takes writes, and must not be about to stop. It does not need its lock
/// back end, whose health is in the body.
#[utoipa::path(get, path = "/readyz", tag = "operations", responses(
    (status = 200, description = "Ready", body = Readiness),
    (status = 503, description = "`unavailable`", body = Problem, content_type = "application/problem+json")))]
async fn readiness(app: State) -> Result<Answer, Problem> {
    if app.draining.load(Ordering::Relaxed) {
        return Err(Code::Unavailable.because("this instance is about to stop"));
    }
    if let Some(fault) = app.lookups.write_fault().await? {
        return Err(Code::Unavailable.because(fault.to_string()));
    }
    Ok(ok(&Readiness {
        ok: true,
        lock: LockHealth::of(&app).await,
    }))
}

#[derive(Serialize, ToSchema)]
struct Status<'a> {
    /// Whether this is `stocklock dev`.
    dev: bool,
    version: &'static str,
    instance: &'a str,
    /// The role of the API key that asked.
    role: Role,
    /// Why Postgres takes no sale now, or null.
    write_fault: Option<String>,
    lock: LockHealth,
    #[serde(flatten)]
    #[schema(inline)]
    events: events::Status,
}

/// This instance, its lock back end and the event backlog
#[utoipa::path(get, path = "/v1/status", tag = "operations", security(("api_key" = ["admin"])),
    responses((status = 200, description = "The status", body = Status)))]
async fn get_status(app: State, Admin(client): Admin) -> Result<Answer, Problem> {
    let fault = app.lookups.write_fault().await?;
    Ok(ok(&Status {
        dev: matches!(app.access, Access::Open),
        version: env!("CARGO_PKG_VERSION"),
        instance: &app.instance,
        role: client.role,
        write_fault: fault.map(|fault| fault.to_string()),
        lock: LockHealth::of(&app).await,
        events: events_status(&app, client.role).await?,
    }))
}

/// A read key sees no webhook, whose address can be a secret.
async fn events_status(app: &App, role: Role) -> Result<events::Status, Problem> {
    let mut status = app.events.status().await?;
    if role == Role::Read {
        let is_webhook = |name: &str| uuid::Uuid::try_parse(name).is_ok();
        status.sinks.retain(|sink| !is_webhook(&sink.name));
    }
    Ok(status)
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
    // The rest of the metrics matter most while Postgres is away.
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

/// Reconcile counters, orders, ledger and events
///
/// Reads everything in one snapshot, and blocks no sale.
#[utoipa::path(get, path = "/v1/audit", tag = "operations", security(("api_key" = ["admin"])),
    responses((status = 200, description = "The mismatches, if any", body = audit::Report)))]
async fn run_audit(app: State, _: Admin) -> Result<Answer, Problem> {
    let (turn, pool) = (app.audits.enter().await?, app.engine.database.reads.clone());
    // Postgres goes on with a query whose client has gone, so the turn must last as long.
    let auditing = tokio::spawn(async move {
        let _turn = turn;
        audit::audit(&pool).await
    });
    Ok(ok(&auditing.await.map_err(|_| Problem::overloaded())??))
}
