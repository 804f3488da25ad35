use std::time::Duration;

use anyhow::Context;

use super::locate::not_installed;
use super::server::deref_to_server;
use super::{Account, Folder, Launch, Options, Server, find_program, free_port};

/// A private Redis with an append-only file. [`Server`] has the controls for fault tests.
pub struct Redis {
    server: Server,
    password: String,
}

deref_to_server!(Redis);

impl Redis {
    /// Starts Redis, or Valkey where only that is installed.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let folder = options.open_folder().await?;
        let password = folder.password(&Account::current())?;
        Self::start_in(folder, password, options).await
    }

    /// Starts a replica of this server, with the same password.
    pub async fn start_replica(&self, options: Options) -> anyhow::Result<Self> {
        let options = options.set("replicaof", format!("127.0.0.1 {}", self.port()));
        Self::start_in(options.open_folder().await?, self.password.clone(), options).await
    }

    pub(super) async fn start_in(
        folder: Folder,
        password: String,
        options: Options,
    ) -> anyhow::Result<Self> {
        let config = format!(
            "appendonly yes\nappendfsync everysec\nsave \"\"\nrepl-diskless-sync-delay 0\n\
             masterauth {password}\n{}",
            options.lines(" ")
        );
        let server = launch(folder, &password, &config, &[]).await?;
        Ok(Self { server, password })
    }

    /// The server's URL. It contains the password.
    pub fn url(&self) -> String {
        url(&self.password, self.port())
    }

    /// Runs one command on a new connection, and blocks until it is answered.
    pub fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        let mut connection = redis::Client::open(self.url())?.get_connection()?;
        redis::Cmd::new().arg(words).query(&mut connection)
    }

    /// The password of the default user.
    pub fn password(&self) -> &str {
        &self.password
    }
}

pub(super) fn url(password: &str, port: u16) -> String {
    format!("redis://:{password}@127.0.0.1:{port}")
}

pub(super) async fn launch(
    folder: Folder,
    password: &str,
    config: &str,
    flags: &[&str],
) -> anyhow::Result<Server> {
    let program = find_program(&["redis-server", "valkey-server"])
        .with_context(|| not_installed("Redis", "redis-server", "redis"))?;
    let account = Account::current();
    let port = free_port()?;
    let config = format!("bind 127.0.0.1\nport {port}\nrequirepass {password}\n{config}");
    let mut args = vec![folder.write("redis.conf", &config, &account)?.into()];
    args.extend(flags.iter().map(Into::into));
    args.extend(["--dir".into(), folder.subfolder("data", &account)?.into()]);
    let client = redis::Client::open(url(password, port))?;
    let is_ready = Box::new(move || ping(&client).is_ok());
    Server::start(
        folder,
        Launch {
            args,
            is_ready,
            ..Launch::new("Redis", program, port)
        },
    )
    .await
}

/// Fails while Redis is still loading its data.
fn ping(client: &redis::Client) -> redis::RedisResult<()> {
    let limit = Duration::from_secs(1);
    let mut connection = client.get_connection_with_timeout(limit)?;
    connection.set_read_timeout(Some(limit))?;
    redis::cmd("PING").exec(&mut connection)
}
