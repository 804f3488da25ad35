//! The rows that a group of requests is decided on, and which rows those are.

use foldhash::HashSet;
use uuid::Uuid;

use super::{
    Command, Label, LastCount, Map, Order, Receipt, Request, Sku, Stock, Time, Transition,
};

/// A choice with more members is one lock key: a command names the choice, and not its members.
const NAMED_MEMBERS_MAX: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct WorkingSet {
    /// The database's time.
    pub now: Time,
    pub stocks: Map<Sku, Stock>,
    /// Those of `stocks` that no command names, such as the members of a large choice. Unless one
    /// changes, the write checks it without locking it.
    pub unnamed: HashSet<Sku>,
    /// The other SKUs that draw or choose from one that is about to get pools or members.
    /// The catalogue lock guards those links, so these rows need no version check.
    pub dependents: Vec<Stock>,
    pub orders: Map<Uuid, Order>,
    /// Units held or sold, less refunds, for each pair of [`Self::customer_units_for`].
    pub customer_units: Map<(Label, Sku), i64>,
    pub receipts: Map<Uuid, Receipt>,
    /// For the SKUs that are being counted and were counted before.
    pub last_counts: Map<Sku, LastCount>,
    /// For each count's SKU and time: the units that the ledger shows entering the shelf since,
    /// less those that left it. Counts and the SKU's first total are not in it. Absent if 0.
    pub shelf_changes: Map<(Sku, Time), i64>,
}

impl WorkingSet {
    /// The SKUs that `command` may read or change, sorted, according to the loaded rows.
    /// After those SKUs are loaded, the result can also have their pools and members.
    pub fn skus_of(&self, command: &Command) -> Vec<Sku> {
        let order = command.order_id().and_then(|id| self.orders.get(&id));
        command.skus(order, &self.stocks)
    }

    /// The customer counters that may be checked against a limit, or changed.
    pub fn customer_units_for<'a>(
        &self,
        requests: impl Iterator<Item = &'a Request> + Clone,
    ) -> Vec<(Label, Sku)> {
        // An edit in the group may set a limit, or link a limited pool, before a later order.
        let mut edited: Map<&Sku, Vec<&Sku>> = Map::default();
        for (sku, sources) in requests
            .clone()
            .filter_map(|it| it.command.catalogue_edit())
        {
            edited.entry(sku).or_default().extend(sources);
        }
        let has_limit = |stock: &Stock| stock.rules.max_per_customer.is_some();
        if edited.is_empty() && !self.stocks.values().any(has_limit) {
            return Vec::new();
        }
        let limited_through = |sku: &Sku| {
            let start = sku.clone();
            let mut found = vec![&start];
            // Its members, and then their pools.
            for _ in 0..2 {
                let stored = found
                    .iter()
                    .filter_map(|sku| self.stocks.get(sku))
                    .flat_map(Stock::sources);
                let added = found
                    .iter()
                    .filter_map(|sku| edited.get(sku))
                    .flatten()
                    .copied();
                found = Vec::from_iter(stored.chain(added).chain(found.iter().copied()));
                found.sort_unstable();
                found.dedup();
            }
            found.retain(|sku| {
                edited.contains_key(sku) || self.stocks.get(sku).is_some_and(has_limit)
            });
            Vec::from_iter(found.into_iter().cloned())
        };

        // Edits can give an order each of their customers together with each of their SKUs.
        let mut of_orders: Map<Uuid, (Vec<&Label>, Vec<Sku>)> = Map::default();
        let mut limited: Map<Sku, Vec<Sku>> = Map::default();
        for Request { command, key, .. } in requests {
            let (id, named) = match (command, key) {
                (Command::Place(new), Some(key)) => (key.id, new.customer.as_ref()),
                (Command::Order(id, Transition::Edit(edit)), _) => {
                    (*id, edit.customer.as_ref().and_then(Option::as_ref))
                }
                (Command::Order(id, _), _) => (*id, None),
                _ => continue,
            };
            let order = self.orders.get(&id);
            let (customers, skus) = of_orders.entry(id).or_default();
            customers.extend(
                named
                    .into_iter()
                    .chain(order.and_then(|it| it.customer.as_ref())),
            );
            for sku in command.named_skus(order) {
                skus.extend_from_slice(limited.entry(sku).or_insert_with_key(limited_through));
            }
        }
        let mut wanted = Vec::new();
        for (mut customers, mut skus) in of_orders.into_values() {
            customers.sort_unstable();
            customers.dedup();
            skus.sort_unstable();
            skus.dedup();
            for customer in customers {
                wanted.extend(skus.iter().map(|sku| (customer.clone(), sku.clone())));
            }
        }
        wanted
    }
}

impl Command {
    /// As [`WorkingSet::skus_of`], given the command's order and the stock rows that are known.
    pub fn skus(&self, order: Option<&Order>, stocks: &Map<Sku, Stock>) -> Vec<Sku> {
        let mut skus = self.named_skus(order);
        let mut sources = Vec::new();
        for stock in skus.iter().filter_map(|sku| stocks.get(sku)) {
            let members = stock.members(stocks);
            if stock.is_large_choice() {
                // Members tend to share their pools, as the seats of a hall do.
                sources.extend(members.take(1).flat_map(Stock::pools).cloned());
            } else {
                sources.extend(
                    stock
                        .sources()
                        .chain(members.flat_map(Stock::pools))
                        .cloned(),
                );
            }
        }
        skus.extend(sources);
        skus.sort_unstable();
        skus.dedup();
        skus
    }

    /// The SKUs in the command itself, and in its order.
    fn named_skus(&self, order: Option<&Order>) -> Vec<Sku> {
        let mut skus = Vec::new();
        match self {
            Self::Place(new) => skus.extend(new.items.iter().map(|item| item.sku.clone())),
            Self::Order(_, transition) => {
                let lines = order.iter().flat_map(|order| &order.lines);
                skus.extend(
                    lines
                        .flat_map(|line| line.counts_for())
                        .map(|(sku, _)| sku.clone()),
                );
                match transition {
                    Transition::Edit(edit) => {
                        skus.extend(edit.items.iter().flatten().map(|item| item.sku.clone()));
                    }
                    Transition::Refund(refund) => skus.extend(refund.restock_to.clone()),
                    _ => {}
                }
            }
            Self::Transfer(transfer) => skus.extend([transfer.from.clone(), transfer.to.clone()]),
            Self::Adjust(sku, _) | Self::CheckLevel(sku) => skus.push(sku.clone()),
            Self::Create(_) | Self::Patch { .. } | Self::Import(..) => {
                if let Some((sku, sources)) = self.catalogue_edit() {
                    skus.extend(sources.chain([sku]).chain(self.choice_joined()).cloned());
                }
            }
        }
        skus
    }
}

impl Stock {
    pub fn is_large_choice(&self) -> bool {
        self.rules.choose_from.len() > NAMED_MEMBERS_MAX
    }
}
