//! Invented files with the headings that shop systems export.

use serde_json::{Value, json};

use super::{counts, import, import_with, rows_of};
use crate::support::{ADMIN_KEY, Api, one_instance, stocklock};

async fn field(api: &Api, sku: &str, name: &str) -> Value {
    api.get(&format!("/v1/stock/{sku}")).await.expect(200)[name].clone()
}

#[tokio::test]
async fn the_quantity_column_is_found_and_named_in_the_report() {
    let (_deployment, api) = one_instance().await;
    api.post(
        "/v1/stock",
        json!({"sku": "pen", "name": "Pen", "total": 1, "max_per_order": 3}),
    )
    .await
    .expect(201);
    let files = [
        ("sku,quantity\npen,#", "quantity"),
        ("SKU,Name,Stock\npen,Pen,#", "Stock"),
        ("name,sku,stockOnHand,max_per_order\n,pen,#,", "stockOnHand"),
        ("Qty;On hand;On hand value;SKU\n1;#,00;9,50;pen", "On hand"),
        (
            "ID,Type,SKU,Name,\"In stock?\",Stock,\"Low stock amount\"\n7,simple,pen,Pen,1,#,2",
            "Stock",
        ),
        (
            "Handle,Variant SKU,Variant Grams,Variant Inventory Qty\npen,pen,9,#",
            "Variant Inventory Qty",
        ),
        (
            "Product Title,Variant SKU,Variant Inventory Quantity\nPen,pen,#",
            "Variant Inventory Quantity",
        ),
        (
            "Internal Reference,Quantity On Hand,Forecasted Quantity\npen,#.0,99.0",
            "Quantity On Hand",
        ),
        (
            "id,variant sku,main (warehouse quantity)\nUHJ,pen,#",
            "main (warehouse quantity)",
        ),
        (
            "Item Name,SKU,Current Quantity Kiosk,New Quantity Kiosk\nPen,pen,1,#",
            "New Quantity Kiosk",
        ),
        (
            "SKU,On hand (current),On hand (new)\npen,#,",
            "On hand (current)",
        ),
        (
            "SKU,On hand (current),On hand (new)\npen,-4,#",
            "On hand (new)",
        ),
        (
            "sku,store_view_code,qty,min_qty,Version\npen,,#.0000,0.0000,v2\npen,de,,,",
            "qty",
        ),
    ];
    for (units, (file, heading)) in (10..).zip(files) {
        let report = import(&api, &file.replace('#', &units.to_string())).await;
        assert_eq!(counts(&report), [0, 1, 0], "{file}");
        let read_as = report["read_as"].as_array().unwrap();
        assert!(
            read_as.contains(&json!({"heading": heading, "column": "on_hand"})),
            "{read_as:?}"
        );
        assert_eq!(field(&api, "pen", "on_hand").await, units, "{file}");
    }
    assert_eq!(field(&api, "pen", "name").await, "Pen");
    assert_eq!(field(&api, "pen", "max_per_order").await, 3);

    let report = import(&api, "sku,total,On hand,Qty\npen,5,1,2").await;
    assert_eq!(report["ignored_columns"], json!(["On hand", "Qty"]));
    assert_eq!(field(&api, "pen", "total").await, 5);
    import(&api, "Variant SKU,Qty\n'007,1").await.expect(200);
    assert_eq!(field(&api, "007", "total").await, 1);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_header_that_leaves_doubt_is_refused_with_its_headings() {
    let (_deployment, api) = one_instance().await;
    api.create("pen", 1).await;
    for (query, file, words) in [
        (
            "",
            "Artikelnummer;Bestand\npen;5",
            &["Artikelnummer", "Bestand", "column=sku:"][..],
        ),
        (
            "",
            "SKU;Bestand\npen;5",
            &["Bestand", "column=on_hand:", "ignore_unknown"],
        ),
        (
            "",
            "SKU,Name,Lager\npen,Pen,5",
            &["Lager", "--column on_hand="],
        ),
        (
            "",
            "SKU,Name,Available\npen,Pen,5",
            &["Available", "no quantity column"],
        ),
        ("", "sku,Qty,Stock\npen,5,6", &["Qty", "Stock"]),
        (
            "",
            "sku,On hand,Qty on hand\npen,5,6",
            &["On hand", "Qty on hand"],
        ),
        (
            "",
            "sku,New Quantity A,New Quantity B\npen,5,6",
            &["Quantity A", "Quantity B"],
        ),
        (
            "",
            "sku,total,Total\npen,5,6",
            &["could be the column total"],
        ),
        (
            "",
            "sku,total,on_hand\npen,5,6",
            &["either total or on_hand"],
        ),
        ("column=on_hand:Menge", "sku,Qty\npen,5", &["Menge", "Qty"]),
        (
            "column=held:Qty",
            "sku,Qty\npen,5",
            &["held:Qty", "on_hand"],
        ),
        (
            "column=on_hand:a&column=on_hand:b",
            "sku,a,b\npen,5,6",
            &["twice"],
        ),
        (
            "counted_at=now",
            "sku,total\npen,5",
            &["counted_at", "on_hand"],
        ),
        (
            "counted_at=1/2/2020",
            "sku,Qty\npen,5",
            &["counted_at", "ambiguous"],
        ),
        (
            "skip_bad_rows=true",
            "sku,Qty,name\npen,5,\"a\nink,1,b",
            &["never closed"],
        ),
    ] {
        let reply = import_with(&api, query, file).await;
        let reply = reply.expect_problem(422, "invalid_request");
        assert!(
            words.iter().all(|word| reply.text.contains(word)),
            "{}",
            reply.text
        );
    }
    let endless = format!("sku,Qty\npen,{}", ",".repeat(5 << 20));
    import(&api, &endless)
        .await
        .expect_problem(413, "too_large");
    assert_eq!(field(&api, "pen", "version").await, 1);

    let named = "column=sku:artikelnummer&column=on_hand:Bestand&column=location:";
    let file = "Artikelnummer;Bestand;Stock;Total;Location\npen;5;6;9,50;A1";
    assert_eq!(counts(&import_with(&api, named, file).await), [0, 1, 0]);
    let report = import_with(&api, "ignore_unknown=true", "SKU,Name,Lager\npen,Pen,9").await;
    assert_eq!(counts(&report), [0, 1, 0]);
    assert_eq!(counts(&import(&api, "sku,name\npen,Biro").await), [0, 1, 0]);
    assert_eq!(field(&api, "pen", "total").await, 5);
}

const BY_LOCATION: &str = "\
Handle,Title,SKU,Location,Available,On hand (current),On hand (new)
mug,Mug,mug,Paris,-1,3,
mug,Mug,mug,Berlin,4,4,6
mug,Mug,mug,Rome,not stocked,not stocked,
cap,Cap,cap,Paris,-2,-2,
card,Card,,Paris,1,1,
card,Card,,Berlin,not stocked,not stocked,
pen,Pen,pen,Paris,9,9,
ink,Ink,ink,Paris,1,1,
ink,Ink,ink,Paris,2,2,
";

#[tokio::test]
async fn locations_make_choices_and_bad_rows_can_be_skipped() {
    let (_deployment, api) = one_instance().await;
    api.create("pen", 2).await;
    let refusal = import(&api, BY_LOCATION).await.expect(422);
    assert_eq!(rows_of(&refusal["errors"]), [5, 6, 10]);

    let dry = import_with(&api, "skip_bad_rows=true&dry_run=true", BY_LOCATION).await;
    assert_eq!(api.all("/v1/stock?limit=9").await.len(), 1);
    let mut report = import_with(&api, "skip_bad_rows=true", BY_LOCATION).await;
    assert_eq!(counts(&report), [2, 0, 0]);
    assert_eq!(rows_of(&report["skipped"]), [4, 5, 6, 7, 8, 9, 10]);
    let detail = report["skipped"][4]["detail"].as_str().unwrap();
    assert!(detail.contains("pen has stock of its own"), "{detail}");
    assert_eq!(report["choices"], 1);
    report.json["dry_run"] = true.into();
    assert_eq!(report.json, dry.json);
    let skus = api.all("/v1/stock?limit=9").await;
    let skus: Vec<_> = skus
        .iter()
        .map(|it| json!([it["sku"], it["on_hand"]]))
        .collect();
    assert_eq!(
        json!(skus),
        json!([["mug", 9], ["mug@Berlin", 6], ["mug@Paris", 3], ["pen", 2]])
    );
    assert_eq!(field(&api, "mug", "version").await, 1);

    let more = "source_code,sku,status,quantity\nOslo,mug,1,1.0000\nParis,mug,1,3.0000";
    assert_eq!(counts(&import(&api, more).await), [1, 0, 1]);
    assert_eq!(counts(&import(&api, more).await), [0, 0, 2]);
    let members = json!(["mug@Paris", "mug@Berlin", "mug@Oslo"]);
    assert_eq!(field(&api, "mug", "choose_from").await, members);
    for (row, cause) in [
        ("mug,berlin,6", "letter case"),
        ("mug,,6", "is a choice"),
        ("4.00638E+12,Paris,1", "rounded"),
    ] {
        let refusal = import(&api, &format!("sku,location,qty\n{row}")).await;
        assert!(refusal.expect(422).text.contains(cause), "{row}");
    }
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn the_command_takes_the_options_and_names_its_target() {
    let (deployment, api) = one_instance().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut arguments = vec!["import", file.path().to_str().unwrap(), "--skip-bad-rows"];
    arguments.extend([
        "--column",
        "sku=Art.-Nr.",
        "--column",
        "on_hand=Stück & Rest",
    ]);
    arguments.extend(["--counted-at", "2020-05-01 19:00+02:00"]);
    let mut through_service = stocklock(&arguments);
    through_service.args(["--url", &api.url, "--api-key", ADMIN_KEY]);
    let database = deployment.database_url.split(['/', '?']).nth(3).unwrap();
    for (sku, mut command, target) in [
        (
            "pen",
            through_service,
            format!("the service at {}.", api.url),
        ),
        (
            "ink",
            deployment.command(&arguments),
            format!("the database {database} at "),
        ),
    ] {
        std::fs::write(&file, format!("Art.-Nr.;Stück & Rest\n{sku};5\ncap;-1")).unwrap();
        let output = command.output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        for part in [
            "2 rows: 1 created",
            "\"Stück & Rest\" as on_hand",
            "row 3, on_hand: is -1",
            &target,
        ] {
            assert!(text.contains(part), "{part}: {text}");
        }
        assert_eq!(field(&api, sku, "on_hand").await, 5);
    }
    let refused = deployment.command(&arguments[..2]).output().await.unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("--column sku="));
}
