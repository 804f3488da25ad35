mod counts;
mod exports;
mod races;
mod shop_files;

use reqwest::Method;
use serde_json::{Value, json};

use crate::servers::eventually;
use crate::support::{Api, Reply, one_instance};

async fn import_as(api: &Api, query: &str, content_type: &str, file: impl Into<Vec<u8>>) -> Reply {
    let request = api.request(Method::POST, &format!("/v1/imports/stock{query}"));
    Reply::to(
        request
            .header("content-type", content_type)
            .body(file.into()),
    )
    .await
}

async fn import(api: &Api, file: &str) -> Reply {
    import_as(api, "", "text/csv", file).await
}

async fn import_with(api: &Api, query: &str, file: &str) -> Reply {
    import_as(api, &format!("?{query}"), "text/csv", file).await
}

fn rows_of(notes: &Value) -> Vec<u64> {
    let notes = notes.as_array().unwrap().iter();
    notes.map(|note| note["row"].as_u64().unwrap()).collect()
}

fn counts(report: &Reply) -> [i64; 3] {
    ["created", "updated", "unchanged"].map(|field| {
        report[field]
            .as_i64()
            .unwrap_or_else(|| panic!("{}", report.text))
    })
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let (_deployment, api) = one_instance().await;
    let clean = "sku,name,total,paused\n007,\"Café, large\",1200,true\nb,,5,false\n";
    assert_eq!(
        counts(&import_as(&api, "?dry_run=true", "text/csv", clean).await),
        [2, 0, 0]
    );
    assert_eq!(counts(&import(&api, clean).await), [2, 0, 0]);
    assert_eq!(api.get("/v1/stock/007").await["name"], "Café, large");

    for file in [
        "\u{feff}SKU;Name;Total;Paused\r\n007;Café, large;1 200;WAHR\r\nb;;5,0;FALSCH\r\n",
        "Stock, May\n\n Total \tsku\tNAME\n\t\t\n1200\t 007 \tCafé, large\n\n5\tb\t",
        "sep=;\rsku;total;Max per order;\r007;1200;;\rb;5\r",
    ] {
        assert_eq!(counts(&import(&api, file).await), [0, 0, 2], "{file}");
    }
    for (twins, mangled) in [("007", "7"), ("caf\u{e9}", "cafe\u{301}")] {
        import(&api, &format!("sku,name,total\n{twins}, Café ,1200"))
            .await
            .expect(200);
        let refusal = import(&api, &format!("sku,total\n{mangled},1"))
            .await
            .expect(422);
        assert!(refusal.text.contains("differs from"), "{}", refusal.text);
    }
    assert_eq!(api.get("/v1/stock/007").await["name"], "Café");
    import(&api, clean).await.expect(200);
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(
        counts(&import_as(&api, "", "text/csv", utf16).await),
        [0, 0, 2]
    );
    let legacy = b"sku;name\n007;Caf\xe9, large\n";
    assert_eq!(
        counts(&import_as(&api, "", "text/csv; charset=windows-1252", legacy).await),
        [0, 0, 1]
    );
    import_as(&api, "", "text/csv", legacy)
        .await
        .expect_problem(422, "invalid_request");
    assert_eq!(
        import(&api, "sku,total,Colour,sold\nb,5,red,3").await["ignored_columns"],
        json!(["Colour", "sold"])
    );
}

#[tokio::test]
async fn a_fault_names_its_row_and_column_and_nothing_is_imported() {
    let (_deployment, api) = one_instance().await;
    for (last_row, column, cause) in [
        ("b,\"1,200\",,", "total", "ambiguous"),
        ("b,1,200,,x", "sale_starts_at", "ambiguous"),
        ("b,1,,,x", "cell 5", "more cells"),
        ("b,1,01/02/2030,", "sale_starts_at", "ambiguous"),
        ("a,2,,", "sku", "duplicate of row 3"),
        ("4.00638E+12,2,,", "sku", "rounded"),
        ("Total:,2,,", "sku", "row of sums"),
        (",2,,", "sku", "is empty"),
        ("b,1.2E+04,,", "total", "rounded"),
        ("b,,,", "total", "required"),
        ("b,1,,nowhere", "draws_from", "no SKU nowhere"),
        ("\"b,1,,\r\nc,1,,", "sku", "control"),
    ] {
        let file =
            format!("Title\r\nsku,total,sale_starts_at,draws_from\r\na,1,,\r\n\r\n{last_row}\r\n");
        let reply = import(&api, &file)
            .await
            .expect_problem(422, "invalid_request");
        let error = &reply["errors"][0];
        let is_named = error["row"] == 5
            && error["column"] == column
            && error["detail"].as_str().unwrap().contains(cause);
        assert!(is_named, "{last_row}: {error}");
    }
    assert!(
        import(&api, "sku,total,name\na,1,\"open\nb,1,x\n")
            .await
            .expect(422)
            .text
            .contains("never closed")
    );
    assert!(
        import(&api, "item,count\na,1\n")
            .await
            .expect(422)
            .text
            .contains("no header row")
    );
    assert_eq!(api.get("/v1/stock").await["data"], json!([]));
}

