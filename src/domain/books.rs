//! The rows that a group of requests is decided on, and which rows those are.

use uuid::Uuid;

use super::{Command, Label, Map, Order, Receipt, Request, Sku, Status, Stock, Time, Transition};

#[derive(Clone, Debug, Default)]
pub struct Books {
    /// The database's time.
    pub now: Time,
    pub stocks: Map<Sku, Stock>,
    pub orders: Map<Uuid, Order>,
    /// Units held or sold, less refunds, by customer and SKU.
    pub customer_units: Map<(Label, Sku), i64>,
    pub receipts: Map<Uuid, Receipt>,
}

impl Books {
    /// The SKUs that `command` may read or change, sorted, as far as the loaded rows tell.
    /// Loading them can name more: their pools.
    pub fn skus_of(&self, command: &Command) -> Vec<Sku> {
        let order = command.order_id().and_then(|id| self.orders.get(&id));
        command.skus(order, &self.stocks)
    }

    /// The customer counters that a limit may be checked against.
    pub fn customer_units_for<'a>(
        &self,
        requests: impl Iterator<Item = &'a Request> + Clone,
    ) -> Vec<(Label, Sku)> {
        let commands = requests.map(|request| &request.command);
        // An edit in the group may set a limit, or link a limited pool, before a later order.
        let mut edited: Map<&Sku, Vec<&Sku>> = Map::default();
        for (sku, pools) in commands.clone().filter_map(Command::catalogue_edit) {
            edited
                .entry(sku)
                .or_default()
                .extend(pools.iter().map(|draw| &draw.sku));
        }
        let limited = |sku: &Sku| {
            let stock = self.stocks.get(sku);
            edited.contains_key(sku) || stock.is_some_and(|s| s.rules.max_per_customer.is_some())
        };
        let mut wanted = Vec::new();
        for command in commands {
            let Some(customer) = self.customer_taking_stock(command) else {
                continue;
            };
            for sku in self.skus_of(command) {
                let new_pools = edited.get(&sku).into_iter().flatten().copied();
                let counted = new_pools.chain([&sku]).filter(|sku| limited(sku));
                wanted.extend(counted.map(|sku| (customer.clone(), sku.clone())));
            }
        }
        wanted
    }

    fn customer_taking_stock<'a>(&'a self, command: &'a Command) -> Option<&'a Label> {
        match command {
            Command::Place(new) => new.customer.as_ref(),
            Command::Order(id, Transition::Confirm(_)) => {
                // The instance that expired it may have had a later reading of the clock.
                let late = |order: &&Order| {
                    order.status == Status::Expired
                        || order.expires_at.is_some_and(|end| end <= self.now)
                };
                self.orders.get(id).filter(late)?.customer.as_ref()
            }
            _ => None,
        }
    }
}

impl Command {
    /// As [`Books::skus_of`], given the command's order and whatever stock rows are at hand.
    pub fn skus(&self, order: Option<&Order>, stocks: &Map<Sku, Stock>) -> Vec<Sku> {
        let mut skus = Vec::new();
        match self {
            Self::Place(new) => skus.extend(new.items.iter().map(|item| item.sku.clone())),
            Self::Order(..) => {
                let taken = order
                    .iter()
                    .flat_map(|order| &order.lines)
                    .flat_map(|l| l.takes());
                skus.extend(taken.map(|(sku, _)| sku.clone()));
            }
            Self::Adjust(sku, _) => skus.push(sku.clone()),
            Self::Create(_) | Self::Patch { .. } | Self::Import(..) => {
                if let Some((sku, pools)) = self.catalogue_edit() {
                    skus.push(sku.clone());
                    skus.extend(pools.iter().map(|draw| draw.sku.clone()));
                }
            }
        }
        let named = skus.iter().filter_map(|sku| stocks.get(sku));
        let pools: Vec<Sku> = named.flat_map(Stock::pools).cloned().collect();
        skus.extend(pools);
        skus.sort_unstable();
        skus.dedup();
        skus
    }
}
