//! The rows that a group of requests is decided on, and which rows those are.

use uuid::Uuid;

use super::{Command, Label, LastCount, Map, Order, Receipt, Request, Sku, Stock, Time};

#[derive(Clone, Debug, Default)]
pub struct WorkingSet {
    /// The database's time.
    pub now: Time,
    pub stocks: Map<Sku, Stock>,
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
    /// The SKUs that `command` may read or change, sorted, as far as the loaded rows tell.
    /// Loading them can name more: their pools and members.
    pub fn skus_of(&self, command: &Command) -> Vec<Sku> {
        let order = command.order_id().and_then(|id| self.orders.get(&id));
        command.skus(order, &self.stocks)
    }

    /// The customer counters that may be checked against a limit, or changed.
    pub fn customer_units_for<'a>(
        &self,
        requests: impl Iterator<Item = &'a Request> + Clone,
    ) -> Vec<(Label, Sku)> {
        let commands = requests.map(|request| &request.command);
        // An edit in the group may set a limit, or link a limited pool, before a later order.
        let mut edited: Map<&Sku, Vec<&Sku>> = Map::default();
        for (sku, sources) in commands.clone().filter_map(Command::catalogue_edit) {
            edited.entry(sku).or_default().extend(sources);
        }
        let has_limit = |stock: &Stock| stock.rules.max_per_customer.is_some();
        if edited.is_empty() && !self.stocks.values().any(has_limit) {
            return Vec::new();
        }
        let limited =
            |sku: &Sku| edited.contains_key(sku) || self.stocks.get(sku).is_some_and(has_limit);
        let mut wanted = Vec::new();
        for command in commands {
            let Some(customer) = self.customer_of(command) else {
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

    fn customer_of<'a>(&'a self, command: &'a Command) -> Option<&'a Label> {
        match command {
            Command::Place(new) => new.customer.as_ref(),
            Command::Order(id, _) => self.orders.get(id)?.customer.as_ref(),
            _ => None,
        }
    }
}

impl Command {
    /// As [`WorkingSet::skus_of`], given the command's order and whatever stock rows are at hand.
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
            Self::Adjust(sku, _) | Self::CheckLevel(sku) => skus.push(sku.clone()),
            Self::Create(_) | Self::Patch { .. } | Self::Import(..) => {
                if let Some((sku, sources)) = self.catalogue_edit() {
                    skus.extend(sources.chain([sku]).chain(self.choice_joined()).cloned());
                }
            }
        }
        let mut sources = Vec::new();
        for stock in skus.iter().filter_map(|sku| stocks.get(sku)) {
            let members_pools = stock.members(stocks).flat_map(Stock::pools);
            sources.extend(stock.sources().chain(members_pools).cloned());
        }
        skus.extend(sources);
        skus.sort_unstable();
        skus.dedup();
        skus
    }
}
