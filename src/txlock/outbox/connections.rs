//! Where the outbox's own statements run.

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{PgConnection, PgPool, Postgres, query::Query};

use crate::txlock::tx::session::within;

const TIMEOUT: Duration = Duration::from_secs(5);

/// A source of connections. [`PgPool`] is one; implement it for a pool with rules of its own.
pub trait Connections: Send + Sync + 'static {
    /// Runs `statement` outside any transaction, with a bounded wait.
    fn fetch(&self, statement: Statement) -> BoxFuture<'_, sqlx::Result<Vec<PgRow>>>;
}

/// One of the outbox's statements.
pub struct Statement(Form);

enum Form {
    Prepared(Query<'static, Postgres, PgArguments>),
    Text(&'static str),
}

impl Statement {
    pub(super) fn prepared(query: Query<'static, Postgres, PgArguments>) -> Self {
        Self(Form::Prepared(query))
    }

    /// Several statements in one message, and so in one transaction.
    pub(super) fn text(sql: &'static str) -> Self {
        Self(Form::Text(sql))
    }

    /// Runs it, and returns its rows.
    pub async fn run(self, connection: &mut PgConnection) -> sqlx::Result<Vec<PgRow>> {
        match self.0 {
            Form::Prepared(query) => query.fetch_all(connection).await,
            Form::Text(sql) => sqlx::raw_sql(sql).fetch_all(connection).await,
        }
    }
}

impl Connections for PgPool {
    fn fetch(&self, statement: Statement) -> BoxFuture<'_, sqlx::Result<Vec<PgRow>>> {
        async move {
            let mut connection = within(TIMEOUT, self.acquire()).await?;
            let rows = within(TIMEOUT, statement.run(&mut connection)).await;
            if matches!(rows, Err(sqlx::Error::Io(_))) {
                // The pool would ping it, and wait for ever on a silent one.
                drop(connection.detach());
            }
            rows
        }
        .boxed()
    }
}
