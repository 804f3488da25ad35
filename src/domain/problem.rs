//! Why a request was refused, in the shape of RFC 9457.

use serde::Serialize;
use serde_with::skip_serializing_none;
use strum::IntoStaticStr;
use utoipa::ToSchema;

use super::Sku;

macro_rules! codes {
    ($($variant:ident $status:literal $title:literal,)*) => {
        /// The stable name of an error.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                self.into()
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
    MalformedRequest 400 "Malformed request",
    IdempotencyKeyRequired 400 "Idempotency key required",
    Unauthorized 401 "Unauthorized",
    Forbidden 403 "Forbidden",
    NotFound 404 "Not found",
    MethodNotAllowed 405 "Method not allowed",
    RequestTimeout 408 "Request timeout",
    InsufficientStock 409 "Insufficient stock",
    LimitExceeded 409 "Limit exceeded",
    NotOnSale 409 "Not on sale",
    HoldExpired 409 "Hold expired",
    InvalidState 409 "Invalid state",
    SkuExists 409 "SKU exists",
    BelowCommitted 409 "Below committed stock",
    TotalChanged 409 "Total changed",
    HasSales 409 "Has sales",
    StaleCount 409 "Stale count",
    StaleExport 409 "Stale export",
    OrderChanged 409 "Order changed",
    CursorExpired 410 "Cursor expired",
    VersionMismatch 412 "Version mismatch",
    TooLarge 413 "Too large",
    UnsupportedMediaType 415 "Unsupported media type",
    InvalidRequest 422 "Invalid request",
    UnknownSku 422 "Unknown SKU",
    IdempotencyKeyReused 422 "Idempotency key reused",
    Rejected 422 "Rejected by the database",
    InternalError 500 "Internal error",
    Overloaded 503 "Overloaded",
    Unavailable 503 "Unavailable",
    OutcomeUnknown 503 "Outcome unknown",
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

    /// Whether the request was valid, and the state of the stock or the order refused it.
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
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Facts {
    pub sku: Option<Sku>,
    pub requested: Option<i64>,
    pub available: Option<i64>,
    /// Units on hold, which come back on sale unless they are paid for.
    pub held: Option<i64>,
    pub limit: Option<i64>,
    /// How far the new total is below held + sold.
    pub shortfall: Option<i64>,
    /// Each SKU, pool or choice that is short. The first is also in `sku` and the figures beside it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<ShortItem>,
    /// The order's revision now.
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

    pub fn internal_error() -> Self {
        Code::InternalError.because("the service failed on this request; nothing was changed")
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

/// The rows contradict each other, or the code has a bug. Nothing of the group may be written.
#[derive(Debug, thiserror::Error)]
#[error("broken invariant: {0}")]
pub struct BrokenInvariant(pub String);

/// The cause goes to the log, as it is of no use to a client.
impl From<BrokenInvariant> for Problem {
    fn from(error: BrokenInvariant) -> Self {
        tracing::error!(%error, "a request failed");
        Self::internal_error()
    }
}
