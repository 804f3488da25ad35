//! One change to one SKU, as the ledger stores it.

use std::sync::Arc;

use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Counters, Note, Sku};

/// Why a SKU changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Created,
    Edited,
    Imported,
    Adjusted,
    Counted,
    Held,
    Confirmed,
    Cancelled,
    Expired,
    Shipped,
    Refunded,
    OrderEdited,
    Transferred,
    /// A refund's `restock_to` named this SKU.
    Restocked,
}

/// Stored as `[cause, order, total, held, sold, shipped, reason]`, and then any `details`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Stored")]
pub struct Movement {
    pub cause: Cause,
    pub order: Option<Uuid>,
    pub change: Counters,
    pub reason: Option<Note>,
    /// Only a movement that an operator caused has them.
    pub details: Option<Box<MovementDetails>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MovementDetails {
    pub client: Option<Arc<str>>,
    /// The rules that changed, with their new values.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub changed: Map<String, Value>,
    /// The other side of a transfer.
    pub other_sku: Option<Sku>,
}

#[derive(Deserialize)]
struct Stored(
    Cause,
    Option<Uuid>,
    i64,
    i64,
    i64,
    i64,
    Option<Note>,
    #[serde(default)] Option<Box<MovementDetails>>,
);

impl From<Stored> for Movement {
    fn from(Stored(cause, order, total, held, sold, shipped, reason, details): Stored) -> Self {
        Self {
            cause,
            order,
            change: Counters::new(total, held, sold, shipped),
            reason,
            details,
        }
    }
}

impl Serialize for Movement {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (mut array, change) = (to.serialize_seq(None)?, self.change);
        array.serialize_element(&self.cause)?;
        array.serialize_element(&self.order)?;
        for units in [change.total, change.held, change.sold, change.shipped] {
            array.serialize_element(&units)?;
        }
        array.serialize_element(&self.reason)?;
        if let Some(details) = &self.details {
            array.serialize_element(details)?;
        }
        array.end()
    }
}
