mod citus;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use nix::sys::signal::Signal;
use sqlx::postgres::PgConnection;
use sqlx::{AssertSqlSafe, Connection, Executor};

use super::locate::{find_programs, not_installed};
use super::server::{PATIENCE, deref_to_server, poll};
use super::{Account, Folder, Launch, Options, Server, free_port};

const USER: &str = "stocklock";

const SETTINGS: [(&str, &str); 10] = [
    ("listen_addresses", "127.0.0.1"),
    ("unix_socket_directories", ""),
    ("fsync", "on"),
    ("synchronous_commit", "on"),
    ("max_connections", "200"),
    ("shared_buffers", "256MB"),
    ("max_wal_size", "2GB"),
    ("checkpoint_timeout", "15min"),
    ("timezone", "UTC"),
    ("logging_collector", "off"),
];

/// A private, durable Postgres. [`Server`] has the controls for fault tests.
pub struct Postgres {
    server: Server,
    password: String,
    /// Set for the coordinator of a Citus cluster.
    citus: Option<citus::Cluster>,
}

deref_to_server!(Postgres);

impl Postgres {
    /// Starts Postgres, creating its cluster on first use.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let cluster = Cluster::open(&options).await?;
        let password = cluster.folder.password(&cluster.account)?;
        if !cluster.data.exists() {
            let mut initdb = cluster.command("initdb");
            initdb.args([
                "--username",
                USER,
                "--encoding=UTF8",
                "--locale=C",
                "--pwfile",
            ]);
            initdb.arg(cluster.folder.path().join("password"));
            if options.is_temporary() {
                // SCRAM is slow in an unoptimised client, and tests connect often.
                initdb.args(["--auth=password", "--no-sync"]);
            } else {
                initdb.arg("--auth=scram-sha-256");
            }
            cluster.create_with(initdb).await?;
        }
        cluster.start(password, &options).await
    }

    /// Starts a copy of this server that follows it by streaming replication.
    pub async fn start_standby(&self, options: Options) -> anyhow::Result<Self> {
        let cluster = Cluster::open(&options).await?;
        let mut copy = cluster.command("pg_basebackup");
        copy.args([
            "--host=127.0.0.1",
            "--username",
            USER,
            "--port",
            &self.port().to_string(),
        ])
        .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync"])
        .env("PGPASSWORD", &self.password);
        cluster.create_with(copy).await?;
        cluster.start(self.password.clone(), &options).await
    }

    /// The superuser's URL for the database `postgres`. It contains the password.
    pub fn url(&self) -> String {
        self.database_url("postgres")
    }

    /// The superuser's URL for a database. It contains the password.
    pub fn database_url(&self, name: &str) -> String {
        let name = percent_encoding::utf8_percent_encode(name, NOT_IN_NAMES);
        let (password, port) = (&self.password, self.port());
        format!("postgres://{USER}:{password}@127.0.0.1:{port}/{name}?sslmode=disable")
    }

    /// The superuser's name and password.
    pub fn credentials(&self) -> (&str, &str) {
        (USER, &self.password)
    }

    /// Creates a database unless it exists, and returns its URL. On Citus, all nodes get it.
    pub async fn create_database(&self, name: &str) -> anyhow::Result<String> {
        if self.citus.is_none() {
            self.create_here(name, "template1").await?;
        } else {
            self.create_on_all_nodes(name).await?;
        }
        Ok(self.database_url(name))
    }

    /// Drops a database if it exists, and ends its connections. On Citus, all nodes drop it.
    pub async fn drop_database(&self, name: &str) -> anyhow::Result<()> {
        let name = name.replace('"', "\"\"");
        let drop = format!("DROP DATABASE IF EXISTS \"{name}\" WITH (FORCE)");
        for node in std::iter::once(self).chain(self.workers()) {
            node.execute("postgres", &drop).await?;
        }
        Ok(())
    }

    /// Returns false if the database exists already.
    async fn create_here(&self, name: &str, template: &str) -> anyhow::Result<bool> {
        let mut connection = PgConnection::connect(&self.url()).await?;
        let create: Option<String> = sqlx::query_scalar(
            "SELECT format('CREATE DATABASE %I TEMPLATE %I', $1::text, $2::text)
             WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = $1::text)",
        )
        .bind(name)
        .bind(template)
        .fetch_optional(&mut connection)
        .await?;
        if let Some(create) = &create {
            connection.execute(AssertSqlSafe(create.as_str())).await?;
        }
        connection.close().await?;
        Ok(create.is_some())
    }

    async fn execute(&self, database: &str, sql: &str) -> anyhow::Result<()> {
        let mut connection = PgConnection::connect(&self.database_url(database)).await?;
        connection.execute(AssertSqlSafe(sql)).await?;
        Ok(connection.close().await?)
    }
}

