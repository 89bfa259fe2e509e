//! Where text goes, and how it looks.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use sluice_model::{Error, Result, Timestamp};
use sluice_runner::Activity;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn show_warnings() {
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).without_time().with_target(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("sluice", tracing::Level::WARN)).init();
}

/// Writes a result. A reader that has had enough is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::outage(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(&value).map_err(Error::internal)? + "\n")
}

/// Control characters in a file's name or a value must not reach the terminal as commands.
pub fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(shown).collect()
}

pub fn say(message: &str) {
    labelled("", "", message);
}

pub fn notice(message: &str) {
    labelled("notice: ", "33", message);
}

/// Takes the text of an [`Error`].
pub fn error(text: &str) {
    let (label, rest) = text.split_at(text.find("]:").map_or(0, |end| end + 2));
    labelled(label, "31", rest);
}

fn labelled(label: &str, colour: &str, message: &str) {
    let coloured = !label.is_empty()
        && io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let (label, message) = (printable(label), printable(message));
    // With stderr closed there is nobody left to tell.
    let _ = match coloured {
        true => writeln!(io::stderr(), "\x1b[1;{colour}m{label}\x1b[0m{message}"),
        false => writeln!(io::stderr(), "{label}{message}"),
    };
}

/// Aligned columns with no borders, each line ended. Those in `right` hold numbers.
pub fn columns(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>, right: &[usize]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header.iter().map(|name| printable(name)));
    }
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if right.contains(&at) { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// RFC 3339, in UTC.
pub fn time(at: Timestamp) -> String {
    DateTime::from_timestamp_micros(at.micros()).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// A bar in a terminal. Elsewhere it prints a line for long waits and long loads only.
pub struct Progress {
    bar: ProgressBar,
    last_line: std::cell::RefCell<String>,
}

impl Progress {
    pub fn start() -> Self {
        let bar = ProgressBar::new_spinner();
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, last_line: Default::default() }
    }

    pub fn show(&self, activity: Activity) {
        let (message, template, worth_a_line) = match activity {
            Activity::WaitingForLease => ("Waiting for another run to end".to_owned(), "{spinner} {msg}", true),
            Activity::Updating(name) => (format!("Updating {}", printable(name)), "{spinner} {msg} {elapsed}", false),
            Activity::Loading { done, total } => {
                self.bar.set_length(total as u64);
                self.bar.set_position(done as u64);
                (
                    format!("Loading {}", count(total, "file")),
                    "{spinner} {msg} {bar:30} {pos}/{len} {elapsed}",
                    total >= 100,
                )
            }
        };
        if *self.last_line.borrow() != message {
            if worth_a_line && self.bar.is_hidden() {
                say(&message);
            }
            self.bar
                .set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()));
            self.bar.set_message(message.clone());
            self.last_line.replace(message);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
