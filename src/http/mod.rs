//! The REST API: routes, authentication, errors and OpenAPI. No SQL and no business rule.

mod auth;
mod batch;
mod body;
mod bulk;
mod dashboard;
mod events;
mod extract;
mod gate;
mod middleware;
mod openapi;
mod operations;
mod order_list;
mod orders;
mod paging;
mod reports;
mod respond;
mod server;
mod stock;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::SwaggerUi;

pub use auth::{Access, ApiKeys, Role};
pub use openapi::document;
pub use server::serve;

use self::gate::Gate;
use self::operations::LockProbe;
use crate::domain::{Code, Problem};
use crate::engine::Engine;
use crate::events::Events;
use crate::reads::Lookups;
use crate::txlock::BackendKind;

pub struct App {
    pub engine: Arc<Engine>,
    pub events: Events,
    lookups: Lookups,
    pub access: Access,
    /// Set when the instance is about to stop, and wants no new traffic.
    pub draining: Arc<AtomicBool>,
    lock_backend: BackendKind,
    lock_probe: LockProbe,
    /// Tells instances apart on the dashboard.
    instance: String,
    audits: Gate,
    imports: Gate,
    batches: Gate,
    reports: Gate,
}

type State = axum::extract::State<Arc<App>>;
type Routes = OpenApiRouter<Arc<App>>;

impl App {
    pub fn new(
        engine: Arc<Engine>,
        events: Events,
        access: Access,
        lock_backend: BackendKind,
    ) -> Self {
        Self {
            lookups: Lookups::spawn(&engine.database.lookups),
            engine,
            events,
            access,
            draining: Arc::default(),
            lock_backend,
            lock_probe: LockProbe::default(),
            instance: format!("{:08x}", rand::random::<u32>()),
            audits: Gate::new(1, 60),
            imports: Gate::new(1, 60),
            batches: Gate::new(16, 2),
            reports: Gate::new(2, 10),
        }
    }
}

fn routes() -> Routes {
    Routes::new()
        .merge(stock::routes())
        .merge(orders::routes())
        .merge(order_list::routes())
        .merge(reports::routes())
        .merge(batch::routes())
        .merge(bulk::routes())
        .merge(events::routes())
        .merge(operations::routes())
}

fn router(app: Arc<App>) -> Router {
    let docs = SwaggerUi::new("/docs").url("/openapi.json", document());
    let docs = Router::from(docs).layer(map_response(async |response: Response| {
        match response.status() {
            StatusCode::NOT_FOUND => Err(no_such_route()),
            // Relative, so that a proxy can mount the service under a prefix.
            StatusCode::SEE_OTHER => Ok(Redirect::to("docs/").into_response()),
            _ => Ok(response),
        }
    }));
    Router::from(routes())
        .merge(docs)
        .merge(dashboard::router())
        .fallback(async || no_such_route())
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because("this route has no such method")
        })
        .with_state(app)
}

fn no_such_route() -> Problem {
    Code::NotFound.because("no such route; /docs lists them")
}
