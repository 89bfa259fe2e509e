//! How a file's columns can differ from its schema. The notice of each kind starts with its own words.

use std::fmt;

#[derive(Clone, Copy, Debug)]
pub enum Drift {
    Missing,
    Unknown,
    Renamed,
    Rescued,
}

impl Drift {
    pub fn opening(self) -> &'static str {
        match self {
            Self::Missing => "Filled with nulls",
            Self::Unknown => "Left out",
            Self::Renamed => "Read by position",
            Self::Rescued => "Rescued values of",
        }
    }

    pub fn is_told_by(notice: &str) -> bool {
        [Self::Missing, Self::Unknown, Self::Renamed, Self::Rescued]
            .iter()
            .any(|kind| notice.starts_with(kind.opening()))
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.opening())
    }
}
