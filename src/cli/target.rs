//! Where `audit`, `import` and `export` do their work: on a database, or through a running service.

use anyhow::{Context, bail};
use reqwest::{Method, RequestBuilder, Response, Url};
use sqlx::postgres::PgConnectOptions;

use crate::store::Database;

const DEV_URL: &str = "http://127.0.0.1:8080";

#[derive(clap::Args)]
#[group(id = "target")]
pub struct Args {
    /// A running service; the default, without DATABASE_URL, is `stocklock dev` on port 8080
    #[arg(long)]
    url: Option<String>,
    /// An admin key for that service
    #[arg(long, env = "STOCKLOCK_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Work on this database directly, unless --url is given
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
}

pub enum Target {
    Database(Database),
    Service(RequestBuilder),
}

impl Args {
    fn database_url(&self) -> Option<&str> {
        let url = self.database_url.as_deref();
        url.filter(|url| self.url.is_none() && !url.is_empty())
    }

    fn service_url(&self) -> &str {
        self.url.as_deref().unwrap_or(DEV_URL).trim_end_matches('/')
    }

    /// Names the target for people, without any password.
    pub fn name(&self) -> anyhow::Result<String> {
        if let Some(url) = self.database_url() {
            let options: PgConnectOptions =
                url.parse().context("DATABASE_URL is not a Postgres URL")?;
            let name = options.get_database().unwrap_or(options.get_username());
            let socket = options.get_socket().map(|path| path.to_string_lossy());
            let host = socket.unwrap_or(options.get_host().into());
            return Ok(format!(
                "the database {name} at {host}:{}",
                options.get_port()
            ));
        }
        let url = Url::parse(self.service_url()).context("--url is not a URL")?;
        let (origin, path) = (url.origin().ascii_serialization(), url.path());
        Ok(format!(
            "the service at {origin}{}",
            path.trim_end_matches('/')
        ))
    }

    /// `method` and `path` are the call that does the same job on a service.
    pub async fn open(self, method: Method, path: &str) -> anyhow::Result<Target> {
        if let Some(database_url) = self.database_url() {
            return Database::open_existing(database_url)
                .await
                .map(Target::Database);
        }
        let url = self.service_url();
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()?
            .request(method, format!("{url}{path}"));
        Ok(Target::Service(match self.api_key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }))
    }
}

pub async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response =
        response.context("cannot reach the service: start it, or give --url or DATABASE_URL")?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    bail!(describe(
        &response
            .json()
            .await
            .with_context(|| format!("the service answered {status}"))?
    ))
}

/// A problem's detail, and a line for each of its further `errors`.
pub fn describe(problem: &serde_json::Value) -> String {
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let errors = problem["errors"].as_array().into_iter().flatten().skip(1);
    errors.fold(text(&problem["detail"]), |lines, error| {
        format!(
            "{lines}\n  row {}, {}: {}",
            error["row"],
            text(&error["column"]),
            text(&error["detail"])
        )
    })
}
