//! Health, status and the audit.

mod metrics;

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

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
        .merge(metrics::routes())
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

/// When the lock back end was last tried. Readiness needs no API key, so it must not take a
/// lock per call.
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
        status.sinks.retain(|sink| !sink.is_webhook());
    }
    Ok(status)
}

/// Reconcile counters, orders, ledger and events
///
/// Reads everything in one snapshot, and blocks no sale.
#[utoipa::path(get, path = "/v1/audit", tag = "operations", security(("api_key" = ["admin"])),
    responses((status = 200, description = "The mismatches, if any", body = audit::Report)))]
async fn run_audit(app: State, _: Admin) -> Result<Answer, Problem> {
    const TIMEOUT: Duration = Duration::from_secs(30 * 60);
    let pool = app.engine.database.reads.clone();
    let audit = async move { audit::audit(&pool).await };
    Ok(ok(&app.audits.run(TIMEOUT, audit).await?))
}
