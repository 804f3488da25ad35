//! A child process that serves.

use std::ops::Deref;
use std::process::{ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{ADMIN_KEY, Api};

/// The binary, with none of the developer's settings.
pub fn stocklock(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stocklock"));
    command
        .args(arguments)
        .current_dir(env!("CARGO_TARGET_TMPDIR"))
        .kill_on_drop(true);
    for (name, _) in std::env::vars() {
        if name.starts_with("STOCKLOCK_") || name.ends_with("_URL") {
            command.env_remove(name);
        }
    }
    command.env(
        "STOCKLOCK_LOG",
        std::env::var("TEST_LOG").unwrap_or("error".into()),
    );
    command
}

/// Derefs to an admin's client. Dropping it kills the process.
pub struct Instance {
    child: Child,
    api: Api,
}

impl Instance {
    pub async fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let line = lines
            .next_line()
            .await
            .unwrap()
            .expect("the service did not start");
        let api = Api::new(line.strip_prefix("Listening on ").unwrap(), ADMIN_KEY);
        Self { child, api }
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
    }

    pub async fn end(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.child.wait().await.unwrap()
    }
}

impl Deref for Instance {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
