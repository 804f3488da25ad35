//! The order routes.

mod erase;

use utoipa_axum::routes;

use super::auth::{Admin, Checkout};
use super::extract::{Id, Json, OptionalJson, OrderPath};
use super::write::{OptionalKey, RequiredKey, submit};
use super::{Role, Routes, State};
use crate::domain::{
    Answer, Command, Confirmation, Extension, NewOrder, NoFields, OrderEdit, OrderView, Problem,
    Refund, Shipping, Transition,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(place_order))
        .routes(routes!(get_order, edit_order))
        .routes(routes!(confirm_order))
        .routes(routes!(extend_order))
        .routes(routes!(cancel_order))
        .routes(routes!(ship_order))
        .routes(routes!(refund_order))
        .merge(erase::routes())
}

/// Place an order
///
/// All lines or none. With `hold_seconds` the order is held until you confirm it; without, it is
/// confirmed at once. Change the idempotency key for each new order.
#[utoipa::path(post, path = "/v1/orders", tag = "orders", security(("api_key" = ["checkout"])),
    params(RequiredKey), request_body = NewOrder,
    responses((status = 201, description = "The order, committed", body = OrderView)))]
async fn place_order(
    app: State,
    Checkout(client): Checkout,
    key: RequiredKey,
    Json(new): Json<NewOrder>,
) -> Answer {
    submit(app.0, client, Some(key.0), Command::Place(new)).await
}

/// Read an order
#[utoipa::path(get, path = "/v1/orders/{id}", tag = "orders", security(("api_key" = ["checkout"])),
    params(("id" = Uuid, Path)),
    responses((status = 200, description = "The order", body = OrderView)))]
async fn get_order(app: State, _: Checkout, Id(id): OrderPath) -> Result<Answer, Problem> {
    Ok(Answer::new(200, app.lookups.order(id).await?))
}

/// Edit an order
///
/// All or nothing. The order's own units count as free, and a line that stays or shrinks keeps
/// its units. A checkout key edits a live hold; an admin key also exchanges the unshipped units of
/// a confirmed order. A change of items raises `revision`.
#[utoipa::path(patch, path = "/v1/orders/{id}", tag = "orders", security(("api_key" = ["checkout"])),
    params(("id" = Uuid, Path), RequiredKey), request_body = OrderEdit,
    responses((status = 200, description = "The order", body = OrderView)))]
async fn edit_order(
    app: State,
    Checkout(client): Checkout,
    Id(id): OrderPath,
    key: RequiredKey,
    Json(edit): Json<OrderEdit>,
) -> Answer {
    let command = Command::edit(id, edit, client.role == Role::Admin);
    submit(app.0, client, Some(key.0), command).await
}

/// Confirm a held order
///
/// After expiry it takes the stock again if stock, limits and pause allow; if not, this and every
/// later confirm gets `hold_expired`. Each refused payment emits one `order.confirm_refused`.
#[utoipa::path(post, path = "/v1/orders/{id}/confirm", tag = "orders", security(("api_key" = ["checkout"])),
    params(("id" = Uuid, Path), OptionalKey), request_body = Option<Confirmation>,
    responses((status = 200, description = "The order", body = OrderView)))]
async fn confirm_order(
    app: State,
    Checkout(client): Checkout,
    Id(id): OrderPath,
    key: OptionalKey,
    OptionalJson(body): OptionalJson<Confirmation>,
) -> Answer {
    submit(
        app.0,
        client,
        key.0,
        Command::Order(id, Transition::Confirm(body)),
    )
    .await
}

/// Extend a live hold
#[utoipa::path(post, path = "/v1/orders/{id}/extend", tag = "orders", security(("api_key" = ["checkout"])),
    params(("id" = Uuid, Path), OptionalKey), request_body = Extension,
    responses((status = 200, description = "The order", body = OrderView)))]
async fn extend_order(
    app: State,
    Checkout(client): Checkout,
    Id(id): OrderPath,
    key: OptionalKey,
    Json(body): Json<Extension>,
) -> Answer {
    submit(
        app.0,
        client,
        key.0,
        Command::Order(id, Transition::Extend(body)),
    )
    .await
}

/// Cancel an unpaid order
///
/// Only a held or expired order can be cancelled, so this never undoes a payment.
#[utoipa::path(post, path = "/v1/orders/{id}/cancel", tag = "orders", security(("api_key" = ["checkout"])),
    params(("id" = Uuid, Path), OptionalKey),
    responses((status = 200, description = "The order", body = OrderView)))]
async fn cancel_order(
    app: State,
    Checkout(client): Checkout,
    Id(id): OrderPath,
    key: OptionalKey,
    _: OptionalJson<NoFields>,
) -> Answer {
    submit(app.0, client, key.0, Command::Order(id, Transition::Cancel)).await
}

/// Ship a confirmed order, or a part of it
#[utoipa::path(post, path = "/v1/orders/{id}/ship", tag = "orders", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path), OptionalKey), request_body = Option<Shipping>,
    responses((status = 200, description = "The order", body = OrderView)))]
async fn ship_order(
    app: State,
    Admin(client): Admin,
    Id(id): OrderPath,
    key: OptionalKey,
    OptionalJson(body): OptionalJson<Shipping>,
) -> Answer {
    submit(
        app.0,
        client,
        key.0,
        Command::Order(id, Transition::Ship(body)),
    )
    .await
}

/// Refund an order, in part or in full
#[utoipa::path(post, path = "/v1/orders/{id}/refunds", tag = "orders", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path), RequiredKey), request_body = Refund,
    responses((status = 200, description = "The order", body = OrderView)))]
async fn refund_order(
    app: State,
    Admin(client): Admin,
    Id(id): OrderPath,
    key: RequiredKey,
    Json(body): Json<Refund>,
) -> Answer {
    submit(
        app.0,
        client,
        Some(key.0),
        Command::Order(id, Transition::Refund(body)),
    )
    .await
}
