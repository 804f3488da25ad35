use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Account, Folder};

/// Long enough for crash recovery on a busy machine.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// How to run a server.
pub struct Launch {
    /// The name used in errors.
    pub name: &'static str,
    /// The user to run as.
    pub account: Account,
    /// A program that stays in the foreground.
    pub program: PathBuf,
    /// Its arguments, which everybody on the machine can read.
    pub args: Vec<OsString>,
    /// Additions to its nearly empty environment.
    pub env: Vec<(&'static str, OsString)>,
    /// The loopback port that it was told to use.
    pub port: u16,
    /// The signal that shuts it down cleanly without waiting for clients.
    pub stop_signal: Signal,
    /// A file that a crash leaves behind and that would mislead the next start.
    pub stale_file: Option<PathBuf>,
    /// Says whether it accepts work yet.
    pub is_ready: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Launch {
    /// Runs `program` as the current user, counts it ready once `port` accepts connections, and
    /// stops it with SIGTERM.
    pub fn new(name: &'static str, program: PathBuf, port: u16) -> Self {
        Self {
            name,
            account: Account::current(),
            program,
            args: Vec::new(),
            env: Vec::new(),
            port,
            stop_signal: Signal::SIGTERM,
            stale_file: None,
            is_ready: Box::new(move || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()),
        }
    }
}

/// A supervised child process. Dropping it shuts it down and waits for that.
pub struct Server {
    // Declared before the folder, so that it ends before the folder is released.
    running: Option<Running>,
    launch: Launch,
    folder: Folder,
}

impl Server {
    /// Starts the server and waits until it is ready.
    pub async fn start(folder: Folder, launch: Launch) -> anyhow::Result<Self> {
        launch.account.check_reaches(folder.path())?;
        launch.account.check_reaches(&launch.program)?;
        let mut server = Self {
            running: None,
            launch,
            folder,
        };
        server.restart().await?;
        Ok(server)
    }

    /// The loopback port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.launch.port
    }

    /// The folder with the server's data and its `server.log`.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// The id of the server's main process; `None` after [`stop`](Self::stop) or
    /// [`kill`](Self::kill).
    pub fn pid(&self) -> Option<u32> {
        self.running
            .as_ref()
            .map(|running| running.pid.as_raw().cast_unsigned())
    }

    /// Sends a signal to the main process, such as SIGSTOP to freeze it.
    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        let running = self.running.as_ref().context("the server is not running")?;
        Ok(kill(running.pid, signal)?)
    }

    /// Crashes the server with SIGKILL and waits until all its processes are gone.
    pub async fn kill(&mut self) -> anyhow::Result<()> {
        self.signal(Signal::SIGKILL)?;
        self.stop().await?;
        self.folder.open_log().await.map(drop)
    }

    /// Shuts the server down cleanly, keeping its data. Does nothing if it is not running.
    pub async fn stop(&mut self) -> anyhow::Result<()> {
        let Some(mut running) = self.running.take() else {
            return Ok(());
        };
        running.ask_to_stop();
        let ended = poll(PATIENCE, || running.has_ended()).await?;
        ensure!(ended, "{} did not stop", self.launch.name);
        Ok(())
    }

    /// Starts the server again with the same port and data, stopping it first if it runs.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.stop().await?;
        let mut running = self.spawn().await?;
        let Self { launch, folder, .. } = &*self;
        let ready = poll(PATIENCE, || {
            if running.has_ended()? {
                bail!(
                    "{} ended while starting:\n{}",
                    launch.name,
                    folder.log_tail()
                );
            }
            Ok((launch.is_ready)())
        })
        .await?;
        ensure!(
            ready,
            "{} did not become ready:\n{}",
            launch.name,
            folder.log_tail()
        );
        self.running = Some(running);
        Ok(())
    }

    async fn spawn(&self) -> anyhow::Result<Running> {
        let launch = &self.launch;
        let log = self.folder.open_log().await?;
        if let Some(file) = &launch.stale_file {
            let _ = std::fs::remove_file(file);
        }
        let (lifeline, far_end) = UnixStream::pair()?;
        let script = self
            .folder
            .write("supervisor.sh", SUPERVISOR, &launch.account)?;
        let supervisor = launch
            .account
            .command("/bin/sh")
            .arg(script)
            .arg(launch.stop_signal.as_str().trim_start_matches("SIG"))
            .arg(&launch.program)
            .args(&launch.args)
            .envs(launch.env.iter().cloned())
            .stdin(OwnedFd::from(far_end))
            .stdout(self.folder.keep_alive()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", launch.name))?;
        let mut line = String::new();
        BufReader::new(&lifeline).read_line(&mut line)?;
        let pid = line.trim().parse().with_context(|| {
            format!("cannot start {}:\n{}", launch.name, self.folder.log_tail())
        })?;
        Ok(Running {
            supervisor,
            lifeline,
            pid: Pid::from_raw(pid),
        })
    }
}

const SUPERVISOR: &str = include_str!("supervisor.sh");

struct Running {
    supervisor: Child,
    lifeline: UnixStream,
    pid: Pid,
}

impl Running {
    fn ask_to_stop(&self) {
        let _ = self.lifeline.shutdown(Shutdown::Both);
    }

    fn has_ended(&mut self) -> anyhow::Result<bool> {
        Ok(self.supervisor.try_wait()?.is_some())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.ask_to_stop();
        let _ = self.supervisor.wait();
    }
}

/// Says whether `is_done` came true within `limit`.
pub(super) async fn poll(
    limit: Duration,
    mut is_done: impl FnMut() -> anyhow::Result<bool>,
) -> anyhow::Result<bool> {
    let start = Instant::now();
    while !is_done()? {
        if start.elapsed() > limit {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(true)
}

/// Gives a wrapper with a `server` field the controls of [`Server`].
macro_rules! deref_to_server {
    ($wrapper:ty) => {
        impl std::ops::Deref for $wrapper {
            type Target = $crate::embedded::Server;

            fn deref(&self) -> &Self::Target {
                &self.server
            }
        }

        impl std::ops::DerefMut for $wrapper {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.server
            }
        }
    };
}
pub(super) use deref_to_server;
