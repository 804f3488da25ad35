//! An in-memory shop with one chosen flaw, for the load test to find.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flaw {
    #[default]
    None,
    /// Applies every third new order, then answers 503. A correct service may do this.
    LosesAnswers,
    /// Hands out one unit that it does not count, so its counters look right.
    Oversells,
    /// Refuses the last unit.
    Undersells,
    ForgetsKeys,
    RepeatsIds,
    /// Deducts twice for its first order.
    DeductsTwice,
    FailsAudit,
    StaysUnavailable,
}

#[derive(Default)]
struct Shop {
    flaw: Flaw,
    /// Total and sold.
    stock: HashMap<String, (i64, i64)>,
    answers: HashMap<String, Answer>,
}

type Shared = State<Arc<Mutex<Shop>>>;
type Answer = (StatusCode, Json<Value>);

pub async fn shop(flaw: Flaw) -> String {
    let audit = json!({"ok": flaw != Flaw::FailsAudit, "problems": []});
    let router = Router::new()
        .route("/v1/stock", post(create))
        .route("/v1/stock/{sku}", get(read))
        .route("/v1/orders", post(order))
        .route("/v1/audit", get(async || Json(audit)))
        .with_state(Arc::new(Mutex::new(Shop {
            flaw,
            ..Shop::default()
        })));
    serve(router).await
}

/// Serves until the test's runtime ends, and returns the URL.
pub async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn create(State(shop): Shared, Json(body): Json<Value>) -> StatusCode {
    let (sku, total) = (
        body["sku"].as_str().unwrap(),
        body["total"].as_i64().unwrap(),
    );
    shop.lock().unwrap().stock.insert(sku.into(), (total, 0));
    StatusCode::CREATED
}

async fn read(State(shop): Shared, Path(sku): Path<String>) -> Json<Value> {
    let (total, sold) = shop.lock().unwrap().stock[&sku];
    Json(json!({"total": total, "available": total - sold, "held": 0, "sold": sold}))
}

async fn order(State(shop): Shared, headers: HeaderMap, Json(body): Json<Value>) -> Answer {
    let Shop {
        flaw,
        stock,
        answers,
    } = &mut *shop.lock().unwrap();
    let unavailable = (
        StatusCode::SERVICE_UNAVAILABLE,
        Json(json!({"detail": "<b>down</b>"})),
    );
    let key = headers["idempotency-key"].to_str().unwrap();
    match (*flaw, answers.get(key)) {
        (Flaw::StaysUnavailable, _) => return unavailable,
        (Flaw::ForgetsKeys, _) | (_, None) => {}
        (_, Some(answer)) => return answer.clone(),
    }

    let number = answers.len();
    let (total, sold) = stock
        .get_mut(body["items"][0]["sku"].as_str().unwrap())
        .unwrap();
    let answer = if *sold < *total - i64::from(*flaw == Flaw::Undersells) {
        *sold += match (*flaw, number) {
            (Flaw::Oversells, 0) => 0,
            (Flaw::DeductsTwice, 0) => 2,
            _ => 1,
        };
        let id = if *flaw == Flaw::RepeatsIds {
            number / 2
        } else {
            number
        };
        (StatusCode::CREATED, Json(json!({"id": id.to_string()})))
    } else {
        (
            StatusCode::CONFLICT,
            Json(json!({"code": "insufficient_stock"})),
        )
    };
    answers.insert(key.into(), answer.clone());
    if *flaw == Flaw::LosesAnswers && number % 3 == 0 {
        unavailable
    } else {
        answer
    }
}
