//! Where `audit`, `import` and `export` do their work: on a database, or through a running service.

use anyhow::{Context, bail};
use reqwest::{Method, RequestBuilder, Response};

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
    /// `method` and `path` are the call that does the same job on a service.
    pub async fn open(self, method: Method, path: &str) -> anyhow::Result<Target> {
        if let (None, Some(database_url)) =
            (&self.url, self.database_url.filter(|url| !url.is_empty()))
        {
            return Database::open_existing(&database_url)
                .await
                .map(Target::Database);
        }
        let url = self.url.as_deref().unwrap_or(DEV_URL).trim_end_matches('/');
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
