//! Finds the SKUs that each request needs, before any lock is taken.

use uuid::Uuid;

use super::group::{Task, distinct};
use super::memory::Memory;
use crate::domain::Map;
use crate::store::{Pool, load};

#[derive(Clone)]
pub struct Planner {
    pub pool: Pool,
    pub memory: Memory,
}

impl Planner {
    /// Orders for SKUs that were seen before need no query.
    pub async fn plan(&self, tasks: &mut [Task]) -> sqlx::Result<()> {
        let ids: Vec<Uuid> = tasks
            .iter()
            .filter_map(|task| task.request.command.order_id())
            .collect();
        if !ids.is_empty() {
            let orders = self
                .pool
                .run(async |db| load::orders(db, &ids).await)
                .await?;
            for task in tasks.iter_mut() {
                task.order = task
                    .request
                    .command
                    .order_id()
                    .and_then(|id| orders.get(&id).cloned().map(Box::new));
            }
        }
        self.name_skus(tasks);
        let unknown = {
            let known = &self.memory.lock().stocks;
            distinct(
                tasks
                    .iter()
                    .flat_map(|task| &task.skus)
                    .filter(|sku| !known.contains_key(sku)),
            )
        };
        if !unknown.is_empty() {
            let mut stocks = Map::default();
            self.pool
                .run(async |db| {
                    load::stocks_and_pools(db, &mut stocks, &unknown, load::Rows::Read).await
                })
                .await?;
            self.memory.lock().remember(stocks);
            self.name_skus(tasks);
        }
        Ok(())
    }

    fn name_skus(&self, tasks: &mut [Task]) {
        let known = &self.memory.lock().stocks;
        for task in tasks {
            task.skus = task.request.command.skus(task.order.as_deref(), known);
        }
    }
}
