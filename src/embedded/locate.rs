use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::unistd::Uid;

/// Folders with one installation per entry, each with a `bin` folder.
const INSTALLATIONS: [&str; 5] = [
    "/usr/lib/postgresql",
    "/opt/homebrew/opt",
    "/usr/local/opt",
    "/home/linuxbrew/.linuxbrew/opt",
    "/usr",
];

const PLAIN_FOLDERS: [&str; 5] = [
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/opt/homebrew/bin",
    "/opt/homebrew/sbin",
];

/// The folder in which `stocklock dev` keeps its data unless told otherwise.
pub fn default_data_dir() -> anyhow::Result<PathBuf> {
    Ok(home()?.join("dev"))
}

/// Where `scripts/setup` puts what it cannot install system-wide.
pub(super) fn tools_dir() -> Option<PathBuf> {
    Some(home().ok()?.join("tools"))
}

/// Root's home is usually closed to the user that Postgres runs as. `scripts/lib.sh` agrees.
fn home() -> anyhow::Result<PathBuf> {
    if Uid::effective().is_root() {
        return Ok("/var/lib/stocklock".into());
    }
    std::env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".local/share")))
        .map(|dir| dir.join("stocklock"))
        .context("no home folder: set HOME or XDG_DATA_HOME")
}

/// Finds the first of `names` where `scripts/setup` puts programs, on `PATH`, or where package
/// managers put them. An absolute name is tried as it is.
pub fn find_program(names: &[&str]) -> Option<PathBuf> {
    find_programs(names).into_iter().next()
}

/// Every match of [`find_program`], best first.
pub(super) fn find_programs(names: &[&str]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    folders.extend(tools_dir().iter().flat_map(|tools| installations(tools)));
    folders.extend(
        std::env::var_os("PATH")
            .iter()
            .flat_map(std::env::split_paths),
    );
    folders.extend(std::env::var_os("CONDA_PREFIX").map(|dir| Path::new(&dir).join("bin")));
    folders.extend(PLAIN_FOLDERS.map(PathBuf::from));
    for parent in INSTALLATIONS {
        folders.extend(installations(Path::new(parent)));
    }
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .filter(|path| path.is_absolute() && is_executable(path))
        .collect()
}

/// Highest name first, which is the newest version.
fn installations(parent: &Path) -> Vec<PathBuf> {
    let entries = parent.read_dir().into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries.map(|entry| entry.path().join("bin")).collect();
    folders.sort_by(|a, b| b.cmp(a));
    folders
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub(super) fn not_installed(server: &str, apt: &str, brew: &str) -> String {
    let name = server.to_lowercase();
    format!(
        "{server} is not installed. Run `scripts/setup {name}` in a checkout of stocklock, or \
         `sudo apt-get install {apt}`, or `brew install {brew}`, or put its programs on PATH"
    )
}
