//! Opens the database of each release with today's code. `scripts/record-release` writes the files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Uri};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};
use tokio_util::task::AbortOnDropHandle;

use crate::servers::eventually;
use crate::support::{ADMIN_KEY, Deployment, Instance, Reply};

/// The fixtures grow older every day, and retention must not remove them.
const FOR_EVER: &str = "4000000000";

#[derive(Deserialize)]
struct Read {
    path: String,
    answer: Value,
}

#[derive(Deserialize)]
struct Write {
    client: String,
    key: String,
    method: String,
    path: String,
    body: String,
    status: u16,
    answer: String,
}

type Delivery = (Uri, HeaderMap, String);

struct Upgraded {
    folder: PathBuf,
    api: Instance,
    /// Where the release's webhooks led, and the receiver of this test that replaces it.
    origins: [String; 2],
    deliveries: Arc<Mutex<Vec<Delivery>>>,
    _receiver: AbortOnDropHandle<()>,
    _deployment: Deployment,
}

fn releases() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases");
    let entries = std::fs::read_dir(folder).unwrap();
    let releases: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

impl Upgraded {
    async fn open(folder: PathBuf) -> Self {
        let deliveries = Arc::new(Mutex::new(Vec::new()));
        let log = deliveries.clone();
        let accept = async move |uri: Uri, headers: HeaderMap, body: String| {
            log.lock().unwrap().push((uri, headers, body));
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}/", listener.local_addr().unwrap());
        let app = axum::Router::new().fallback(accept);
        let receiver = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });

        let dump = std::fs::read_to_string(folder.join("database.sql")).unwrap();
        let start = dump.find("http://127.0.0.1:").unwrap();
        let length = "http://".len() + dump[start + "http://".len()..].find('/').unwrap();
        let old_origin = dump[start..=start + length].to_owned();
        let deployment = Deployment::new().await;
        // A connection of its own, as a dump changes the search path.
        let mut db = PgConnection::connect(&deployment.database_url)
            .await
            .unwrap();
        let redirect = format!(
            "UPDATE public.webhooks SET url = '{origin}' || regexp_replace(url, '.*/', '')"
        );
        sqlx::raw_sql(sqlx::AssertSqlSafe(dump + &redirect))
            .execute(&mut db)
            .await
            .unwrap();

        let keys = format!("{ADMIN_KEY},shop:shop-key-0123456789");
        let settings = [
            ("STOCKLOCK_ADMIN_KEYS", keys.as_str()),
            ("STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", "127.0.0.1/32"),
            ("STOCKLOCK_EVENT_RETENTION_SECONDS", FOR_EVER),
            ("STOCKLOCK_KEY_RETENTION_SECONDS", FOR_EVER),
            ("STOCKLOCK_SINK_DISABLE_SECONDS", FOR_EVER),
        ];
        Self {
            folder,
            api: deployment.start_with(&settings).await,
            origins: [old_origin, origin],
            deliveries,
            _receiver: AbortOnDropHandle::new(receiver),
            _deployment: deployment,
        }
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap()
    }

    fn lines<T: DeserializeOwned>(&self, name: &str) -> Vec<T> {
        let parse = |line| serde_json::from_str(line).unwrap();
        self.file(name).lines().map(parse).collect()
    }

    fn recorded(&self, path: &str) -> Vec<Value> {
        let mut reads = self.lines::<Read>("reads.jsonl").into_iter();
        let read = reads.find(|read| read.path == path).unwrap();
        read.answer["data"].as_array().unwrap().clone()
    }

    /// The path of the order with this reference, followed by `action`.
    fn order(&self, reference: &str, action: &str) -> String {
        let orders = self.recorded("/v1/orders");
        let order = orders.iter().find(|it| it["reference"] == reference);
        let id = order.unwrap()["id"].as_str().unwrap();
        format!("/v1/orders/{id}{action}")
    }

    async fn assert_reads_are_as_recorded(&self) {
        for Read { path, mut answer } in self.lines("reads.jsonl") {
            let today = self.api.get(&path).await.expect(200).text;
            let today = today.replace(&self.origins[1], &self.origins[0]);
            if path == "/v1/webhooks" {
                for webhook in answer["data"].as_array_mut().unwrap() {
                    let delivery = webhook["delivery"].as_object_mut().unwrap();
                    // These follow the clock and the relay's lease.
                    delivery.remove("lag_seconds");
                    delivery.retain(|name, value| name != "state" || value == "disabled");
                }
            }
            assert_contains(&serde_json::from_str(&today).unwrap(), &answer, &path);
        }
        self.api.assert_audit_is_clean().await;
    }

    async fn buy(&self, customer: &str, sku: &str, quantity: i64) -> Reply {
        let order = json!({"customer": customer, "items": [{"sku": sku, "quantity": quantity}]});
        self.api.post("/v1/orders", order).await
    }
}

