//! A database that stocklock shares with another application, or with another stocklock.

use sqlx::Executor;

use crate::servers::{self, PgBouncer};
use crate::support::{Deployment, Instance};

const SHOP: [(&str, &str); 1] = [("STOCKLOCK_SCHEMA", "shop")];

/// A role with no special rights that owns the database, and the URL with which it connects.
async fn plain_owner(deployment: &Deployment) -> (String, String) {
    let mut url: reqwest::Url = deployment.database_url.parse().unwrap();
    let name = url.path()[1..].to_owned();
    deployment
        .sql(&format!(
            "CREATE ROLE {name} LOGIN PASSWORD 'p'; ALTER DATABASE {name} OWNER TO {name}"
        ))
        .await;
    url.set_username(&name).unwrap();
    url.set_password(Some("p")).unwrap();
    (name, url.into())
}

async fn assert_sells(api: &Instance) {
    api.create("gig", 10).await;
    api.buy("gig", 1).await.expect(201);
    api.get("/readyz").await.expect(200);
    assert_eq!(api.all("/v1/events?type=order.confirmed").await.len(), 1);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_first_start_refuses_foreign_tables_and_a_schema_of_its_own_cures_that() {
    for table in ["orders", "_sqlx_migrations", "installation"] {
        let deployment = Deployment::new().await;
        let (_, url) = plain_owner(&deployment).await;
        deployment
            .sql(&format!("CREATE TABLE {table} (id int)"))
            .await;
        let message = deployment.refusal(&["serve"], &[]).await;
        assert!(
            message.contains(table) && message.contains("STOCKLOCK_SCHEMA"),
            "{message}"
        );
        assert_sells(
            &deployment
                .start_with(&[SHOP[0], ("DATABASE_URL", &url)])
                .await,
        )
        .await;
        let public = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
        assert_eq!(deployment.count(public).await, 1);
    }
}

#[tokio::test]
async fn a_first_start_refuses_a_schema_that_would_share_its_tables() {
    for scope in ["IN SCHEMA public", ""] {
        let deployment = Deployment::new().await;
        let (role, _) = plain_owner(&deployment).await;
        let share = format!("ALTER DEFAULT PRIVILEGES {scope} GRANT SELECT ON TABLES TO {role}");
        deployment.sql(&share).await;
        let message = deployment.refusal(&["serve"], &[]).await;
        assert!(
            message.contains(&role) && message.contains("STOCKLOCK_SCHEMA"),
            "{message}"
        );
        assert_sells(&deployment.start_with(&SHOP).await).await;
    }
}

#[tokio::test]
async fn later_starts_accept_what_a_first_one_refuses() {
    let deployment = Deployment::new().await;
    drop(deployment.start().await);
    deployment
        .sql("CREATE TABLE notes (); ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
        .await;
    assert_sells(&deployment.start().await).await;

    // The user's name comes before `public` in the default search path.
    deployment.sql("CREATE SCHEMA stocklock").await;
    let audit = deployment.command(&["audit"]).output().await.unwrap();
    assert!(audit.status.success(), "{audit:?}");
}

#[tokio::test]
async fn two_schemas_share_nothing_and_every_command_keeps_to_its_own() {
    let deployment = Deployment::new().await;
    let message = deployment.refusal(&["export"], &SHOP).await;
    assert!(message.contains("no schema shop"), "{message}");
    let message = deployment.refusal(&["serve", "--schema=a\"b"], &[]).await;
    assert!(message.contains("STOCKLOCK_SCHEMA must be"), "{message}");

    // `order` is a reserved word.
    let settings = [
        ("STOCKLOCK_SCHEMA", "order"),
        ("STOCKLOCK_EVENT_STREAM", "other"),
    ];
    let (shop, other) = tokio::join!(
        deployment.start_with(&SHOP),
        deployment.start_with(&settings)
    );
    assert_sells(&shop).await;
    let mut blocker = deployment.db.begin().await.unwrap();
    blocker.execute("LOCK TABLE shop.stock").await.unwrap();
    let (waiting, ()) = tokio::join!(shop.buy("gig", 1), async {
        assert_sells(&other).await;
        blocker.rollback().await.unwrap();
    });
    assert!([201, 503].contains(&waiting.status));
    assert_eq!(other.metric("lock_contended_total").await, 0.0);

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "sku,total\nmug,5\n").unwrap();
    for (arguments, printed) in [
        (&["import", file.path().to_str().unwrap()][..], "1 created"),
        (&["export"], "mug"),
        (&["audit"], "ok"),
    ] {
        let output = deployment
            .command(arguments)
            .envs(SHOP)
            .output()
            .await
            .unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(printed),
            "{output:?}"
        );
    }
    shop.get("/v1/stock/mug").await.expect(200);
    other.get("/v1/stock/mug").await.expect(404);
}

#[tokio::test]
async fn through_pgbouncer_the_schema_must_be_the_roles_own() {
    let (deployment, postgres) = (Deployment::new().await, servers::shared_postgres().await);
    let pgbouncer = PgBouncer::start(postgres).await;
    let pooled = pgbouncer.pooled(&deployment.database_url);
    let message = deployment
        .refusal(&["serve"], &[SHOP[0], ("DATABASE_URL", &pooled)])
        .await;
    assert!(
        message.contains("ALTER ROLE stocklock SET search_path = \"shop\""),
        "{message}"
    );
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname IN ('public', 'shop')";
    assert_eq!(deployment.count(tables).await, 0);

    // Only in this database, as other tests use the same role.
    deployment
        .sql(
            "DO $$ BEGIN EXECUTE format(
                'ALTER ROLE stocklock IN DATABASE %I SET search_path = shop', current_database());
            END $$",
        )
        .await;
    let restarted = PgBouncer::start(postgres).await;
    let pooled = restarted.pooled(&deployment.database_url);
    assert_sells(
        &deployment
            .start_with(&[SHOP[0], ("DATABASE_URL", &pooled)])
            .await,
    )
    .await;
    assert_eq!(
        deployment.count("SELECT count(*) FROM shop.orders").await,
        1
    );
}
