use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_KEY, CHECKOUT_KEY, Deployment, METRICS_KEY, READ_KEY, Reply, one_instance, order_of,
};

const OPEN: [&str; 2] = ["/healthz", "/readyz"];
const FOR_CHECKOUT: [&str; 10] = [
    "edit_order",
    "run_commands",
    "list_stock",
    "get_stock",
    "place_order",
    "place_batch",
    "get_order",
    "confirm_order",
    "extend_order",
    "cancel_order",
];

/// What support staff need. Webhooks, sinks and the audit are not among them.
fn is_for_readers(method: &Method, template: &str) -> bool {
    let closed = ["/v1/webhooks", "/v1/sinks", "/v1/audit"];
    method == Method::GET && !closed.iter().any(|root| template.starts_with(root))
}

#[tokio::test]
async fn every_route_in_the_spec_asks_for_the_right_key() {
    let (_deployment, api) = one_instance().await;
    let stranger = api.with_key("not-a-key-0123456789");
    let spec = stranger.get("/openapi.json").await.expect(200);
    let mut walked = 0;
    for (template, item) in spec["paths"].as_object().unwrap() {
        let path = template
            .replace("{id}", &uuid::Uuid::nil().to_string())
            .replace(['{', '}'], "");
        for (method, operation) in item.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let call = |key| Reply::to(api.with_key(key).request(method.clone(), &path));
            if OPEN.contains(&template.as_str()) {
                call("").await.expect(200);
                continue;
            }
            assert_eq!(
                call("").await.expect_problem(401, "unauthorized").headers["www-authenticate"],
                "Bearer"
            );
            call("not-a-key-0123456789")
                .await
                .expect_problem(401, "unauthorized");
            let for_checkout = FOR_CHECKOUT.contains(&operation["operationId"].as_str().unwrap());
            let mut security = vec![json!({"api_key": ["admin"]})];
            for (role, key, may) in [
                ("checkout", CHECKOUT_KEY, for_checkout),
                ("read", READ_KEY, is_for_readers(&method, template)),
                ("metrics", METRICS_KEY, template == "/metrics"),
            ] {
                let status = call(key).await.status;
                assert_ne!(status, 401);
                assert_eq!(status != 403, may, "{role}: {method} {path}");
                security.extend(may.then(|| json!({"api_key": [role]})));
            }
            assert_eq!(
                operation["security"],
                json!(security[usize::from(for_checkout)..])
            );
            assert!(
                ![401, 403, 405].contains(&call(ADMIN_KEY).await.status),
                "{method} {path}"
            );
            walked += 1;
        }
    }
    assert!(walked >= 20);
    assert_eq!(
        spec["components"]["schemas"]["EventType"]["enum"][0],
        "order.held"
    );
    stranger.get("/docs/").await.expect(200);
    stranger.get("/").await.expect(200);
}

#[tokio::test]
async fn the_status_names_the_role_and_hides_webhooks_from_a_read_key() {
    let deployment = Deployment::new().await;
    let api = deployment
        .start_with(&[("STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", "127.0.0.0/8")])
        .await;
    let hook = json!({"url": format!("{}/secret-path", api.url)});
    let hook = api.post("/v1/webhooks", hook).await.expect(201);
    let (id, reader) = (hook["id"].as_str().unwrap(), api.with_key(READ_KEY));
    for (path, sign) in [("/v1/status", id), ("/metrics", "sink=\"webhook")] {
        assert!(api.get(path).await.text.contains(sign));
        let seen = reader.get(path).await.expect(200).text;
        assert!(seen.contains("redis") && !seen.contains(sign) && !seen.contains("secret-path"));
    }
    assert_eq!(api.get("/v1/status").await["role"], "admin");
    assert_eq!(reader.get("/v1/status").await["role"], "read");
}

