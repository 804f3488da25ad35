use super::{loadtest, report};
use crate::support::{ADMIN_KEY, Deployment};

#[tokio::test]
async fn the_service_passes_every_scenario() {
    let deployment = Deployment::new().await;
    let [one, other] = deployment.start_two().await;
    let without_a_key = loadtest(&one.url, &[]).await;
    assert!(String::from_utf8_lossy(&without_a_key.stderr).contains("needs an admin key"));

    let common = [
        "--url",
        &other.url,
        "--api-key",
        ADMIN_KEY,
        "--concurrency=32",
        "--json",
    ];
    let runs: [(&[&str], Option<u64>); 6] = [
        (&["--stock=100", "--buyers=100"], Some(100)),
        (&["--stock=50", "--rate=500"], Some(50)),
        (&["--stock=50", "--scenario=retry-storm"], Some(50)),
        (&["--stock=50", "--scenario=holds"], None),
        (&["--stock=10", "--skus=10", "--scenario=many-skus"], None),
        (&["--stock=10", "--skus=10", "--scenario=carts"], None),
    ];
    for (flags, orders) in runs {
        let output = loadtest(&one.url, &[flags, &common].concat()).await;
        let report = report(&output);
        assert!(output.status.success(), "{report:#}");
        let placed = report["orders"].as_u64().unwrap();
        assert!(
            orders.map_or(placed > 0, |orders| placed == orders),
            "{report:#}"
        );
    }
}

#[tokio::test]
async fn webhooks_get_no_test_order_unless_a_flag_allows_it() {
    let deployment = Deployment::new().await;
    let api = deployment
        .start_with(&[("STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", "127.0.0.0/8")])
        .await;
    let receiver = super::mock::serve(axum::Router::new().fallback(async || "")).await;
    api.post("/v1/webhooks", serde_json::json!({"url": receiver}))
        .await
        .expect(201);
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("old"), folder.path().join("new"));
    std::fs::write(&old, "the last report").unwrap();
    let flags = ["--api-key", ADMIN_KEY, "--stock=5", "--html"];
    for page in [&old, &new] {
        let output = loadtest(&api.url, &[&flags[..], &[page.to_str().unwrap()]].concat()).await;
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("--allow-webhooks"));
    }
    assert_eq!(deployment.count("SELECT count(*) FROM stock").await, 0);
    assert_eq!(std::fs::read_to_string(&old).unwrap(), "the last report");
    assert!(!new.exists());

    let allowed = [old.to_str().unwrap(), "--allow-webhooks"];
    let output = loadtest(&api.url, &[&flags[..], &allowed].concat()).await;
    assert!(output.status.success(), "{output:?}");
    assert!(
        std::fs::read_to_string(&old)
            .unwrap()
            .starts_with("<!doctype")
    );
}