const NOT_IN_NAMES: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'_');

/// A data folder and the programs that can work on it.
struct Cluster {
    folder: Folder,
    account: Account,
    data: PathBuf,
    programs: PathBuf,
}

impl Cluster {
    async fn open(options: &Options) -> anyhow::Result<Self> {
        let account = Account::unprivileged("postgres")?;
        let folder = options.open_folder().await?;
        account.check_reaches(folder.path())?;
        let data = folder.path().join("data");
        let programs = match &options.programs {
            Some(programs) => programs.clone(),
            None => find_installation(&account, &data)?,
        };
        Ok(Self {
            folder,
            account,
            data,
            programs,
        })
    }

    fn command(&self, program: &str) -> Command {
        self.account.command(self.programs.join(program))
    }

    /// Fills a draft folder and renames it, so that an interrupted first start leaves no half.
    async fn create_with(&self, mut command: Command) -> anyhow::Result<()> {
        let log = self.folder.open_log().await?;
        let _ = std::fs::remove_dir_all(self.folder.path().join("draft"));
        let draft = self.folder.subfolder("draft", &self.account)?;
        command
            .arg("--pgdata")
            .arg(&draft)
            .stdout(self.folder.keep_alive()?)
            .stderr(log);
        let mut child = command
            .spawn()
            .context("cannot create the Postgres cluster")?;
        let ended = poll(PATIENCE, || Ok(child.try_wait()?.is_some())).await?;
        if !ended {
            child.kill()?;
        }
        let created = child.wait()?.success();
        ensure!(
            created,
            "cannot create the Postgres cluster:\n{}",
            self.folder.log_tail()
        );
        Ok(std::fs::rename(draft, &self.data)?)
    }

    async fn start(self, password: String, options: &Options) -> anyhow::Result<Postgres> {
        let port = free_port()?;
        let mut args = vec![
            "-D".into(),
            self.data.clone().into(),
            format!("--port={port}").into(),
        ];
        let extra = options
            .settings
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        args.extend(
            SETTINGS
                .into_iter()
                .chain(extra)
                .map(|(name, value)| format!("--{name}={value}").into()),
        );
        let pid_file = self.data.join("postmaster.pid");
        let launch = Launch {
            account: self.account,
            args,
            stop_signal: Signal::SIGINT,
            stale_file: Some(pid_file.clone()),
            is_ready: Box::new(move || says_ready(&pid_file)),
            ..Launch::new("Postgres", self.programs.join("postgres"), port)
        };
        Ok(Postgres {
            server: Server::start(self.folder, launch).await?,
            password,
            citus: None,
        })
    }
}

/// The eighth line of the pid file is the status that `pg_ctl` waits for.
fn says_ready(pid_file: &Path) -> bool {
    std::fs::read_to_string(pid_file).is_ok_and(|text| {
        text.lines()
            .nth(7)
            .is_some_and(|status| status.trim() == "ready")
    })
}

/// Finds the folder of Postgres's programs; for existing data, those of the same major version.
fn find_installation(account: &Account, data: &Path) -> anyhow::Result<PathBuf> {
    let mut servers = find_programs(&["postgres"])
        .into_iter()
        .filter_map(|program| program.canonicalize().ok())
        .filter(|program| program.with_file_name("initdb").exists())
        .filter(|program| account.check_reaches(program).is_ok())
        .peekable();
    servers
        .peek()
        .with_context(|| not_installed("Postgres", "postgresql", "postgresql@17"))?;
    let wanted = std::fs::read_to_string(data.join("PG_VERSION")).unwrap_or_default();
    let wanted = wanted.trim();
    servers
        .find(|program| wanted.is_empty() || major_version(program).as_deref() == Some(wanted))
        .and_then(|program| Some(program.parent()?.to_owned()))
        .with_context(|| {
            format!(
                "{} was written by Postgres {wanted}, which is not installed. Install it, or \
                 choose another data folder",
                data.display()
            )
        })
}

fn major_version(postgres: &Path) -> Option<String> {
    let output = Command::new(postgres).arg("--version").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.split(|c: char| !c.is_ascii_digit())
        .find(|part| !part.is_empty())
        .map(str::to_owned)
}
