//! Why a request was refused, in the shape of RFC 9457.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Sku;

macro_rules! codes {
    ($($variant:ident $name:literal $status:literal $title:literal,)*) => {
        /// The stable name of an error.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn status(self) -> u16 {
                match self { $(Self::$variant => $status,)* }
            }

            fn title(self) -> &'static str {
                match self { $(Self::$variant => $title,)* }
            }
        }
    };
}

codes! {
    MalformedRequest "malformed_request" 400 "Malformed request",
    IdempotencyKeyRequired "idempotency_key_required" 400 "Idempotency key required",
    Unauthorized "unauthorized" 401 "Unauthorized",
    Forbidden "forbidden" 403 "Forbidden",
    NotFound "not_found" 404 "Not found",
    MethodNotAllowed "method_not_allowed" 405 "Method not allowed",
    RequestTimeout "request_timeout" 408 "Request timeout",
    InsufficientStock "insufficient_stock" 409 "Insufficient stock",
    LimitExceeded "limit_exceeded" 409 "Limit exceeded",
    NotOnSale "not_on_sale" 409 "Not on sale",
    HoldExpired "hold_expired" 409 "Hold expired",
    InvalidState "invalid_state" 409 "Invalid state",
    SkuExists "sku_exists" 409 "SKU exists",
    BelowCommitted "below_committed" 409 "Below committed stock",
    TotalChanged "total_changed" 409 "Total changed",
    HasSales "has_sales" 409 "Has sales",
    StaleCount "stale_count" 409 "Stale count",
    StaleExport "stale_export" 409 "Stale export",
    OrderChanged "order_changed" 409 "Order changed",
    CursorExpired "cursor_expired" 410 "Cursor expired",
    VersionMismatch "version_mismatch" 412 "Version mismatch",
    TooLarge "too_large" 413 "Too large",
    UnsupportedMediaType "unsupported_media_type" 415 "Unsupported media type",
    InvalidRequest "invalid_request" 422 "Invalid request",
    UnknownSku "unknown_sku" 422 "Unknown SKU",
    IdempotencyKeyReused "idempotency_key_reused" 422 "Idempotency key reused",
    Rejected "rejected" 422 "Rejected by the database",
    InternalError "internal_error" 500 "Internal error",
    Overloaded "overloaded" 503 "Overloaded",
    Unavailable "unavailable" 503 "Unavailable",
    OutcomeUnknown "outcome_unknown" 503 "Outcome unknown",
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Problem {
        Problem {
            title: self.title(),
            status: self.status(),
            code: self,
            detail: detail.into(),
            field: None,
            facts: Box::default(),
        }
    }

    /// A problem with one field of the request. The detail starts with its name.
    pub fn in_field(self, field: &'static str, why: impl std::fmt::Display) -> Problem {
        self.because(format!("{field}: {why}")).caused_by(field)
    }

    /// Whether the request was sound, and the state of the stock or the order refused it.
    pub fn is_conflict(self) -> bool {
        self.status() == 409
    }
}

/// An error. Branch on `code`; `detail` is for people.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
#[schema(examples(json!({
    "title": "Insufficient stock", "status": 409, "code": "insufficient_stock",
    "detail": "sample-ticket has 0 available and the order needs 1",
    "sku": "sample-ticket", "requested": 1, "available": 0, "held": 0
})))]
pub struct Problem {
    title: &'static str,
    status: u16,
    pub code: Code,
    pub detail: String,
    /// The field of the request that is at fault, if the decision function can name one.
    #[serde(skip)]
    pub field: Option<&'static str>,
    #[serde(flatten)]
    #[schema(inline)]
    pub facts: Box<Facts>,
}

/// The figures behind a refusal. Which are present depends on the code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Facts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sku: Option<Sku>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available: Option<i64>,
    /// Units on hold, which come back on sale unless they are paid for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<i64>,
    /// How far the new total is below held + sold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<i64>,
    /// Each SKU, pool or choice that is short. The first is also in `sku` and the figures beside it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<ShortItem>,
    /// The order's revision now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// The first 100 faults of an imported file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<RowError>,
}

/// A fault in one cell of an imported file.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RowError {
    /// The row as a spreadsheet numbers it, from 1.
    pub row: u64,
    pub column: String,
    pub code: Code,
    pub detail: String,
}

impl Problem {
    pub fn about(mut self, sku: &Sku) -> Self {
        self.facts.sku = Some(sku.clone());
        self
    }

    pub fn caused_by(mut self, field: &'static str) -> Self {
        self.field = Some(field);
        self
    }

    /// The detail, for a place that shows the field apart from it.
    pub fn detail_without_field(&self) -> &str {
        let rest = self
            .field
            .and_then(|field| self.detail.strip_prefix(field)?.strip_prefix(": "));
        rest.unwrap_or(&self.detail)
    }

    pub fn no_such_sku(sku: &Sku) -> Self {
        Code::NotFound
            .because(format!("there is no SKU {sku}"))
            .about(sku)
    }

    pub fn overloaded() -> Self {
        Code::Overloaded.because("too many requests are waiting; this one was not applied")
    }

    pub fn outcome_unknown() -> Self {
        Code::OutcomeUnknown.because("the commit was not acknowledged; send the same request again")
    }

    pub fn no_such_order() -> Self {
        Code::NotFound.because("there is no order with this id")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct ShortItem {
    pub sku: Sku,
    pub requested: i64,
    pub available: i64,
    pub held: i64,
}

/// The facts of an `insufficient_stock`: each short SKU, and its requested, available and held units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortage(pub Vec<(Sku, i64, i64, i64)>);

impl Shortage {
    /// Stored refusals are replayed through this, so what it gives must never change.
    pub fn problem(&self) -> Problem {
        let mut problem = Code::InsufficientStock.because("");
        if let Some((sku, requested, available, held)) = self.0.first() {
            problem = problem.about(sku);
            problem.detail =
                format!("{sku} has {available} available and the order needs {requested}");
            problem.facts.requested = Some(*requested);
            problem.facts.available = Some(*available);
            problem.facts.held = Some(*held);
        }
        let items = self.0.iter().cloned();
        problem.facts.items = items
            .map(|(sku, requested, available, held)| ShortItem {
                sku,
                requested,
                available,
                held,
            })
            .collect();
        problem
    }

    /// The shortage that gives exactly `problem`, if there is one.
    pub fn of(problem: &Problem) -> Option<Self> {
        let items = problem.facts.items.iter();
        let shortage = Self(
            items
                .map(|it| (it.sku.clone(), it.requested, it.available, it.held))
                .collect(),
        );
        (!shortage.0.is_empty() && shortage.problem() == *problem).then_some(shortage)
    }
}

/// The rows contradict each other, or the code has a bug. Nothing of the group may be written.
#[derive(Debug, thiserror::Error)]
#[error("broken invariant: {0}")]
pub struct BrokenInvariant(pub String);

/// The cause goes to the log, as it is of no use to a client.
impl From<BrokenInvariant> for Problem {
    fn from(error: BrokenInvariant) -> Self {
        tracing::error!(%error, "a request failed");
        Code::InternalError.because("the service failed on this request; nothing was changed")
    }
}
