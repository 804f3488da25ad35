use super::server::deref_to_server;
use super::{Folder, Redis, Server, redis};

/// A private Redis Sentinel with a quorum of one, which fails over after a second of silence.
pub struct Sentinel {
    server: Server,
    password: String,
}

deref_to_server!(Sentinel);

impl Sentinel {
    /// The name under which the primary is monitored.
    pub const SERVICE: &str = "stocklock";

    /// Monitors `primary`, and asks clients for the same password. Start replicas first: Sentinel
    /// looks for new ones only every ten seconds.
    pub async fn start(primary: &Redis) -> anyhow::Result<Self> {
        let (name, port, password) = (Self::SERVICE, primary.port(), primary.password());
        let config = format!(
            "sentinel monitor {name} 127.0.0.1 {port} 1\n\
             sentinel auth-pass {name} {password}\n\
             sentinel down-after-milliseconds {name} 1000\n\
             sentinel failover-timeout {name} 3000\n"
        );
        let server =
            redis::launch(Folder::temporary()?, password, &config, &["--sentinel"]).await?;
        Ok(Self {
            server,
            password: password.to_owned(),
        })
    }

    /// The Sentinel's own URL. It contains the password.
    pub fn url(&self) -> String {
        redis::url(&self.password, self.port())
    }
}
