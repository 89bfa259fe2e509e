//! What becomes of a value that is not of its column's type, and what its refusal says.

use sluice_model::{Error, Field, FileSource, Mode, NumberStyle, Type, Zone};

use crate::formats::observed::{Observed, Widening};
use crate::formats::wording::shown;

/// The rules of one source, for the columns of its `schema.data`.
pub struct Misfits {
    /// Whether each column's type comes from files, and not from a schema or a hint.
    pub is_inferred: Vec<bool>,
    /// Whether a misfit becomes null, and goes into the rescued column.
    pub are_rescued: bool,
    widening: Option<Widening>,
    takes_hints: bool,
}

impl Misfits {
    pub fn of(source: &FileSource, zone: Zone) -> Self {
        let options = &source.options;
        let can_rescue = source.rescued_column().is_some();
        let is_asked = can_rescue && options.rescues_misfits;
        let widens = source.evolves() && (!is_asked || options.widens_before_rescue);
        Self {
            is_inferred: source.schema.data.iter().map(|column| source.infers(&column.name)).collect(),
            are_rescued: is_asked || (can_rescue && options.mode == Some(Mode::Permissive)),
            widening: widens.then(|| Widening::of(source, zone)),
            takes_hints: options.by_name,
        }
    }

    pub fn may_widen(&self, column: usize) -> bool {
        self.widening.is_some() && self.is_inferred[column]
    }

    /// Stops the reading if the stream should take a wider type for the value.
    pub fn check_width(&self, column: usize, field: &Field, value: impl FnOnce() -> Observed) -> Result<(), Error> {
        match self.widening.filter(|_| self.is_inferred[column]) {
            Some(rules) if value().widen(&field.ty, rules) != field.ty => Err(too_narrow(field)),
            _ => Ok(()),
        }
    }

    pub fn refusal(&self, text: &str, column: usize, field: &Field) -> Error {
        let message = format!("'{}' in the column `{}` is not a valid {}", shown(text), field.name, field.ty.sql());
        let error = Error::new("MALFORMED_RECORD_IN_PARSING", message);
        if let Some(advice) = of_notation(text.trim().trim_matches('"'), field) {
            return error.advise(advice);
        }
        match self.is_inferred[column] {
            true => error.advise(self.for_inferred(field)),
            false => error
                .advise("Correct the value, or declare the column as STRING and convert it in the query.")
                .advise(BY_NEW_TYPE),
        }
        .advise(BY_MODE)
    }

    pub fn for_inferred(&self, field: &Field) -> String {
        let remedy = match self.takes_hints {
            true => format!("set `schemaHints` to '{} STRING'", field.name),
            false => "declare a schema with the column as STRING".to_owned(),
        };
        format!("The type was inferred from other files. Correct the value, or {remedy} and run a full refresh.")
    }
}

pub const BY_MODE: &str = "To load only the other rows, set the option `mode` to DROPMALFORMED.";

pub const BY_NEW_TYPE: &str = "A streaming table that has the column needs a full refresh to change its type.";

/// The runner takes this for a request to widen the stream's schema. Users see it only if that cannot be done.
pub fn too_narrow(field: &Field) -> Error {
    let message = format!("the column `{}` was inferred as {}, and the file needs more", field.name, field.ty.sql());
    Error::new(Error::TYPE_TOO_NARROW, message).advise("Run a full refresh, which infers the types again.")
}

/// The advice for a value that is sound, but written in another way than the reader expects.
fn of_notation(text: &str, field: &Field) -> Option<String> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = |style: NumberStyle| style.plain(text).is_some_and(|plain| plain.parse::<f64>().is_ok());
    let format_option = match field.ty {
        Type::Date => "dateFormat",
        Type::Timestamp => "timestampFormat",
        _ => "timestampNTZFormat",
    };
    Some(match &field.ty {
        ty if ty.is_numeric() && text.contains(',') && text.contains(|c: char| c.is_ascii_digit()) => {
            let readings = match (is_number(NumberStyle::GERMAN), is_number(NumberStyle::ENGLISH)) {
                (true, true) => "de-DE if the comma is a decimal mark, or en-US if it groups thousands",
                (false, true) => "en-US for a comma that groups thousands",
                _ => "de-DE or fr-FR for a decimal comma",
            };
            format!("Set the option `locale` to the sender's, such as {readings}.")
        }
        ty if ty.is_datetime() && is_digits(text) => format!(
            "A bare number is no date. If it counts days or milliseconds, declare the column as BIGINT and convert it \
             in the query, with date_add or timestamp_millis. Digits such as 20310301 need the option `{format_option}`."
        ),
        Type::Date if text.contains(':') && sluice_builtins::parse_date(text).is_some() => {
            format!("A DATE would lose the time of day. Declare the column as TIMESTAMP. {BY_NEW_TYPE}")
        }
        Type::TimestampNtz if sluice_builtins::TimeText::parse(text).is_some_and(|time| time.zone.is_some()) => {
            format!("A TIMESTAMP_NTZ would lose the time zone. Declare the column as TIMESTAMP. {BY_NEW_TYPE}")
        }
        ty if ty.is_datetime() => format!("Correct the value, or describe it in the option `{format_option}`."),
        _ => return None,
    })
}
