//! Where a file or a folder is.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// `s3://bucket/key` or an absolute path. A key is opaque: it is never decoded or normalised.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location(String);

impl Location {
    pub fn s3(bucket: &str, key: &str) -> Self {
        Self(format!("s3://{bucket}/{key}"))
    }

    /// `path` must be absolute. Its `.` and `..` are resolved, so that one file has one identity.
    pub fn local(path: &Path) -> Self {
        let mut clean = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(clean.pop()),
                other => clean.push(other),
            }
        }
        Self(clean.to_string_lossy().into_owned())
    }

    /// Reads a URI or a path; a relative one starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        if let Some(path) = text.strip_prefix("file://").or_else(|| text.strip_prefix("file:")) {
            return Ok(Self::local(&base.join(path)));
        }
        match text.split_once("://") {
            Some(("s3" | "s3a" | "s3n", rest)) => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                Ok(Self::s3(bucket, key))
            }
            Some((scheme, _)) => {
                Err(Error::unsupported(format!("{scheme}:// locations")).advise("Use s3:// or a local path."))
            }
            None => Ok(Self::local(&base.join(text))),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn bucket_and_key(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix("s3://").map(|rest| rest.split_once('/').unwrap_or((rest, "")))
    }

    pub fn is_s3(&self) -> bool {
        self.bucket_and_key().is_some()
    }

    pub fn join(&self, relative: &str) -> Self {
        Self(format!("{}/{relative}", self.without_slash()))
    }

    pub fn without_slash(&self) -> &str {
        self.0.strip_suffix('/').unwrap_or(&self.0)
    }

    /// The folder that holds it.
    pub fn parent(&self) -> Self {
        Self(self.without_slash().rsplit_once('/').map_or_else(|| self.0.clone(), |(folder, _)| format!("{folder}/")))
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The rest of this location below `folder`, which is empty if the two are the same.
    pub fn below(&self, folder: &Location) -> Option<&str> {
        let rest = self.0.strip_prefix(folder.without_slash())?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
