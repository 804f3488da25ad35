//! API keys, what each role may do, and the extractors that require them.

use std::sync::Arc;

use anyhow::bail;
use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde::Serialize;
use strum::IntoStaticStr;
use utoipa::ToSchema;

use super::App;
use crate::domain::{Code, Problem};

const KEY_CHARS_MIN: usize = 16;

/// A read key may GET these paths, and those below them. A new route is closed to it by default.
const READABLE: [&str; 7] = [
    "/v1/stock",
    "/v1/exports/stock",
    "/v1/orders",
    "/v1/reports",
    "/v1/events",
    "/v1/status",
    // The dashboard draws its rates from them.
    "/metrics",
];

/// The kind of an API key.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Admin,
    Checkout,
    Read,
    Metrics,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it may make a call whose handler requires the role `required`.
    pub(super) fn may_call(self, required: Self, method: &Method, path: &str) -> bool {
        let reads = |root: &str| {
            let rest = path.strip_prefix(root);
            matches!(*method, Method::GET | Method::HEAD)
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match self {
            Self::Admin => true,
            Self::Checkout => required == Self::Checkout,
            Self::Read => READABLE.into_iter().any(reads),
            Self::Metrics => reads("/metrics"),
        }
    }
}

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
    pub role: Role,
}

impl ApiKeys {
    /// Each list is comma-separated entries of `key` or `client:key`. No error shows a key.
    pub fn parse(lists: impl IntoIterator<Item = (Role, Option<String>)>) -> anyhow::Result<Self> {
        let mut keys: Vec<(blake3::Hash, Client)> = Vec::new();
        for (role, list) in lists {
            let setting = format!("STOCKLOCK_{}_KEYS", role.name().to_uppercase());
            let entries = list.iter().flat_map(|list| list.split(','));
            let entries = entries.map(str::trim).filter(|entry| !entry.is_empty());
            if entries.clone().filter(|entry| !entry.contains(':')).count() > 1 {
                bail!(
                    "{setting} has several keys without a client name, which would share their \
                     idempotency keys. Name each client, as in `shop:KEY,app:KEY`. To rotate one \
                     client's key, write `{0}:OLD,{0}:NEW`",
                    role.name()
                );
            }
            for (number, entry) in (1..).zip(entries) {
                let place = format!("key {number} of {setting}");
                let (name, key) = entry.split_once(':').unwrap_or((role.name(), entry));
                let (name, key) = (name.trim(), key.trim());
                let hash = blake3::hash(key.as_bytes());
                if key.chars().count() < KEY_CHARS_MIN {
                    bail!("{place} is shorter than {KEY_CHARS_MIN} characters");
                } else if name.is_empty() {
                    bail!("{place} has an empty client name before its colon");
                } else if keys.iter().any(|(earlier, _)| *earlier == hash) {
                    bail!("{place} is listed twice");
                }
                let name = name.into();
                keys.push((hash, Client { name, role }));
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

fn authorize(parts: &Parts, app: &App, required: Role) -> Result<Client, Problem> {
    let client = match &app.access {
        Access::Open => Client {
            name: "admin".into(),
            role: Role::Admin,
        },
        Access::Keys(keys) => keys.client(parts).cloned().ok_or_else(|| {
            Code::Unauthorized.because("send a valid API key as `Authorization: Bearer <key>`")
        })?,
    };
    if client
        .role
        .may_call(required, &parts.method, parts.uri.path())
    {
        return Ok(client);
    }
    Err(Code::Forbidden.because(match required {
        Role::Checkout => "this call needs a checkout key or an admin key",
        _ => "this call needs an admin key",
    }))
}

/// A client with a checkout key, or with another that [`Role::may_call`] lets in.
pub struct Checkout(pub Client);

/// A client with an admin key, or with another that [`Role::may_call`] lets in.
pub struct Admin(pub Client);

impl FromRequestParts<Arc<App>> for Checkout {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        authorize(parts, app, Role::Checkout).map(Self)
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        authorize(parts, app, Role::Admin).map(Self)
    }
}
