//! TLS to Postgres and Redis, with certificates checked.

use std::path::{Path, PathBuf};

use stocklock::embedded::{Account, Folder, Options, Postgres, Redis, free_port};

use crate::servers::eventually;
use crate::support::Deployment;

/// Makes a self-signed certificate for `localhost`, and returns its file and its key's.
fn certificate(folder: &Folder, name: &str) -> [PathBuf; 2] {
    let files = ["crt", "key"].map(|kind| folder.path().join(format!("{name}.{kind}")));
    let mut openssl = std::process::Command::new("openssl");
    openssl.args("req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost".split(' '));
    openssl.args([
        "-addext",
        "subjectAltName=DNS:localhost",
        "-addext",
        "basicConstraints=critical,CA:FALSE",
    ]);
    assert!(
        openssl
            .arg("-out")
            .arg(&files[0])
            .arg("-keyout")
            .arg(&files[1])
            .output()
            .unwrap()
            .status
            .success()
    );
    let owner = Account::unprivileged("postgres").unwrap();
    files.iter().for_each(|file| owner.own(file).unwrap());
    files
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[tokio::test]
async fn both_servers_are_reached_over_tls_and_a_wrong_certificate_is_refused() {
    let folder = Folder::temporary().unwrap();
    let ([cert, key], [other_cert, _]) =
        (certificate(&folder, "right"), certificate(&folder, "other"));
    let options = Options::temporary()
        .set("ssl", "on")
        .set("ssl_cert_file", text(&cert))
        .set("ssl_key_file", text(&key));
    let postgres = Postgres::start(options).await.unwrap();
    let tls_port = free_port().unwrap();
    let options = Options::temporary()
        .set("tls-port", tls_port.to_string())
        .set("tls-auth-clients", "no");
    let redis = Redis::start(
        options
            .set("tls-cert-file", text(&cert))
            .set("tls-key-file", text(&key)),
    )
    .await
    .unwrap();

    let deployment = Deployment::on(postgres.create_database("shop").await.unwrap()).await;
    let by_name = deployment.database_url.replace("127.0.0.1", "localhost");
    let trusting = |cert| {
        format!(
            "{}?sslmode=verify-full&sslrootcert={}",
            by_name.split('?').next().unwrap(),
            text(cert)
        )
    };
    let redis_url = format!("rediss://:{}@localhost:{tls_port}", redis.password());
    let (database_url, mut settings) = (trusting(&cert), vec![("REDIS_URL", redis_url.as_str())]);
    settings.push(("DATABASE_URL", &database_url));

    let distrustful = deployment.start_with(&settings).await;
    assert_eq!(distrustful.get("/readyz").await["lock"]["healthy"], false);
    settings.push(("SSL_CERT_FILE", text(&cert)));
    let api = deployment.start_with(&settings).await;
    api.create("gig", 1).await;
    eventually("the lock works", async || {
        api.get("/readyz").await["lock"]["healthy"] == true
    })
    .await;
    let in_the_clear = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'stocklock' AND NOT ssl";
    assert_eq!(deployment.count(in_the_clear).await, 0);

    let refused = deployment
        .command(&["serve"])
        .env("DATABASE_URL", trusting(&other_cert))
        .output()
        .await
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("certificate"),
        "{refused:?}"
    );
}
