//! Finds the SKUs that each request needs, before any lock is taken.

use tokio::runtime::Handle;
use uuid::Uuid;

use super::cache::StockCache;
use super::task::Task;
use crate::domain::{Command, Map, Order, Problem, Request, Sku, Stock};
use crate::reads;
use crate::store::{Pool, SharedQuery, load};

pub struct Planner {
    cache: StockCache,
    orders: SharedQuery<Uuid, Order>,
    stocks: SharedQuery<Sku, Stock>,
}

impl Planner {
    pub fn new(pool: &Pool, cache: &StockCache, runtime: &Handle) -> Self {
        let filled = cache.clone();
        let stocks = move |pool: Pool, skus: Vec<Sku>| {
            let cache = filled.clone();
            async move {
                let mut stocks = Map::default();
                pool.run(async |db| {
                    load::stocks_and_pools(db, &mut stocks, &skus, load::Rows::Read).await
                })
                .await?;
                cache.lock().add_missing(&stocks);
                Ok(stocks)
            }
        };
        Self {
            cache: cache.clone(),
            orders: SharedQuery::new(pool, runtime, reads::orders),
            stocks: SharedQuery::new(pool, runtime, stocks),
        }
    }

    /// The task of a request that needs no query, as it names only SKUs that were seen before.
    pub fn plan_from_cache(&self, request: Request) -> Result<Task, Box<Request>> {
        if request.command.order_id().is_some() {
            return Err(request.into());
        }
        let task = task(request, None, &self.cache.lock().stocks);
        match task.unknown_skus.is_empty() && task.request.command.catalogue_edit().is_none() {
            true => Ok(task),
            false => Err(task.request.into()),
        }
    }

    /// One result for each request, in order. All of them share at most two queries.
    pub async fn plan(&self, requests: Vec<Request>) -> Vec<Result<Task, Problem>> {
        let ids = requests
            .iter()
            .map(|request| Vec::from_iter(request.command.order_id()));
        let orders = self.orders.get_each(ids.collect()).await;
        let (mut planned, mut missing) = (Vec::new(), Vec::new());
        for (request, orders) in requests.into_iter().zip(orders) {
            let cached = &self.cache.lock().stocks;
            let task = orders.map(|orders| {
                let order = request.command.order_id().and_then(|id| orders.get(&id));
                task(request, order.cloned().map(Box::new), cached)
            });
            let named = task
                .iter()
                .flat_map(|task| task.skus.iter().chain(&task.unknown_skus));
            let is_complete = named.clone().all(|sku| cached.contains_key(sku));
            // All of them, so that the answer is enough even if the cache is emptied meanwhile.
            missing.push(Vec::from_iter(named.filter(|_| !is_complete).cloned()));
            planned.push(task);
        }
        let was_complete = Vec::from_iter(missing.iter().map(Vec::is_empty));
        let stocks = self
            .stocks
            .get_each(missing)
            .await
            .into_iter()
            .zip(was_complete);
        let plan_again = |(planned, (stocks, was_complete)): (
            Result<Task, _>,
            (Result<std::sync::Arc<_>, _>, _),
        )| {
            match was_complete {
                true => planned,
                false => planned.and_then(|old| Ok(task(old.request, old.order, &*stocks?))),
            }
        };
        planned.into_iter().zip(stocks).map(plan_again).collect()
    }
}

fn task(request: Request, order: Option<Box<Order>>, stocks: &Map<Sku, Stock>) -> Task {
    let command = &request.command;
    let mut skus = command.skus(order.as_deref(), stocks);
    // A SKU that does not exist needs no lock, and one more lock key would stop the group from
    // reusing the lease of the group before it.
    let is_unknown = |sku: &mut Sku| !stocks.contains_key(sku) && !command.needs_catalogue_lock();
    let unknown_skus = skus.extract_if(.., is_unknown).collect();
    let pools = |sku| {
        stocks
            .get(sku)
            .map_or(0, |stock| stock.rules.draws_from.len())
    };
    let lines: usize = match (command, &order) {
        (Command::Place(new), _) => new.items.iter().map(|item| 1 + pools(&item.sku)).sum(),
        (_, Some(order)) => order.lines.iter().map(|line| line.takes().count()).sum(),
        _ => 0,
    };
    Task {
        weight: lines.max(skus.len()),
        request,
        order,
        skus,
        unknown_skus,
    }
}