/// Every released field has its released value. Objects may have gained fields.
fn assert_contains(today: &Value, released: &Value, place: &str) {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => {
            for (name, value) in released {
                let place = format!("{place} {name}");
                let field = today.get(name).unwrap_or_else(|| panic!("{place} is gone"));
                assert_contains(field, value, &place);
            }
        }
        (Value::Array(today), Value::Array(released)) => {
            assert_eq!(today.len(), released.len(), "{place}");
            for (index, (today, released)) in today.iter().zip(released).enumerate() {
                assert_contains(today, released, &format!("{place} {index}"));
            }
        }
        _ => assert_eq!(today, released, "{place}"),
    }
}

#[tokio::test]
async fn reads_and_replays_give_the_released_answers() {
    for release in releases() {
        let old = Upgraded::open(release).await;
        old.assert_reads_are_as_recorded().await;

        for write in old.lines::<Write>("writes.jsonl") {
            let api = old
                .api
                .with_key(&format!("{}-key-0123456789", write.client));
            let mut request = api
                .request(write.method.parse().unwrap(), &write.path)
                .header("idempotency-key", &write.key);
            if !write.body.is_empty() {
                request = request
                    .header("content-type", "application/json")
                    .body(write.body.clone());
            }
            let reply = Reply::to(request).await;
            // The API no longer has this field.
            if write.body.contains("shipped_at_count") && reply.status == 422 {
                continue;
            }
            let what = format!("{} {} {}", write.method, write.path, write.body);
            let answer = (reply.status, &reply.text);
            assert_eq!(answer, (write.status, &write.answer), "{what}");
            assert!(reply.is_replay(), "{what}");
        }
        let import = old.api.request(Method::POST, "/v1/imports/stock");
        let import = import.header("content-type", "text/csv");
        let report = Reply::to(import.body(old.file("export.csv"))).await;
        assert_eq!(
            report.expect(200)["unchanged"],
            old.recorded("/v1/stock").len()
        );

        old.assert_reads_are_as_recorded().await;
    }
}

#[tokio::test]
async fn feed_cursors_and_webhooks_go_on_where_they_were() {
    for release in releases() {
        let old = Upgraded::open(release).await;
        let mut events = old.recorded("/v1/events?limit=1000");
        old.api.create("new", 1).await;
        let cursor = events.last().unwrap()["sequence"].as_str().unwrap();
        let page = old.api.get(&format!("/v1/events?after={cursor}")).await;
        let event = page.expect(200)["data"][0].clone();
        assert_eq!(event["subject"], "new");
        assert_eq!(event["sequence"], format!("{:020}", events.len() + 1));
        assert_eq!(event["source"], events[0]["source"]);
        events.push(event.clone());
        assert_contains(
            &json!(old.api.all("/v1/events?limit=7").await),
            &json!(events),
            "feed",
        );

        let delivered = |id: &Value| {
            let deliveries = old.deliveries.lock().unwrap();
            let mut bodies = deliveries.iter();
            bodies
                .find(|(.., body)| body.contains(&id.to_string()))
                .cloned()
        };
        eventually("the new event arrives", async || {
            delivered(&event["id"]).is_some()
        })
        .await;
        let (uri, headers, body) = delivered(&event["id"]).unwrap();
        assert_eq!(uri.path(), "/200");
        let writes = old.lines::<Write>("writes.jsonl");
        let rotation = writes.iter().rfind(|it| it.path.ends_with("/rotate"));
        let rotation: Value = serde_json::from_str(&rotation.unwrap().answer).unwrap();
        let verifier = standardwebhooks::Webhook::new(rotation["secret"].as_str().unwrap());
        verifier.unwrap().verify(body.as_bytes(), &headers).unwrap();

        let mut states = BTreeSet::new();
        for webhook in old.recorded("/v1/webhooks") {
            let path = format!("/v1/webhooks/{}", webhook["id"].as_str().unwrap());
            let replay = format!("{path}/replay");
            old.api.post(&replay, json!({})).await.expect(204);
            for failure in old.recorded(&format!("{path}/failures")) {
                states.insert(failure["state"].as_str().unwrap().to_owned());
                let id = &failure["event"]["id"];
                eventually("a failed event arrives", async || delivered(id).is_some()).await;
            }
        }
        assert_eq!(Vec::from_iter(states), ["parked", "retrying", "waiting"]);
    }
}