#[tokio::test]
async fn json_logs_have_the_request_id_and_the_traceparent_as_plain_text() {
    let (deployment, log) = (
        Deployment::new().await,
        tempfile::NamedTempFile::new().unwrap(),
    );
    let mut command = deployment.command(&["serve", "--log=stocklock=debug", "--log-format=json"]);
    command.stderr(log.reopen().unwrap());
    let api = crate::support::Instance::start(command).await;
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let request = || api.request(Method::GET, "/healthz");
    Reply::to(request().header("x-request-id", "plain")).await;
    Reply::to(
        request()
            .header("x-request-id", "traced")
            .header("traceparent", traceparent),
    )
    .await;
    let log = std::fs::read_to_string(log).unwrap();
    let spans: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["span"].take())
        .filter(|span| span["name"] == "request")
        .map(|span| json!([span["id"], span["traceparent"]]))
        .collect();
    assert_eq!(
        spans,
        [json!(["plain", null]), json!(["traced", traceparent])]
    );
}

#[tokio::test]
async fn an_optional_body_is_not_nullable_in_the_spec() {
    let (_deployment, api) = one_instance().await;
    let spec = api.get("/openapi.json").await;
    assert_eq!(
        spec["paths"]["/v1/orders/{id}/confirm"]["post"]["requestBody"],
        json!({"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Confirmation"}}}})
    );
}

#[tokio::test]
async fn bad_input_gets_a_problem_that_names_its_cause() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    let with = |field: &str, value: Value| {
        let mut order = order_of("gig", 1);
        order[field] = value;
        order.to_string()
    };
    for (body, status, code, cause) in [
        ("{".into(), 400, "malformed_request", "not JSON"),
        (String::new(), 400, "malformed_request", "not JSON"),
        ("[]".into(), 422, "invalid_request", "object"),
        (
            with("hold_secs", json!(5)),
            422,
            "invalid_request",
            "hold_secs",
        ),
        (
            with("hold_seconds", json!(1_209_601)),
            422,
            "invalid_request",
            "hold_seconds",
        ),
        (
            with("customer", json!("a\0b")),
            422,
            "invalid_request",
            "customer",
        ),
        (
            with("reference", json!("x".repeat(256))),
            422,
            "invalid_request",
            "reference",
        ),
        (
            with("items", json!([["gig", 1]])),
            422,
            "invalid_request",
            "items[0]",
        ),
        (with("items", json!([])), 422, "invalid_request", "items"),
        (
            with(
                "items",
                json!(vec![json!({"sku": "gig", "quantity": 1}); 101]),
            ),
            422,
            "invalid_request",
            "items",
        ),
        (
            order_of("gig", -1).to_string(),
            422,
            "invalid_request",
            "items[0].quantity",
        ),
        (
            order_of("gig", i64::MAX).to_string(),
            422,
            "invalid_request",
            "items[0].quantity",
        ),
        (
            order_of(" gig", 1).to_string(),
            422,
            "invalid_request",
            "items[0].sku",
        ),
        (
            format!(
                r#"{{"items":{}{}}}"#,
                "[".repeat(100_000),
                "]".repeat(100_000)
            ),
            422,
            "invalid_request",
            "items",
        ),
        (
            with("reference", json!("x".repeat(300_000))),
            413,
            "too_large",
            "bytes",
        ),
    ] {
        let request = api
            .request(Method::POST, "/v1/orders")
            .header("idempotency-key", "k");
        let reply = Reply::to(
            request
                .header("content-type", "application/json")
                .body(body),
        )
        .await;
        assert!(
            reply.expect_problem(status, code)["detail"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{cause}"
        );
    }
    let post = || api.request(Method::POST, "/v1/orders");
    Reply::to(post().json(&order_of("gig", 1)))
        .await
        .expect_problem(400, "idempotency_key_required");
    Reply::to(post().header("idempotency-key", "k").body("{}"))
        .await
        .expect_problem(415, "unsupported_media_type");
    api.post_keyed("/v1/orders", &"k".repeat(256), order_of("gig", 1))
        .await
        .expect_problem(400, "malformed_request");
    Reply::to(api.request(Method::PUT, "/v1/orders"))
        .await
        .expect_problem(405, "method_not_allowed");
    api.post("/v1/orders?dry_run=true", order_of("gig", 1))
        .await
        .expect_problem(422, "invalid_request");
    api.patch(
        "/v1/stock/gig",
        json!({"sale_ends_at": "9999-12-31T23:59:60Z"}),
    )
    .await
    .expect_problem(422, "invalid_request");
    for path in [
        "/nowhere",
        "/docs/nowhere",
        "/v1/orders/17",
        "/v1/stock/%00",
        "/v1/stock/%ff",
    ] {
        api.get(path).await.expect_problem(404, "not_found");
    }
    assert_eq!(api.counters("gig").await, [10, 10, 0, 0, 0]);
}

