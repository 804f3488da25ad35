//! Importing an export again.

use serde_json::json;
use stocklock::bulk::{FILE_BYTES_MAX, FILE_ROWS_MAX};

use super::{counts, import, import_with};
use crate::support::{Api, one_instance};

async fn export(api: &Api) -> String {
    api.get("/v1/exports/stock").await.expect(200).text
}

#[tokio::test]
async fn no_column_of_a_stale_export_undoes_a_later_change() {
    let (_deployment, api) = one_instance().await;
    import(&api, "sku,total,choose_from\nany,,hall\nhall,9,\ngig,9,")
        .await
        .expect(200);
    for (sku, change) in [
        ("gig", json!({"paused": true})),
        ("gig", json!({"paused": false})),
        ("gig", json!({"name": "Gig"})),
        ("gig", json!({"max_per_order": 2})),
        ("gig", json!({"max_per_customer": 2})),
        ("gig", json!({"sale_starts_at": "2020-01-01T00:00:00Z"})),
        ("gig", json!({"sale_ends_at": "2200-01-01T00:00:00Z"})),
        (
            "gig",
            json!({"draws_from": [{"sku": "hall", "quantity": 1}]}),
        ),
        ("gig", json!({"low_stock_at": 3})),
        ("any", json!({"choose_from": ["gig", "hall"]})),
    ] {
        let (file, path) = (export(&api).await, format!("/v1/stock/{sku}"));
        let changed = api.patch(&path, change.clone()).await.expect(200);
        import(&api, &file)
            .await
            .expect_problem(409, "stale_export");
        let report = import_with(&api, "skip_bad_rows=true", &file).await;
        assert_eq!(counts(&report), [0, 0, 2], "{change}");
        assert_eq!(api.get(&path).await.json, changed.json);
    }

    // A sale does not outdate an export, and a pause by a short count does.
    let file = export(&api).await.replace("\"Gig\"", "Concert");
    api.buy("hall", 5).await.expect(201);
    assert_eq!(counts(&import(&api, &file).await), [0, 1, 2]);
    assert_eq!(counts(&import(&api, &file).await), [0, 0, 3]);
    import(&api, "sku,on_hand\nhall,1").await.expect(200);
    import(&api, &file)
        .await
        .expect_problem(409, "stale_export");
    api.assert_audit_is_clean().await;

    let (_copy, elsewhere) = one_instance().await;
    assert_eq!(
        counts(&import(&elsewhere, &export(&api).await).await),
        [3, 0, 0]
    );
    assert_eq!(
        elsewhere.get("/v1/stock/any").await["choose_from"],
        json!(["gig", "hall"])
    );
}

#[tokio::test]
async fn a_file_adds_a_pool_to_a_sku_with_sales_only_when_told_to() {
    let (_deployment, api) = one_instance().await;
    import(&api, "sku,total\nhall,1\nadult,5").await.expect(200);
    api.buy("adult", 1).await.expect(201);
    let file = "sku,draws_from\nadult,hall";
    import(&api, file).await.expect_problem(409, "has_sales");
    assert_eq!(
        counts(&import_with(&api, "ignore_earlier_sales=true", file).await),
        [0, 1, 0]
    );
}

#[tokio::test]
async fn an_export_of_the_most_rows_fits_the_size_limit() {
    let (_deployment, api) = one_instance().await;
    api.create("main-hall", 1).await;
    let without = export(&api).await.len();
    let full = json!({
        "sku": "s".repeat(40), "name": "n".repeat(100), "total": 1_000_000, "low_stock_at": 100,
        "max_per_order": 10, "max_per_customer": 10, "draws_from": [{"sku": "main-hall", "quantity": 1}],
        "sale_starts_at": "2030-05-01T19:00:00Z", "sale_ends_at": "2031-05-01T19:00:00Z"
    });
    api.post("/v1/stock", full).await.expect(201);
    let row = export(&api).await.len() - without;
    assert!(
        without + row * FILE_ROWS_MAX <= FILE_BYTES_MAX,
        "a row has {row} bytes"
    );

    // A file of that size gets as far as being read.
    let mut file = vec![b'a'; FILE_BYTES_MAX];
    file[0] = 0xff;
    let reply = super::import_as(&api, "", "text/csv", file).await;
    assert!(reply.expect(422).text.contains("not UTF-8"));
}
