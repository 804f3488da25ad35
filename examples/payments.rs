//! A payment route behind `LockLayer` and `TransactionLayer`.
//!
//! ```sh
//! DATABASE_URL=postgres://... REDIS_URL=redis://... cargo run --example payments
//! curl -X POST localhost:3000/invoices/1/pay/250
//! ```

use axum::{
    Router,
    error_handling::HandleErrorLayer,
    extract::{Path, RawPathParams, Request},
    http::StatusCode,
    middleware::map_request,
    routing::post,
};
use sqlx::PgPool;
use stocklock::txlock::{
    BoxError, LockLayer, LockOptions, LockRequest, Locks, RedisHandle, TransactionLayer,
    Transactions, Tx,
};
use tower::ServiceBuilder;

/// Payments on one invoice may not add up to more than this.
const INVOICE_TOTAL: i64 = 1000;

#[derive(Clone)]
struct InvoiceKey(String);

/// Uses the decoded parameter, so that `/invoices/1` and `/invoices/%31` share a lock.
async fn name_key(params: RawPathParams, mut request: Request) -> Request {
    if let Some((_, invoice)) = params.iter().find(|(name, _)| *name == "invoice") {
        let key = InvoiceKey(format!("billing-pay-{invoice}"));
        request.extensions_mut().insert(key);
    }
    request
}

async fn pay(
    Path((invoice, amount)): Path<(String, u32)>,
    tx: Tx,
) -> Result<String, (StatusCode, &'static str)> {
    let paid = record(&tx, &invoice, amount).await.map_err(|error| {
        eprintln!("{error}");
        (StatusCode::INTERNAL_SERVER_ERROR, "database error\n")
    })?;
    if paid > INVOICE_TOTAL {
        // An error response rolls the payment back.
        return Err((StatusCode::UNPROCESSABLE_ENTITY, "more than is owed\n"));
    }
    tx.after_commit(async move {
        println!("send a receipt for invoice {invoice:?}");
        Ok(())
    });
    Ok(format!("paid {paid} of {INVOICE_TOTAL}\n"))
}

/// Without the lock, two payments would each miss the other in this sum.
async fn record(tx: &Tx, invoice: &str, amount: u32) -> sqlx::Result<i64> {
    let mut connection = tx.connection().await?;
    sqlx::query("INSERT INTO payments VALUES ($1, $2)")
        .bind(invoice)
        .bind(i64::from(amount))
        .execute(&mut *connection)
        .await?;
    sqlx::query_scalar("SELECT sum(amount)::int8 FROM payments WHERE invoice = $1")
        .bind(invoice)
        .fetch_one(&mut *connection)
        .await
}

pub async fn app(pool: PgPool, locks: Locks) -> sqlx::Result<Router> {
    let table = "CREATE TABLE IF NOT EXISTS payments (invoice text, amount int8)";
    sqlx::query(table).execute(&pool).await?;

    let guarded = ServiceBuilder::new()
        .layer(map_request(name_key))
        // A busy key becomes 409 "being processed".
        .layer(HandleErrorLayer::new(async |error| error))
        .layer(LockLayer::new(locks, |request: &Request| {
            LockRequest::new(request.extensions().get().map(|InvoiceKey(key)| key))
        }))
        .layer(TransactionLayer::http(Transactions::new(pool)));
    let route = post(pay).route_layer(guarded);
    Ok(Router::new().route("/invoices/{invoice}/pay/{amount}", route))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let setting = |name| std::env::var(name).map_err(|_| format!("set {name}"));
    let pool = PgPool::connect(&setting("DATABASE_URL")?).await?;
    let redis = RedisHandle::open(&setting("REDIS_URL")?)?;
    let app = app(pool, Locks::redis(redis, LockOptions::default())?).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