#[tokio::test]
async fn customer_limits_count_released_orders() {
    for release in releases() {
        let old = Upgraded::open(release).await;
        // Only `gig` had a limit. Cancelled, expired and refunded units do not count.
        for (customer, sku, limit, left) in [
            ("ann", "gig", None, 4 - 2),
            ("ann", "mug", Some(7), 7 - 3 - 2),
            ("bob", "mug", None, 7 - 1 - 4),
            ("ann", "hall", Some(9), 9 - 2 * 2),
            ("bob", "hall", None, 9 - 3 * 2),
        ] {
            if let Some(limit) = limit {
                let (path, patch) = (
                    format!("/v1/stock/{sku}"),
                    json!({"max_per_customer": limit}),
                );
                old.api.patch(&path, patch).await.expect(200);
            }
            let too_many = old.buy(customer, sku, left + 1).await;
            too_many.expect_problem(409, "limit_exceeded");
            old.buy(customer, sku, left).await.expect(201);
        }
        old.api.assert_audit_is_clean().await;
    }
}

#[tokio::test]
async fn released_orders_can_be_finished() {
    for release in releases() {
        let old = Upgraded::open(release).await;
        let skus = ["mug", "pair", "hall"];
        let mut expected = Vec::new();
        for sku in skus {
            expected.push(old.api.counters(sku).await);
        }
        for (reference, action, body, status) in [
            (
                "held",
                "/confirm",
                json!({"payment_reference": "p"}),
                "confirmed",
            ),
            ("held", "/ship", json!({}), "shipped"),
            ("expired", "/confirm", json!({}), "confirmed"),
            ("confirmed", "/refunds", json!({}), "refunded"),
            ("shipped", "/refunds", json!({"restock": false}), "refunded"),
            ("partly-refunded", "/ship", json!({}), "shipped"),
            (
                "partly-refunded",
                "/refunds",
                json!({"restock": true}),
                "refunded",
            ),
        ] {
            let reply = old.api.post(&old.order(reference, action), body).await;
            assert_eq!(reply.expect(200)["status"], status, "{reference}{action}");
        }
        for (reference, code) in [
            ("paid-too-late", "hold_expired"),
            ("cancelled", "invalid_state"),
        ] {
            let reply = old
                .api
                .post(&old.order(reference, "/confirm"), json!({}))
                .await;
            reply.expect_problem(409, code);
        }

        let returned = old.api.get(&old.order("returned", "")).await;
        assert_eq!(
            returned["items"],
            json!([{"sku": "mug", "quantity": 3, "refunded": 3, "shipped": 3, "returned": 3}])
        );
        assert_eq!(returned["shipments"], json!([returned["shipment"]]));

        // Of total, available, held, sold and shipped.
        let changes = [[-4, 2, -2, -4, -2], [0, 2, 0, -2, 0], [0, 4, 0, -4, 0]];
        for ((sku, before), change) in skus.into_iter().zip(expected).zip(changes) {
            let after: [i64; 5] = std::array::from_fn(|i| before[i] + change[i]);
            assert_eq!(old.api.counters(sku).await, after, "{sku}");
        }
        old.api.assert_audit_is_clean().await;
    }
}
