//! TLS to Postgres, Redis and webhook receivers, with certificates checked.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::signal::Signal;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use stocklock::embedded::{Account, Folder, Options, Postgres, Redis, free_port};

use crate::servers::eventually;
use crate::support::{Deployment, Instance};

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

/// Serves HTTPS until one request has come, and returns its body.
fn receive_one(listener: std::net::TcpListener, [cert, key]: [PathBuf; 2]) -> String {
    let (cert, key) = (
        CertificateDer::from_pem_file(cert),
        PrivateKeyDer::from_pem_file(key),
    );
    stocklock::choose_tls_provider();
    let provider = rustls::crypto::CryptoProvider::get_default()
        .unwrap()
        .clone();
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = Arc::new(
        config
            .with_single_cert(vec![cert.unwrap()], key.unwrap())
            .unwrap(),
    );
    loop {
        let session = rustls::ServerConnection::new(config.clone()).unwrap();
        let socket = listener.accept().unwrap().0;
        let mut stream = BufReader::new(rustls::StreamOwned::new(session, socket));
        let head = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        // There is none if the client refused the certificate.
        if let Some(length) = length.last() {
            let mut body = vec![0; length];
            stream.read_exact(&mut body).unwrap();
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
                .unwrap();
            return String::from_utf8(body).unwrap();
        }
    }
}

#[tokio::test]
async fn an_https_receiver_is_checked_against_the_authorities_of_both_settings() {
    let (private, system) = (Folder::temporary().unwrap(), Folder::temporary().unwrap());
    let ([private_cert, _], receiver_files) = (
        certificate(&private, "redis"),
        certificate(&system, "receiver"),
    );
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "https://localhost:{}/hook",
        listener.local_addr().unwrap().port()
    );
    let receiver = std::thread::spawn(|| receive_one(listener, receiver_files));

    let deployment = Deployment::new().await;
    let start = async |authorities: &Folder| {
        let settings = [
            ("STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", "127.0.0.1/32"),
            ("SSL_CERT_FILE", text(&private_cert)),
            ("SSL_CERT_DIR", text(authorities.path())),
        ];
        deployment.start_with(&settings).await
    };
    let distrustful = start(&private).await;
    let hook = distrustful
        .post("/v1/webhooks", json!({"url": url}))
        .await
        .expect(201);
    let path = format!("/v1/webhooks/{}", hook["id"].as_str().unwrap());
    distrustful.create("gig", 1).await;
    eventually("the certificate is refused", async || {
        distrustful.get(&path).await["delivery"]["error"]
            .to_string()
            .contains("certificate")
    })
    .await;
    distrustful.end(Signal::SIGKILL).await;

    let api = start(&system).await;
    eventually("the event is accepted", async || {
        api.get(&path).await["delivery"]["backlog"] == 0
    })
    .await;
    assert!(receiver.join().unwrap().contains("stock.created"));
}

#[tokio::test]
async fn a_private_authority_works_beside_those_of_the_system() {
    let folder = Folder::temporary().unwrap();
    let files = certificate(&folder, "receiver");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let deployment = Deployment::new().await;
    let mut serve = deployment.command(&["serve"]);
    serve.env("STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", "127.0.0.1/32");
    serve
        .env("SSL_CERT_FILE", &files[0])
        .env_remove("SSL_CERT_DIR");
    let api = Instance::start(serve).await;
    let receiver = std::thread::spawn(|| receive_one(listener, files));
    let hook = json!({"url": format!("https://localhost:{port}/hook")});
    api.post("/v1/webhooks", hook).await.expect(201);
    api.create("gig", 1).await;
    eventually("the event is accepted", async || receiver.is_finished()).await;
    assert!(receiver.join().unwrap().contains("stock.created"));
}
