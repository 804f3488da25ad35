//! Finding orders.

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::auth::Admin;
use super::extract::Query;
use super::paging::{Limit, Page, position};
use super::{Routes, State};
use crate::domain::{Answer, Label, OrderView, Problem, Sku, Status, Time};
use crate::reports::orders::{self, Cursor};
use crate::store::orders::list::Filter;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_orders))
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    Oldest,
    Newest,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    /// Orders that have this SKU as an item, as the choice behind an item, or as an item's pool.
    #[param(value_type = Option<String>)]
    sku: Option<Sku>,
    #[param(value_type = Option<String>)]
    customer: Option<Label>,
    #[param(value_type = Option<String>)]
    reference: Option<Label>,
    #[param(value_type = Option<String>)]
    payment_reference: Option<Label>,
    #[param(inline)]
    status: Option<Status>,
    /// Orders placed later than this.
    #[param(value_type = Option<String>, format = DateTime)]
    created_after: Option<Time>,
    /// Orders placed earlier than this.
    #[param(value_type = Option<String>, format = DateTime)]
    created_before: Option<Time>,
    /// `oldest` first by default.
    #[param(inline)]
    sort: Option<Sort>,
    after: Option<String>,
    #[serde(default)]
    #[param(value_type = i64, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// List orders
///
/// An order must meet every filter that is given.
#[utoipa::path(get, path = "/v1/orders", tag = "orders", security(("api_key" = ["admin"])),
    params(OrderQuery),
    responses((status = 200, description = "A page of orders", body = Page<OrderView>)))]
async fn list_orders(
    app: State,
    _: Admin,
    Query(query): Query<OrderQuery>,
) -> Result<Answer, Problem> {
    let filter = Filter {
        sku: query.sku,
        customer: query.customer,
        reference: query.reference,
        payment_reference: query.payment_reference,
        status: query.status,
        created_after: query.created_after,
        created_before: query.created_before,
    };
    let after = query.after.as_deref().map(parse_cursor).transpose()?;
    let (is_newest_first, limit) = (query.sort == Some(Sort::Newest), query.limit);
    let reads = &app.engine.database.reads;
    let to_fetch = limit.to_fetch() as usize;
    let found = orders::list(reads, &filter, is_newest_first, after, to_fetch).await?;
    Ok(limit.page(
        &found,
        |found| found.order.view(),
        |found| match found.cursor {
            Cursor { seq, version: None } => seq.to_string(),
            Cursor {
                seq,
                version: Some(version),
            } => format!("{seq}.{version}"),
        },
    ))
}

fn parse_cursor(text: &str) -> Result<Cursor, Problem> {
    let mut parts = text.splitn(2, '.').map(|part| position(Some(part)));
    Ok(Cursor {
        seq: parts.next().transpose()?.unwrap_or_default(),
        version: parts.next().transpose()?,
    })
}
