//! Why a request was refused, in the shape of RFC 9457.

use serde::Serialize;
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
            facts: Box::default(),
        }
    }
}

/// An error. Branch on `code`; `detail` is for people.
#[derive(Clone, Debug, Serialize, ToSchema, thiserror::Error)]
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
    #[serde(flatten)]
    #[schema(inline)]
    pub facts: Box<Facts>,
}

/// The figures behind a refusal. Which are present depends on the code.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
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
    /// The first 100 faults of an imported file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<RowError>,
}

/// A fault in one cell of an imported file.
#[derive(Clone, Debug, Serialize, ToSchema)]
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
