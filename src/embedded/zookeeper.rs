use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::locate::{not_installed, tools_dir};
use super::server::deref_to_server;
use super::{Account, Launch, Options, Server, find_program, free_port};

/// A standalone ZooKeeper for tests and benchmarks. It listens on loopback and has no password.
pub struct ZooKeeper {
    server: Server,
}

deref_to_server!(ZooKeeper);

impl ZooKeeper {
    /// Starts ZooKeeper, which grants sessions of 0.4 to 60 seconds.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let missing = || not_installed("ZooKeeper", "zookeeper", "zookeeper");
        let class_path = class_path().with_context(missing)?;
        let java = find_program(&["/opt/homebrew/opt/openjdk/bin/java", "java"]);
        let java = java.with_context(missing)?;
        let (account, folder) = (Account::current(), options.open_folder().await?);
        let port = free_port()?;
        let config = format!(
            "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={port}\ntickTime=200\n\
             maxSessionTimeout=60000\nmaxClientCnxns=0\npreAllocSize=4096\n\
             admin.enableServer=false\n{}",
            folder.subfolder("data", &account)?.display(),
            options.lines("="),
        );
        let args = vec![
            "-Xmx256m".into(),
            "-XX:+UseSerialGC".into(),
            "-XX:-UsePerfData".into(),
            "-cp".into(),
            class_path.into(),
            "org.apache.zookeeper.server.ZooKeeperServerMain".into(),
            folder.write("zoo.cfg", &config, &account)?.into(),
        ];
        let is_ready = Box::new(move || status(port).is_ok_and(|text| text.contains("Mode:")));
        let launch = Launch {
            args,
            is_ready,
            ..Launch::new("ZooKeeper", java, port)
        };
        Ok(Self {
            server: Server::start(folder, launch).await?,
        })
    }

    /// The connection string, `127.0.0.1:<port>`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }
}

fn class_path() -> Option<PathBuf> {
    let debian = PathBuf::from("/usr/share/java/zookeeper.jar");
    if debian.exists() {
        return Some(debian);
    }
    let homebrew = ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"]
        .map(|prefix| PathBuf::from(prefix).join("opt/zookeeper/libexec"));
    let unpacked = tools_dir().map(|tools| tools.join("zookeeper/jars"));
    unpacked
        .into_iter()
        .chain(homebrew)
        .find(|jars| jars.is_dir())
        .map(|jars| jars.join("*"))
}

fn status(port: u16) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    stream.write_all(b"srvr")?;
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    Ok(text)
}