#[tokio::test]
async fn an_export_round_trips_runs_no_formula_and_cannot_undo_a_restock() {
    let (deployment, api) = one_instance().await;
    api.create("zone", 50).await;
    let awkward = json!({
        "sku": "=cmd()", "name": "'@a;\"b\"\nc ", "total": 9, "max_per_order": 2, "paused": true,
        "sale_ends_at": "2031-01-01T00:00:00.123456Z", "draws_from": [{"sku": "zone", "quantity": 2}]
    });
    api.post("/v1/stock", awkward).await.expect(201);
    let export = api.get("/v1/exports/stock").await.expect(200).text;
    let mut records = csv::Reader::from_reader(export.as_bytes()).into_records();
    assert!(records.all(|record| {
        record
            .unwrap()
            .iter()
            .all(|cell| !cell.starts_with(['=', '+', '-', '@']))
    }));

    let (copy, elsewhere) = one_instance().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        deployment
            .command(&["export"])
            .output()
            .await
            .unwrap()
            .stdout,
    )
    .unwrap();
    let imported = copy
        .command(&["import", file.path().to_str().unwrap()])
        .output()
        .await
        .unwrap();
    assert!(
        String::from_utf8_lossy(&imported.stdout).starts_with("2 rows: 2 created"),
        "{imported:?}"
    );
    assert_eq!(
        elsewhere.get("/v1/stock").await.json,
        api.get("/v1/stock").await.json
    );

    api.buy("zone", 5).await.expect(201);
    assert_eq!(counts(&import(&api, &export).await), [0, 0, 2]);
    api.post("/v1/stock/zone/adjustments", json!({"delta": 10}))
        .await
        .expect(200);
    assert_eq!(
        import(&api, &export)
            .await
            .expect_problem(409, "total_changed")["errors"][0]["column"],
        "expected_total"
    );
    import(&api, "sku,total\nzone,4")
        .await
        .expect_problem(409, "below_committed");
    assert_eq!(counts(&import(&api, "sku,total\nzone,70").await), [0, 1, 0]);
    assert_eq!(api.counters("zone").await, [70, 65, 0, 5, 0]);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_import_under_way_does_not_stall_skus_that_it_leaves_unchanged() {
    let (deployment, api) = one_instance().await;
    import(&api, "sku,total\ngig,10\nchanged,1")
        .await
        .expect(200);
    // Holds the import still, once it has its locks.
    deployment.sql("
        CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER pause BEFORE INSERT ON stock FOR EACH ROW WHEN (NEW.sku = 'new') EXECUTE FUNCTION pause()").await;
    let mut blocker = deployment.db.begin().await.unwrap();
    sqlx::query("SELECT pg_advisory_xact_lock(1)")
        .execute(&mut *blocker)
        .await
        .unwrap();
    let meanwhile = async {
        let waiting = "SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
                       WHERE NOT granted AND datname = current_database()";
        eventually("the import waits", async || {
            deployment.count(waiting).await > 0
        })
        .await;
        let sale = async {
            let is_deferred = async || api.metric("queue_depth").await == 2.0;
            eventually(
                "the requests that need the import's locks wait",
                is_deferred,
            )
            .await;
            api.buy("gig", 1).await.expect(201);
            blocker.rollback().await.unwrap();
        };
        tokio::join!(api.buy("changed", 5), api.create("other", 1), sale).0
    };
    let (report, deferred) = tokio::join!(
        import(&api, "sku,total,draws_from\ngig,10,\nchanged,5,\nnew,1,gig"),
        meanwhile
    );
    assert_eq!((counts(&report), deferred.status), ([1, 1, 1], 201));
    api.assert_audit_is_clean().await;
}
