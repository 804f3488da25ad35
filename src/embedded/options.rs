use std::path::PathBuf;

use super::Folder;

/// Where a server keeps its data, and settings that override the built-in ones.
#[derive(Clone, Debug)]
pub struct Options {
    dir: Option<PathBuf>,
    pub(super) settings: Vec<(String, String)>,
    /// The folder of Postgres's programs, if they are not to be searched for.
    pub(super) programs: Option<PathBuf>,
}

impl Options {
    /// Keeps the data in `dir` between runs. Each server needs a folder of its own.
    pub fn in_dir(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: Some(dir.into()),
            settings: Vec::new(),
            programs: None,
        }
    }

    /// Keeps the data in a folder that is deleted when the server is dropped or its parent ends.
    pub fn temporary() -> Self {
        Self {
            dir: None,
            settings: Vec::new(),
            programs: None,
        }
    }

    /// Adds a setting, in the server's own configuration syntax.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// The settings as the lines of a configuration file.
    pub(super) fn lines(&self, separator: &str) -> String {
        self.settings
            .iter()
            .map(|(name, value)| format!("{name}{separator}{value}\n"))
            .collect()
    }

    pub(super) fn is_temporary(&self) -> bool {
        self.dir.is_none()
    }

    pub(super) async fn open_folder(&self) -> anyhow::Result<Folder> {
        match &self.dir {
            Some(dir) => Folder::open(dir).await,
            None => Folder::temporary(),
        }
    }
}