#[tokio::test]
async fn a_request_id_is_echoed_or_made_and_writes_are_counted() {
    let (_deployment, api) = one_instance().await;
    let echoed = Reply::to(
        api.request(Method::GET, "/healthz")
            .header("x-request-id", "abc"),
    )
    .await;
    assert_eq!(echoed.headers["x-request-id"], "abc");
    assert!(
        api.buy("none", 1)
            .await
            .headers
            .contains_key("x-request-id")
    );
    assert!(
        api.get("/metrics")
            .await
            .text
            .contains(r#"stocklock_commands_total{command="place",result="unknown_sku"} 1"#)
    );
}

#[tokio::test]
async fn serve_says_why_it_will_not_start_and_shows_no_secret() {
    let deployment = Deployment::new().await;
    let refusal = async |settings: &[(&str, &str)]| {
        let output = deployment
            .command(&["serve"])
            .envs(settings.iter().copied())
            .output()
            .await
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && !message.contains("hunter2"),
            "{message}"
        );
        message
    };
    assert!(
        refusal(&[
            ("STOCKLOCK_ADMIN_KEYS", ""),
            ("STOCKLOCK_CHECKOUT_KEYS", ""),
            ("STOCKLOCK_READ_KEYS", ""),
            ("STOCKLOCK_METRICS_KEYS", "")
        ])
        .await
        .contains("no API key")
    );
    assert!(
        refusal(&[("STOCKLOCK_ADMIN_KEYS", "hunter2")])
            .await
            .contains("shorter than 16")
    );
    let unnamed = "hunter2-0123456789,hunter2-9876543210";
    assert!(
        refusal(&[("STOCKLOCK_CHECKOUT_KEYS", unnamed)])
            .await
            .contains("`checkout:OLD,checkout:NEW`")
    );
    let nobody_listens = format!(
        "postgres://u:hunter2@127.0.0.1:{}/x",
        stocklock::embedded::free_port().unwrap()
    );
    let message = refusal(&[("DATABASE_URL", &nobody_listens)]).await;
    assert!(message.contains("cannot connect"), "{message}");
    assert_eq!(message.matches("refused").count(), 1, "{message}");
    let mut no_database: reqwest::Url = deployment.database_url.parse().unwrap();
    no_database.set_path("absent");
    let message = refusal(&[("DATABASE_URL", no_database.as_str())]).await;
    assert_eq!(message.matches("does not exist").count(), 1, "{message}");
    assert!(message.contains("does not exist. Create it"), "{message}");
    assert!(
        refusal(&[("REDIS_URL", "hunter2")])
            .await
            .contains("REDIS_URL")
    );

    let running = deployment.start().await;
    assert!(
        refusal(&[(
            "STOCKLOCK_LISTEN",
            running.url.trim_start_matches("http://")
        )])
        .await
        .contains("--listen")
    );
    deployment.sql("ALTER TABLE ledger RENAME TO gone").await;
    assert_eq!(
        deployment.refusal(&["audit"], &[]).await,
        "stocklock: relation \"ledger\" does not exist\n"
    );
    deployment
        .sql("INSERT INTO _sqlx_migrations VALUES (9999, 'future', now(), true, '', 0)")
        .await;
    assert!(refusal(&[]).await.contains("newer than this binary"));
}
