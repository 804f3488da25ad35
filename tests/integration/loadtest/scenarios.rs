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
