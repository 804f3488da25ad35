use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, bail};
use rand::distr::{Alphanumeric, SampleString};

use super::Account;
use super::server::{PATIENCE, poll};

const LOG: &str = "server.log";

/// Lets the server's user through to its own files, and nobody list the folder.
const PASSABLE: u32 = 0o711;

/// The folder of one server, which one process at a time may use.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    tenure: Tenure,
}

#[derive(Debug)]
enum Tenure {
    Kept {
        _lock: File,
    },
    /// The janitor deletes the folder once the parent and every supervisor have closed its input.
    Temporary {
        janitor: Child,
        input: Option<std::io::PipeWriter>,
    },
}

impl Folder {
    /// Opens or creates a folder that is kept between runs.
    pub async fn open(path: &Path) -> anyhow::Result<Self> {
        let cannot = || format!("cannot use the data folder {}", path.display());
        create_passable(path).with_context(cannot)?;
        let path = path.canonicalize().with_context(cannot)?;
        let lock = private_file()
            .open(path.join("owner.lock"))
            .with_context(cannot)?;
        // A parent that was just killed may take a moment to let go.
        if !lock_within(&lock, Duration::from_secs(1)).await? {
            bail!(
                "another stocklock is already using the data folder {}. Stop it, or choose \
                 another folder (`--data-dir`, for `stocklock dev`)",
                path.display()
            );
        }
        Ok(Self {
            path,
            tenure: Tenure::Kept { _lock: lock },
        })
    }

    /// Creates a folder that is deleted on drop, or when this process ends in any way.
    pub fn temporary() -> anyhow::Result<Self> {
        let mut parent = std::env::temp_dir();
        if Account::unprivileged("nobody").is_ok_and(|other| other.check_reaches(&parent).is_err())
        {
            parent = "/tmp".into();
        }
        let dir = tempfile::Builder::new()
            .prefix("stocklock-")
            .tempdir_in(parent)
            .context("cannot create a temporary folder")?;
        fs::set_permissions(dir.path(), Permissions::from_mode(PASSABLE))?;
        let (output, input) = std::io::pipe()?;
        let janitor = Account::current()
            .command("/bin/sh")
            .args([
                "-c",
                r#"trap '' HUP INT TERM; cat >/dev/null; rm -rf -- "$1""#,
                "stocklock-janitor",
            ])
            .arg(dir.path())
            .stdin(output)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Self {
            path: dir.keep(),
            tenure: Tenure::Temporary {
                janitor,
                input: Some(input),
            },
        })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file that only `owner` can read.
    pub fn write(&self, name: &str, text: &str, owner: &Account) -> anyhow::Result<PathBuf> {
        let path = self.path.join(name);
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        owner.own(file.path())?;
        file.persist(&path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Creates, if missing, a subfolder that only `owner` can enter.
    pub fn subfolder(&self, name: &str, owner: &Account) -> anyhow::Result<PathBuf> {
        let path = self.path.join(name);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)?;
        owner.own(&path)?;
        Ok(path)
    }

    /// The folder's random password, made on first use and kept in the file `password`.
    pub fn password(&self, owner: &Account) -> anyhow::Result<String> {
        let path = self.path.join("password");
        if !path.exists() {
            self.write(
                "password",
                &Alphanumeric.sample_string(&mut rand::rng(), 32),
                owner,
            )?;
        }
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Opens the log once every process of the previous run has ended: they all inherit its lock.
    pub(super) async fn open_log(&self) -> anyhow::Result<File> {
        let path = self.path.join(LOG);
        let log = private_file().open(&path)?;
        if !lock_within(&log, PATIENCE).await? {
            bail!(
                "an earlier server still writes to {}. End it, then try again",
                path.display()
            );
        }
        log.set_len(0)?;
        Ok(log)
    }

    pub(super) fn log_tail(&self) -> String {
        let log = fs::read(self.path.join(LOG)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }

    /// A handle that keeps a temporary folder in place while a process holds it.
    pub(super) fn keep_alive(&self) -> std::io::Result<Stdio> {
        match &self.tenure {
            Tenure::Temporary {
                input: Some(input), ..
            } => Ok(input.try_clone()?.into()),
            _ => Ok(Stdio::null()),
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Tenure::Temporary { janitor, input } = &mut self.tenure {
            input.take();
            let _ = janitor.wait();
        }
    }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600);
    options
}

/// Sets the mode of each new folder itself, because a strict umask would shut the server out.
fn create_passable(path: &Path) -> std::io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_passable)?;
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(PASSABLE))
}

async fn lock_within(file: &File, limit: Duration) -> anyhow::Result<bool> {
    poll(limit, || match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error.into()),
    })
    .await
}
