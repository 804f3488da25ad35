//! A RabbitMQ node that shares nothing with one installed on the machine.

use std::ffi::OsString;

use stocklock::embedded::{Account, Folder, Launch, Server, find_program, free_port};

/// Debian's program on `PATH` is a wrapper that insists on the system's node.
const PROGRAMS: [&str; 2] = ["/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server"];

const ERLANG_FLAGS: &str = "-noinput -start_epmd false +S 1:1 +sbwt none +sbwtdcpu none \
                            +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}";

pub struct RabbitMq {
    /// Can be stopped, killed and restarted; durable queues survive.
    pub server: Server,
    password: String,
    _port_mapper: Server,
}

impl RabbitMq {
    pub async fn start() -> Self {
        let program = find_program(&PROGRAMS).expect("no RabbitMQ: run scripts/setup");
        let port_mapper = start_port_mapper().await;
        let (account, folder) = (Account::current(), Folder::temporary().unwrap());
        let password = folder.password(&account).unwrap();
        let port = free_port().unwrap();
        let config = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\n\
             default_user = stocklock\n\
             default_pass = {password}\n"
        );
        let file = |name, text| OsString::from(folder.write(name, text, &account).unwrap());
        let data = OsString::from(folder.subfolder("data", &account).unwrap());
        let env = vec![
            ("PATH", path_with_erlang()),
            ("HOME", data.clone()),
            ("LC_ALL", "C.UTF-8".into()),
            ("ERL_CRASH_DUMP_SECONDS", "0".into()),
            ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
            ("ERL_EPMD_PORT", port_mapper.port().to_string().into()),
            // Makes the script replace itself with the node, so that signals reach it.
            ("RABBITMQ_ALLOW_INPUT", "1".into()),
            ("RABBITMQ_CONF_ENV_FILE", file("env.conf", "")),
            ("RABBITMQ_CONFIG_FILE", file("rabbitmq.conf", &config)),
            (
                "RABBITMQ_DIST_PORT",
                free_port().unwrap().to_string().into(),
            ),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", file("plugins", "[].")),
            ("RABBITMQ_LOG_BASE", data.clone()),
            ("RABBITMQ_LOGS", "-".into()),
            ("RABBITMQ_MNESIA_BASE", data),
            ("RABBITMQ_NODENAME", "stocklock@localhost".into()),
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG_FLAGS.into()),
        ];
        let launch = Launch {
            env,
            ..Launch::new("RabbitMQ", program, port)
        };
        let server = Server::start(folder, launch).await.unwrap();
        Self {
            server,
            password,
            _port_mapper: port_mapper,
        }
    }

    pub fn url(&self) -> String {
        format!(
            "amqp://stocklock:{}@127.0.0.1:{}/%2f",
            self.password,
            self.server.port()
        )
    }
}

/// Left to itself, Erlang starts a daemon that listens on every interface and never ends.
async fn start_port_mapper() -> Server {
    let port = free_port().unwrap();
    let args = ["-address", "127.0.0.1", "-port", &port.to_string()]
        .map(Into::into)
        .into();
    let launch = Launch {
        args,
        ..Launch::new("epmd", epmd(), port)
    };
    Server::start(Folder::temporary().unwrap(), launch)
        .await
        .unwrap()
}

fn epmd() -> std::path::PathBuf {
    find_program(&["epmd"]).expect("no Erlang: run scripts/setup")
}

fn path_with_erlang() -> OsString {
    std::env::join_paths([
        epmd().parent().unwrap(),
        "/usr/bin".as_ref(),
        "/bin".as_ref(),
    ])
    .unwrap()
}
