//! The parts that the readers' messages share.

use sluice_model::Drift;

/// How many names a message lists.
pub const LISTED_NAMES: usize = 10;

/// Text from a file, short enough for a message and on one line.
pub fn shown(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(100)];
    format!("{}{}", start.replace(char::is_control, " "), if start.len() < text.len() { "..." } else { "" })
}

pub fn listed(names: &[impl AsRef<str>]) -> String {
    let first: Vec<_> = names.iter().take(LISTED_NAMES).map(|name| format!("`{}`", shown(name.as_ref()))).collect();
    match names.len() {
        0 => "no names".to_owned(),
        1..=LISTED_NAMES => first.join(", "),
        _ => format!("{} and more", first.join(", ")),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The notice of the schema's columns that a file lacks, if there are any. `why` ends the word "because".
pub fn missing(why: &str, names: &[impl AsRef<str>]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{}, because {why}: {}.", Drift::Missing, listed(names)))
}

/// The notice of a file's columns that the schema lacks, if there are any.
pub fn unknown(names: &[impl AsRef<str>]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{}, because the schema lacks them: {}.", Drift::Unknown, listed(names)))
}
