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
    port_mapper: Server,
    /// Holds the cookie that lets another Erlang node call this one.
    home: OsString,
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
            ("RABBITMQ_MNESIA_BASE", data.clone()),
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
            port_mapper,
            home: data,
        }
    }

    /// Raises or clears the memory alarm, under which the broker blocks each publisher.
    pub async fn set_memory_alarm(&self, is_on: bool) {
        let limit = if is_on { "0" } else { "0.9" };
        let set = self.call("vm_memory_monitor", "set_vm_memory_high_watermark", limit);
        assert_eq!(set.await, "ok");
    }

    /// The ids of its client connections.
    pub async fn connections(&self) -> Vec<String> {
        let list = self
            .call("rabbit_networking", "local_connections", "")
            .await;
        let mut ids = Vec::from_iter(list.trim_matches(['[', ']']).split(',').map(String::from));
        ids.sort();
        ids
    }

    /// Calls a function in the broker, as `rabbitmqctl` does, and returns the printed result.
    async fn call(&self, module: &str, function: &str, arguments: &str) -> String {
        let call = format!(
            r#"io:format("~w", [rpc:call(stocklock@localhost, {module}, {function}, [{arguments}])]), halt()."#
        );
        let output = tokio::process::Command::new(find_program(&["erl"]).unwrap())
            .args(ERLANG_FLAGS.split_whitespace())
            .args(["-hidden", "-sname", "control@localhost", "-eval", &call])
            .env("HOME", &self.home)
            .env("ERL_CRASH_DUMP_SECONDS", "0")
            .env("ERL_EPMD_PORT", self.port_mapper.port().to_string())
            .output();
        let output = output.await.unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(
            output.status.success() && !printed.contains("badrpc"),
            "{output:?}"
        );
        printed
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
