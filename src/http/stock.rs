//! The stock routes.

use axum::http::HeaderMap;
use axum::http::header::IF_MATCH;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::auth::{Admin, Checkout};
use super::extract::{Id, Json, Query, SkuPath};
use super::paging::{Limit, Page, bad_cursor, position};
use super::write::{OptionalKey, RequiredKey, submit};
use super::{Routes, State};
use crate::domain::{
    Adjustment, Answer, Command, ETag, Label, NewStock, Problem, SaleState, Sku, StockPatch,
    StockView, Transfer, TransferView,
};
use crate::store::{ledger, stock};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_stock, list_stock))
        .routes(routes!(get_stock, patch_stock))
        .routes(routes!(adjust_stock))
        .routes(routes!(transfer_stock))
        .routes(routes!(list_movements))
}

/// Create a SKU
#[utoipa::path(post, path = "/v1/stock", tag = "stock", security(("api_key" = ["admin"])),
    params(OptionalKey), request_body = NewStock,
    responses((status = 201, description = "The new SKU", body = StockView)))]
async fn create_stock(
    app: State,
    Admin(client): Admin,
    key: OptionalKey,
    Json(new): Json<NewStock>,
) -> Answer {
    submit(app.0, client, key.0, Command::Create(Box::new(new))).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct StockQuery {
    /// Only these SKUs; repeat it for several.
    #[serde(default)]
    #[param(value_type = Vec<String>)]
    sku: Vec<Sku>,
    /// Only those whose SKU or name contains this, in any letter case. A SKU that is exactly this comes first.
    #[param(value_type = Option<String>)]
    search: Option<Label>,
    #[param(inline)]
    sale_state: Option<SaleState>,
    /// Whether archived SKUs are listed too.
    #[serde(default)]
    archived: bool,
    after: Option<String>,
    #[serde(default)]
    #[param(value_type = i64, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// List SKUs
#[utoipa::path(get, path = "/v1/stock", tag = "stock", security(("api_key" = ["checkout"])),
    params(StockQuery),
    responses((status = 200, description = "SKUs in byte order", body = Page<StockView>)))]
async fn list_stock(
    app: State,
    _: Checkout,
    Query(query): Query<StockQuery>,
) -> Result<Answer, Problem> {
    let after = query
        .after
        .map(|after| sku_of_cursor(&after).ok_or_else(bad_cursor))
        .transpose()?;
    let filter = stock::Filter {
        skus: query.sku,
        search: query.search.map(|text| text.to_string()),
        sale_state: query.sale_state,
        archived: query.archived,
        after,
    };
    let reads = &app.engine.database.reads;
    let listing = reads
        .run(async |db| stock::list(db, &filter, query.limit.to_fetch()).await)
        .await?;
    Ok(query.limit.page(
        &listing.stocks,
        |stock| listing.view(stock),
        |stock| BASE64_URL_SAFE_NO_PAD.encode(stock.sku.as_str()),
    ))
}

fn sku_of_cursor(cursor: &str) -> Option<Sku> {
    Sku::new(str::from_utf8(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?).ok()
}

/// Read a SKU
///
/// It shows every write that was acknowledged before. The `ETag` is the version, followed by a
/// hash of the body if the SKU has pools or members.
#[utoipa::path(get, path = "/v1/stock/{sku}", tag = "stock", security(("api_key" = ["checkout"])),
    params(("sku" = String, Path)),
    responses((status = 200, description = "The SKU", body = StockView)))]
async fn get_stock(app: State, _: Checkout, Id(sku): SkuPath) -> Result<Answer, Problem> {
    app.lookups.stock(&sku).await
}

/// Change a SKU
///
/// `total` never goes below held + sold. Each sale changes the version, so during a sale guard
/// with `expected_total` rather than `If-Match`.
#[utoipa::path(patch, path = "/v1/stock/{sku}", tag = "stock", security(("api_key" = ["admin"])),
    params(("sku" = String, Path), OptionalKey,
        ("If-Match" = Option<String>, Header, nullable = false, description = "The `ETag` that you read")),
    request_body = StockPatch,
    responses((status = 200, description = "The SKU", body = StockView)))]
async fn patch_stock(
    app: State,
    Admin(client): Admin,
    Id(sku): SkuPath,
    key: OptionalKey,
    headers: HeaderMap,
    Json(patch): Json<Box<StockPatch>>,
) -> Answer {
    let if_match = if_match(&headers);
    let command = Command::Patch {
        sku,
        patch,
        if_match,
    };
    submit(app.0, client, key.0, command).await
}

/// `None` allows any version. A tag that is not one of ours matches nothing.
fn if_match(headers: &HeaderMap) -> Option<Vec<ETag>> {
    let values = headers
        .get_all(IF_MATCH)
        .iter()
        .map(|value| value.to_str().unwrap_or_default());
    let tags: Vec<&str> = values
        .flat_map(|value| value.split(','))
        .map(str::trim)
        .collect();
    // A proxy that compresses makes the tag weak.
    let parse = |tag: &&str| ETag::parse(tag.trim_start_matches("W/").trim_matches('"'));
    (!tags.is_empty() && tags != ["*"]).then(|| tags.iter().filter_map(parse).collect())
}

/// Restock, write off or count a SKU
///
/// `on_hand` becomes the count, plus what entered or left the shelf after `counted_at`. A count
/// below what is promised is refused with the `shortfall`, and pauses the SKU until one covers it.
#[utoipa::path(post, path = "/v1/stock/{sku}/adjustments", tag = "stock", security(("api_key" = ["admin"])),
    params(("sku" = String, Path), RequiredKey), request_body = Adjustment,
    responses((status = 200, description = "The SKU", body = StockView)))]
async fn adjust_stock(
    app: State,
    Admin(client): Admin,
    Id(sku): SkuPath,
    key: RequiredKey,
    Json(adjustment): Json<Adjustment>,
) -> Answer {
    submit(app.0, client, Some(key.0), Command::Adjust(sku, adjustment)).await
}

/// Move available units to another SKU
///
/// Both totals change in one commit. Pools are not touched.
#[utoipa::path(post, path = "/v1/transfers", tag = "stock", security(("api_key" = ["admin"])),
    params(RequiredKey), request_body = Transfer,
    responses((status = 200, description = "Both SKUs", body = TransferView)))]
async fn transfer_stock(
    app: State,
    Admin(client): Admin,
    key: RequiredKey,
    Json(transfer): Json<Transfer>,
) -> Answer {
    submit(app.0, client, Some(key.0), Command::Transfer(transfer)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct MovementQuery {
    /// A version of the SKU; the page starts with the change after it.
    after: Option<String>,
    #[serde(default)]
    #[param(value_type = i64, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// List a SKU's movements
#[utoipa::path(get, path = "/v1/stock/{sku}/movements", tag = "stock", security(("api_key" = ["admin"])),
    params(("sku" = String, Path), MovementQuery),
    responses((status = 200, description = "Each change, oldest first", body = Page<ledger::Entry>)))]
async fn list_movements(
    app: State,
    _: Admin,
    Id(sku): SkuPath,
    Query(query): Query<MovementQuery>,
) -> Result<Answer, Problem> {
    let after = position(query.after.as_deref())?;
    let reads = &app.engine.database.reads;
    let entries = reads
        .run(async |db| ledger::movements(db, &sku, after, query.limit.to_fetch()).await)
        .await?;
    if entries.is_empty() {
        app.lookups.stock(&sku).await?;
    }
    Ok(query
        .limit
        .page(&entries, |entry| entry, |entry| entry.version.to_string()))
}
