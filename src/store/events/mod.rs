//! The SQL of sinks and webhooks. Each statement is its own transaction.

pub mod changes;
pub mod feed;
pub mod sinks;
pub mod webhooks;

use futures_util::future::BoxFuture;
use sqlx::postgres::PgRow;

use super::Pool;
use crate::txlock::outbox::{Connections, Statement};

impl Connections for Pool {
    fn fetch(&self, statement: Statement) -> BoxFuture<'_, sqlx::Result<Vec<PgRow>>> {
        Box::pin(self.run(async |db| statement.run(db).await))
    }
}
