//! A private Citus cluster: a coordinator that owns its workers.

use std::path::Path;

use anyhow::{Context, ensure};

use super::{Options, Postgres, USER};

const SETTINGS: [(&str, &str); 9] = [
    ("shared_preload_libraries", "citus"),
    ("citus.enable_statistics_collection", "off"),
    ("citus.local_hostname", "127.0.0.1"),
    ("citus.node_conninfo", "sslmode=disable"),
    ("max_prepared_transactions", "400"),
    // Citus runs a process for each database, and moves shards by logical replication.
    ("max_worker_processes", "100"),
    ("wal_level", "logical"),
    ("max_replication_slots", "20"),
    ("max_wal_senders", "20"),
];

/// Copying a database is much quicker than creating the extension.
const TEMPLATE: &str = "template_citus";
/// The extension keeps the id of the database in which it was created.
const ADOPT_COPY: &str = "
    UPDATE pg_dist_object SET objid = (SELECT oid FROM pg_database WHERE datname = current_database())
    WHERE classid = 'pg_database'::regclass";

pub(super) struct Cluster {
    options: Options,
    workers: Vec<Postgres>,
    /// Adding a worker rewrites the roles on it, which all databases share.
    adding: tokio::sync::Mutex<()>,
}

impl Postgres {
    /// Starts a temporary Citus coordinator and its workers, each with `options`. `installation` is
    /// the folder of a Postgres that has the extension, or its `bin` folder.
    pub async fn start_citus(
        installation: &Path,
        mut options: Options,
        workers: usize,
    ) -> anyhow::Result<Self> {
        ensure!(options.is_temporary(), "a Citus cluster must be temporary");
        let programs = [installation.join("bin"), installation.into()]
            .into_iter()
            .find(|folder| folder.join("initdb").exists())
            .with_context(|| format!("{} has no bin/initdb", installation.display()))?;
        options.programs = Some(programs.canonicalize()?);
        let settings = SETTINGS.map(|(name, value)| (name.into(), value.into()));
        options.settings.splice(..0, settings);

        let mut coordinator = Self::start(options.clone()).await?;
        coordinator.install_citus().await?;
        coordinator.citus = Some(Cluster {
            options,
            workers: Vec::new(),
            adding: Default::default(),
        });
        for _ in 0..workers {
            coordinator.start_worker().await?;
        }
        Ok(coordinator)
    }

    /// Starts one more worker. A database that exists uses it after [`Self::add_workers`].
    pub async fn start_worker(&mut self) -> anyhow::Result<()> {
        let cluster = self.citus.as_mut().context("this is not a coordinator")?;
        let mut worker = Self::start(cluster.options.clone()).await?;
        let share = format!("ALTER ROLE {USER} PASSWORD '{}'", self.password);
        worker.execute("postgres", &share).await?;
        worker.password.clone_from(&self.password);
        worker.install_citus().await?;
        cluster.workers.push(worker);
        Ok(())
    }

    /// Creates a database on all nodes, unless it exists.
    pub(super) async fn create_on_all_nodes(&self, database: &str) -> anyhow::Result<()> {
        if !self.copy_template(database).await? {
            return Ok(());
        }
        let port = self.port();
        let host = format!("SELECT citus_set_coordinator_host('127.0.0.1', {port})");
        self.execute(database, &host).await?;
        self.add_workers(database).await
    }

    /// Adds to a database each worker that it lacks.
    pub async fn add_workers(&self, database: &str) -> anyhow::Result<()> {
        let cluster = self.citus.as_ref().context("this is not a coordinator")?;
        for worker in &cluster.workers {
            if worker.copy_template(database).await? {
                let _turn = cluster.adding.lock().await;
                let add = format!("SELECT citus_add_node('127.0.0.1', {})", worker.port());
                self.execute(database, &add).await?;
            }
        }
        Ok(())
    }

    /// The workers of a Citus coordinator. Any other server has none.
    pub fn workers(&self) -> &[Self] {
        self.citus.as_ref().map_or(&[], |citus| &citus.workers)
    }

    /// The workers, to stop or restart them.
    pub fn workers_mut(&mut self) -> &mut [Self] {
        self.citus
            .as_mut()
            .map_or(&mut [], |citus| &mut citus.workers)
    }

    /// Returns false if the database exists already.
    async fn copy_template(&self, database: &str) -> anyhow::Result<bool> {
        let is_new = self.create_here(database, TEMPLATE).await?;
        self.execute(database, ADOPT_COPY).await?;
        Ok(is_new)
    }

    /// Makes [`TEMPLATE`], with the extension and the password of the other nodes.
    async fn install_citus(&self) -> anyhow::Result<()> {
        let install = format!(
            "CREATE EXTENSION citus;
             INSERT INTO pg_dist_authinfo VALUES (0, '{USER}', 'password={}')",
            self.password
        );
        self.create_here("draft", "template1").await?;
        self.execute("draft", &install).await?;
        // Citus keeps a process in each database that was used, and that prevents a copy.
        for sql in [
            "ALTER DATABASE draft ALLOW_CONNECTIONS false",
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'draft'",
        ] {
            self.execute("postgres", sql).await?;
        }
        self.create_here(TEMPLATE, "draft").await?;
        self.execute("postgres", "DROP DATABASE draft").await
    }
}
