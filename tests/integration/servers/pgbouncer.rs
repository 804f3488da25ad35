//! PgBouncer in transaction mode.

use stocklock::embedded::{Account, Folder, Launch, Postgres, Server, find_program, free_port};

pub struct PgBouncer {
    server: Server,
    postgres_port: u16,
}

impl PgBouncer {
    /// Pools every database of `postgres`, with prepared statements on.
    pub async fn start(postgres: &Postgres) -> Self {
        let program = find_program(&["pgbouncer"]).expect("no PgBouncer: run scripts/setup");
        let account = Account::unprivileged("postgres").unwrap();
        let folder = Folder::temporary().unwrap();
        let (user, password) = postgres.credentials();
        let users = folder.write("users", &format!("\"{user}\" \"{password}\"\n"), &account);
        let (port, postgres_port) = (free_port().unwrap(), postgres.port());
        let config = format!(
            "[databases]\n\
             * = host=127.0.0.1 port={postgres_port}\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             auth_type = plain\n\
             auth_file = {}\n\
             pool_mode = transaction\n\
             max_prepared_statements = 200\n",
            users.unwrap().display()
        );
        let launch = Launch {
            args: vec![
                folder
                    .write("pgbouncer.ini", &config, &account)
                    .unwrap()
                    .into(),
            ],
            account,
            // On SIGTERM, newer versions wait for their clients to leave.
            stop_signal: nix::sys::signal::SIGKILL,
            ..Launch::new("PgBouncer", program, port)
        };
        Self {
            server: Server::start(folder, launch).await.unwrap(),
            postgres_port,
        }
    }

    /// Turns the URL of a database into one that goes through the pooler.
    pub fn pooled(&self, database_url: &str) -> String {
        let direct = format!(":{}/", self.postgres_port);
        assert!(
            database_url.contains(&direct),
            "the database is on another Postgres"
        );
        database_url.replace(&direct, &format!(":{}/", self.server.port()))
    }
}
