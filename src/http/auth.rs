//! API keys, and the extractors that require them.

use std::sync::Arc;

use anyhow::bail;
use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;

use super::App;
use crate::domain::{Code, Problem};

const SHORTEST_KEY: usize = 16;

pub enum Access {
    /// For `dev`: everybody on this machine is an admin.
    Open,
    Keys(ApiKeys),
}

/// Holds only hashes, which compare in constant time.
pub struct ApiKeys(Vec<(blake3::Hash, Client)>);

#[derive(Clone)]
pub struct Client {
    /// The scope of its idempotency keys.
    pub name: Arc<str>,
    is_admin: bool,
}

impl ApiKeys {
    /// Each list is comma-separated entries of `key` or `client:key`. No error shows a key.
    pub fn parse(admin: &str, checkout: &str) -> anyhow::Result<Self> {
        let mut keys: Vec<(blake3::Hash, Client)> = Vec::new();
        for (role, list) in [("admin", admin), ("checkout", checkout)] {
            let entries = list
                .split(',')
                .map(str::trim)
                .filter(|entry| !entry.is_empty());
            for (number, entry) in (1..).zip(entries) {
                let place = format!("key {number} of STOCKLOCK_{}_KEYS", role.to_uppercase());
                let (name, key) = entry.split_once(':').unwrap_or((role, entry));
                let (name, key) = (name.trim(), key.trim());
                let hash = blake3::hash(key.as_bytes());
                if key.chars().count() < SHORTEST_KEY {
                    bail!("{place} is shorter than {SHORTEST_KEY} characters");
                } else if name.is_empty() {
                    bail!("{place} has an empty client name before its colon");
                } else if keys.iter().any(|(earlier, _)| *earlier == hash) {
                    bail!("{place} is listed twice");
                }
                keys.push((
                    hash,
                    Client {
                        name: name.into(),
                        is_admin: role == "admin",
                    },
                ));
            }
        }
        if keys.is_empty() {
            bail!(
                "no API key is set: put one in STOCKLOCK_ADMIN_KEYS (`openssl rand -hex 24` makes one)"
            );
        }
        Ok(Self(keys))
    }

    fn client(&self, parts: &Parts) -> Option<&Client> {
        let (scheme, key) = parts
            .headers
            .get(AUTHORIZATION)?
            .as_bytes()
            .split_at_checked(7)?;
        let hash = blake3::hash(key.trim_ascii());
        let known = self.0.iter().find(|(known, _)| *known == hash);
        known
            .filter(|_| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, client)| client)
    }
}

/// Any client with a key.
pub struct Checkout(pub Client);

pub struct Admin(pub Client);

impl FromRequestParts<Arc<App>> for Checkout {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let client = match &app.access {
            Access::Open => Some(Client {
                name: "admin".into(),
                is_admin: true,
            }),
            Access::Keys(keys) => keys.client(parts).cloned(),
        };
        let refusal =
            || Code::Unauthorized.because("send a valid API key as `Authorization: Bearer <key>`");
        client.map(Self).ok_or_else(refusal)
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        match Checkout::from_request_parts(parts, app).await? {
            Checkout(client) if client.is_admin => Ok(Self(client)),
            _ => Err(Code::Forbidden.because("this call needs an admin key")),
        }
    }
}
