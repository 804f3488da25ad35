//! Every write that the service can be asked for.

use std::sync::Arc;

use serde::Serialize;
use strum::{EnumCount, IntoStaticStr};
use uuid::Uuid;

use super::{
    Adjustment, Confirmation, Count, ETag, Extension, IdempotencyKey, ImportRow, Label, NewOrder,
    NewStock, OrderEdit, Refund, Shipping, Sku, StockPatch, Transfer,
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
        /// The tags that `If-Match` allows.
        if_match: Option<Vec<ETag>>,
    },
    Adjust(Sku, Adjustment),
    /// One row of an imported file.
    Import(Sku, Box<ImportRow>),
    /// Emits `stock.sold_out` and the like for a SKU whose pools or members changed.
    CheckLevel(Sku),
    Transfer(Transfer),
}

#[derive(Clone, Debug, Serialize)]
pub enum Transition {
    Confirm(Confirmation),
    Extend(Extension),
    Cancel,
    Ship(Shipping),
    Refund(Refund),
    /// Ends the hold if `expires_at` has passed.
    Expire,
    Edit(OrderEdit),
    /// Removes the order's customer, if it is this one.
    Erase(Label),
}

/// The `command` label in metrics.
#[derive(Clone, Copy, EnumCount, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CommandKind {
    Place,
    Confirm,
    Extend,
    Cancel,
    Ship,
    Refund,
    Expire,
    Create,
    Patch,
    Adjust,
    CheckLevel,
    Edit,
    Transfer,
    Erase,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub command: Command,
    /// [`Command::Place`] needs an idempotency key, as it becomes the order's id.
    pub key: Option<IdempotencyKey>,
    pub origin: Origin,
}

/// Where a request came from. It changes no decision, and is no part of the fingerprint.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Shown on the movements that an operator causes.
    pub client: Option<Arc<str>>,
    /// Shown on the events. It must be a valid W3C `traceparent`.
    pub traceparent: Option<Arc<str>>,
}

impl From<Command> for Request {
    fn from(command: Command) -> Self {
        Self {
            command,
            key: None,
            origin: Origin::default(),
        }
    }
}

impl Command {
    pub fn edit(id: Uuid, edit: OrderEdit, is_by_admin: bool) -> Self {
        Self::Order(
            id,
            Transition::Edit(OrderEdit {
                is_by_admin,
                ..edit
            }),
        )
    }

    pub fn kind(&self) -> CommandKind {
        match self {
            Self::Place(_) => CommandKind::Place,
            Self::Order(_, Transition::Confirm(_)) => CommandKind::Confirm,
            Self::Order(_, Transition::Extend(_)) => CommandKind::Extend,
            Self::Order(_, Transition::Cancel) => CommandKind::Cancel,
            Self::Order(_, Transition::Ship(_)) => CommandKind::Ship,
            Self::Order(_, Transition::Refund(_)) => CommandKind::Refund,
            Self::Order(_, Transition::Expire) => CommandKind::Expire,
            Self::Create(_) => CommandKind::Create,
            Self::Patch { .. } | Self::Import(..) => CommandKind::Patch,
            Self::Adjust(..) => CommandKind::Adjust,
            Self::CheckLevel(_) => CommandKind::CheckLevel,
            Self::Order(_, Transition::Edit(_)) => CommandKind::Edit,
            Self::Transfer(_) => CommandKind::Transfer,
            Self::Order(_, Transition::Erase(_)) => CommandKind::Erase,
        }
    }

    pub fn order_id(&self) -> Option<Uuid> {
        match self {
            Self::Order(id, _) => Some(*id),
            _ => None,
        }
    }

    /// The SKU whose rules this command sets, and the pools and members that it gives that SKU.
    pub fn catalogue_edit(&self) -> Option<(&Sku, impl Iterator<Item = &Sku>)> {
        let (sku, draws, members) = match self {
            Self::Create(new) => (&new.sku, Some(&new.draws_from), Some(&new.choose_from)),
            Self::Patch { sku, patch, .. } => {
                (sku, patch.draws_from.as_ref(), patch.choose_from.as_ref())
            }
            Self::Import(sku, row) => (
                sku,
                row.patch.draws_from.as_ref(),
                row.patch.choose_from.as_ref(),
            ),
            Self::Place(_)
            | Self::Order(..)
            | Self::Adjust(..)
            | Self::CheckLevel(_)
            | Self::Transfer(_) => {
                return None;
            }
        };
        let pools = draws.into_iter().flatten().map(|draw| &draw.sku);
        Some((sku, pools.chain(members.into_iter().flatten())))
    }

    /// The choice that this command adds its SKU to.
    pub fn choice_joined(&self) -> Option<&Sku> {
        match self {
            Self::Import(_, row) => row.member_of.as_ref(),
            _ => None,
        }
    }

    /// The SKUs that get pools or members from this command.
    pub fn linking(&self) -> impl Iterator<Item = &Sku> {
        let edit = self.catalogue_edit();
        let edited = edit.and_then(|(sku, mut sources)| sources.next().map(|_| sku));
        edited.into_iter().chain(self.choice_joined())
    }

    /// Whether it adds a SKU or links one to another, which no version column can guard.
    pub fn needs_catalogue_lock(&self) -> bool {
        matches!(self, Self::Create(_)) || self.linking().next().is_some()
    }

    pub fn count(&self) -> Option<(&Sku, Count)> {
        match self {
            Self::Adjust(sku, adjustment) => Some((sku, adjustment.count()?)),
            Self::Import(sku, row) => Some((sku, row.count?)),
            _ => None,
        }
    }

    /// Whether it counts the shelf or can change it. Counts compare its time with their own, so
    /// that time must not be an estimate.
    pub fn needs_exact_time(&self) -> bool {
        match self {
            Self::Place(_) | Self::CheckLevel(_) => false,
            Self::Order(_, transition) => {
                matches!(transition, Transition::Ship(_) | Transition::Refund(_))
            }
            Self::Create(_)
            | Self::Patch { .. }
            | Self::Adjust(..)
            | Self::Import(..)
            | Self::Transfer(_) => true,
        }
    }
}
