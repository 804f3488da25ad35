//! The entity tag of a SKU.

use std::fmt;

use serde::Serialize;

/// Serialised as part of a stored fingerprint, in which a version is a bare number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum ETag {
    Version(i64),
    /// With a hash of the body, which pools and members change while the version stays.
    Hashed(i64, u64),
}

impl ETag {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once('-') {
            None => Self::Version(text.parse().ok()?),
            Some((version, hash)) => {
                Self::Hashed(version.parse().ok()?, u64::from_str_radix(hash, 16).ok()?)
            }
        })
    }

    /// A bare version guards the SKU's own row alone.
    pub fn matches(self, current: Self) -> bool {
        let (Self::Version(version) | Self::Hashed(version, _)) = current;
        self == current || self == Self::Version(version)
    }
}

impl fmt::Display for ETag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(version) => write!(f, "{version}"),
            Self::Hashed(version, hash) => write!(f, "{version}-{hash:x}"),
        }
    }
}
