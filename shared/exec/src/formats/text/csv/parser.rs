//! Turns CSV records into rows of the schema.

use sluice_builtins::Env;
use sluice_builtins::cells::Cells;
use sluice_builtins::json::quote;
use sluice_model::{Error, FileSource, Result, Type, Value, Zone};

use super::header::{self, Placement, Start};
use super::not_data::{NotData, Screen};
use super::records::{Dialect, Record, Records};
use super::separator::Separator;
use super::values::Values;
use super::widths::{Widths, width_fault};
use crate::formats::observed::{Kind, Observed};
use crate::formats::text::decode::Block;
use crate::formats::text::parallel::BlockParser;
use crate::formats::text::rows::{Rows, Tallies};
use crate::formats::text::{Piece, TextFile};

/// All that it takes to read any block of one file.
pub struct Parser {
    source: FileSource,
    path: String,
    dialect: Dialect,
    pub placement: Placement,
    screen: Screen,
    zone: Zone,
    now: i64,
}

/// What some blocks tell about the file as a whole.
#[derive(Default)]
pub struct Findings {
    pub tallies: Tallies,
    pub widths: Widths,
}

impl Parser {
    /// Reads the header, and gives the records after it.
    pub fn start(source: &FileSource, file: &TextFile, env: &Env) -> Result<(Self, Records)> {
        let rows = Rows::new(source, &file.path, env.zone)?;
        if let Some(field) = rows.fields.iter().find(|field| field.ty.is_nested() || field.ty == Type::Calendar) {
            let message = format!("CSV cannot hold the column `{}` of type {}", field.name, field.ty.sql());
            return Err(Error::new("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message)
                .advise("Declare it as STRING and convert it in the query."));
        }

        let in_file = |column: &usize| ![rows.corrupt, rows.rescue.column].contains(&Some(*column));
        let columns = 0..rows.fields.len();
        let names: Vec<_> = columns.clone().filter(in_file).map(|column| rows.fields[column].name.as_str()).collect();
        let Start { records, mut placement, screen } = header::start(file, &source.options, &names)?;

        let mut places = std::mem::take(&mut placement.fields).into_iter();
        placement.fields =
            columns.map(|column| if in_file(&column) { places.next().flatten() } else { None }).collect();
        for (index, name) in std::mem::take(&mut placement.extra) {
            if rows.rescue.wants(&name)? {
                placement.extra.push((index, name));
            }
        }

        let parser = Self {
            source: source.clone(),
            path: file.path.clone(),
            dialect: records.dialect,
            placement,
            screen,
            zone: env.zone,
            now: env.now,
        };
        Ok((parser, records))
    }

    #[inline]
    fn add(&self, record: &Record<'_>, values: &Values<'_>, rows: &mut Rows, widths: &mut Widths) -> Result<()> {
        let placement = &self.placement;
        let cells = &values.cells;
        if !cells.as_spark {
            widths.add(record);
            if record.width() < placement.width {
                rows.tallies.short.add(record.line);
            }
        }

        let mut fault = width_fault(record, placement, cells.as_spark);
        let text = |column: usize| cells.text(record.get(placement.fields[column]?));
        for (column, (field, value)) in rows.fields.iter().zip(&mut rows.values).enumerate() {
            if matches!(field.ty, Type::String) {
                continue;
            }
            *value = Value::Null;
            let Some(text) = text(column) else { continue };
            if let Some(parsed) = values.read(text, &field.ty, rows.misfits.is_inferred[column])? {
                *value = parsed;
                continue;
            }

            let kind = values.kind(text)?.unwrap_or(Kind::Text);
            if fault.is_none() {
                rows.misfits
                    .check_width(column, field, || Observed::of(kind, text))
                    .map_err(|e| e.on_line(record.line))?;
            }
            if rows.misfits.are_rescued {
                rows.rescue.add(&field.name, &quote(text));
            } else if fault.is_none() {
                fault = Some(match self.is_unannounced_header(record, text, &field.name) {
                    true => unannounced_header(),
                    false if record.width() == 1 && placement.width > 1 => (rows.misfits.refusal(text, column, field))
                        .advise("It is the row's only field. If the file has another separator, name it in the option `sep`."),
                    false => rows.misfits.refusal(text, column, field),
                });
            }
        }

        for (index, name) in &placement.extra {
            if let Some(text) = cells.text(record.get(*index)) {
                rows.rescue.add(name, &quote(text));
            }
        }
        rows.push(record.line, record.raw, fault, text)
    }

    fn is_unannounced_header(&self, record: &Record<'_>, text: &str, column: &str) -> bool {
        !self.placement.has_header && record.line == 1 && text.trim().eq_ignore_ascii_case(column)
    }
}

impl BlockParser for Parser {
    type Block = Block;
    type Findings = Findings;

    fn parse(&self, block: Block, mut take: impl FnMut(Piece) -> bool) -> Result<Findings> {
        let mut records = Records::new(block.into(), self.dialect);
        let mut rows = Rows::new(&self.source, &self.path, self.zone)?;
        let mut widths = Widths::default();
        let env = Env::new(self.zone, self.now, 0);
        let cells = Cells { options: &self.source.options, env: &env, as_spark: rows.mode.is_some() };
        let values = Values { cells, commas_separate: self.dialect.separator == Separator::COMMA };

        loop {
            while !rows.is_full()
                && let Some(record) = records.next()?
            {
                match self.screen.check(&record)? {
                    None => self.add(&record, &values, &mut rows, &mut widths)?,
                    Some(NotData::Header) => rows.tallies.headers.add(record.line),
                    Some(NotData::Units) => rows.tallies.units.add(record.line),
                    Some(NotData::Total) => rows.tallies.totals.add(record.line),
                }
            }
            if !rows.take()?.is_some_and(&mut take) {
                return Ok(Findings { tallies: rows.tallies, widths });
            }
        }
    }

    fn join(findings: &mut Findings, later: Findings) {
        findings.tallies.join(later.tallies);
        findings.widths.join(later.widths);
    }
}

fn unannounced_header() -> Error {
    Error::new("MALFORMED_RECORD_IN_PARSING", "the first row names the columns, and is read as data")
        .advise("Set the option `header` to true.")
}
