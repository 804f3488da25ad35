//! Every write that the service can be asked for.

use serde::Serialize;
use uuid::Uuid;

use super::{
    Adjustment, Confirmation, Draw, Extension, Key, NewOrder, NewStock, Refund, Shipping, Sku,
    StockPatch,
};

/// The variant names are part of the stored fingerprint: do not rename them.
#[derive(Clone, Debug, Serialize)]
pub enum Command {
    Place(NewOrder),
    Order(Uuid, Transition),
    Create(Box<NewStock>),
    Patch {
        sku: Sku,
        patch: Box<StockPatch>,
        /// The versions that `If-Match` allows.
        if_match: Option<Vec<i64>>,
    },
    Adjust(Sku, Adjustment),
    /// One row of a bulk import: a create or a patch. Its answer has no body.
    Import(Sku, Box<StockPatch>),
}

#[derive(Clone, Debug, Serialize)]
pub enum Transition {
    Confirm(Confirmation),
    Extend(Extension),
    Cancel,
    Ship(Shipping),
    Refund(Refund),
    /// Ends the hold if its time has come.
    Expire,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub command: Command,
    /// [`Command::Place`] needs one, as it becomes the order's id.
    pub key: Option<Key>,
}

impl From<Command> for Request {
    fn from(command: Command) -> Self {
        Self { command, key: None }
    }
}

impl Command {
    /// The names that metrics count commands under.
    pub const KINDS: [&str; 10] = [
        "place", "confirm", "extend", "cancel", "ship", "refund", "expire", "create", "patch",
        "adjust",
    ];

    /// This command's place in [`Self::KINDS`].
    pub fn kind(&self) -> usize {
        match self {
            Self::Place(_) => 0,
            Self::Order(_, Transition::Confirm(_)) => 1,
            Self::Order(_, Transition::Extend(_)) => 2,
            Self::Order(_, Transition::Cancel) => 3,
            Self::Order(_, Transition::Ship(_)) => 4,
            Self::Order(_, Transition::Refund(_)) => 5,
            Self::Order(_, Transition::Expire) => 6,
            Self::Create(_) => 7,
            Self::Patch { .. } | Self::Import(..) => 8,
            Self::Adjust(..) => 9,
        }
    }

    pub fn order_id(&self) -> Option<Uuid> {
        match self {
            Self::Order(id, _) => Some(*id),
            _ => None,
        }
    }

    /// The SKU whose rules this command sets, and the pools that it gives that SKU.
    pub fn catalogue_edit(&self) -> Option<(&Sku, &[Draw])> {
        match self {
            Self::Create(new) => Some((&new.sku, &new.draws_from)),
            Self::Patch { sku, patch, .. } | Self::Import(sku, patch) => {
                Some((sku, patch.draws_from.as_deref().unwrap_or_default()))
            }
            Self::Place(_) | Self::Order(..) | Self::Adjust(..) => None,
        }
    }

    /// Whether it adds a SKU or links one to a pool, which no version column can guard.
    pub fn reshapes_catalogue(&self) -> bool {
        let links = self
            .catalogue_edit()
            .is_some_and(|(_, pools)| !pools.is_empty());
        links || matches!(self, Self::Create(_))
    }
}
