use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Context;
use nix::unistd::{Uid, User};

/// The system user that a server runs as.
#[derive(Clone, Debug, Default)]
pub struct Account(Option<User>);

impl Account {
    /// The user of this process.
    pub fn current() -> Self {
        Self(None)
    }

    /// The user of this process, unless that is root: then `preferred`, or else `nobody`.
    pub fn unprivileged(preferred: &str) -> anyhow::Result<Self> {
        if !Uid::effective().is_root() {
            return Ok(Self::current());
        }
        [preferred, "nobody"]
            .into_iter()
            .find_map(|name| User::from_name(name).ok().flatten())
            .map(|user| Self(Some(user)))
            .with_context(|| {
                format!("this server cannot run as root: add a user named {preferred}")
            })
    }

    /// A command that runs as this user, out of reach of Ctrl-C and of the parent's secrets.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = ["PATH", "LD_LIBRARY_PATH", "JAVA_HOME", "TZ"];
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(
                inherited
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .env("LC_ALL", "C")
            .current_dir("/")
            .stdin(Stdio::null())
            .process_group(0);
        if let Some(user) = &self.0 {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    /// Makes this user the owner of `path`.
    pub fn own(&self, path: &Path) -> anyhow::Result<()> {
        let Some(user) = &self.0 else { return Ok(()) };
        std::os::unix::fs::lchown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
            .with_context(|| format!("cannot give {} to the user {}", path.display(), user.name))
    }

    /// Fails with advice if this user cannot enter or run `path`.
    pub(super) fn check_reaches(&self, path: &Path) -> anyhow::Result<()> {
        let Some(user) = &self.0 else { return Ok(()) };
        let status = self
            .command("/bin/sh")
            .args(["-c", r#"test -x "$1""#, "sh"])
            .arg(path)
            .status()?;
        anyhow::ensure!(
            status.success(),
            "this server cannot run as root, and the user {} cannot reach {}. Use a folder whose \
             parents are open to other users, such as one under /var/lib, or run as an ordinary \
             user",
            user.name,
            path.display()
        );
        Ok(())
    }
}
