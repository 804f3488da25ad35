//! Finding orders.

use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::auth::Admin;
use super::extract::Query;
use super::paging::{Limit, Page, position};
use super::{Routes, State};
use crate::domain::{Answer, Label, OrderView, Problem, Status};
use crate::store::orders;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_orders))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    #[param(value_type = Option<String>)]
    customer: Option<Label>,
    #[param(value_type = Option<String>)]
    reference: Option<Label>,
    #[param(inline)]
    status: Option<Status>,
    after: Option<String>,
    #[serde(default)]
    #[param(value_type = i64, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// List orders
#[utoipa::path(get, path = "/v1/orders", tag = "orders", security(("api_key" = ["admin"])),
    params(OrderQuery),
    responses((status = 200, description = "Orders, oldest first", body = Page<OrderView>)))]
async fn list_orders(
    app: State,
    _: Admin,
    Query(query): Query<OrderQuery>,
) -> Result<Answer, Problem> {
    let OrderQuery {
        customer,
        reference,
        status,
        after,
        limit,
    } = query;
    let filter = orders::Filter {
        customer,
        reference,
        status,
        after: position(after.as_deref())?,
    };
    let reads = &app.engine.database.reads;
    let found = reads
        .run(async |db| orders::list(db, &filter, limit.to_fetch()).await)
        .await?;
    Ok(limit.page(
        &found,
        |(_, order)| order.view(),
        |(place, _)| place.to_string(),
    ))
}
