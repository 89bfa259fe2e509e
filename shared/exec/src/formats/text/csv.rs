//! Turns CSV records into rows of the schema.

use sluice_builtins::Env;
use sluice_builtins::cells::Cells;
use sluice_builtins::json::quote;
use sluice_model::{Error, FileSource, Result, Type, Value, Zone};

use super::Piece;
use super::decode::{Block, Input};
use super::header::{self, Placement};
use super::records::{Dialect, Record, Records};
use super::rows::{Rows, Tallies, counted, misfit, shown};

/// All that it takes to read any block of one file.
pub(super) struct Parser {
    source: FileSource,
    path: String,
    dialect: Dialect,
    pub placement: Placement,
    zone: Zone,
    now: i64,
}

impl Parser {
    /// Reads the header, and gives the records after it.
    pub fn start(source: &FileSource, path: &str, input: Input, env: &Env) -> Result<(Self, Records)> {
        let rows = Rows::new(source, path)?;
        if let Some(field) = rows.fields.iter().find(|field| field.ty.is_nested() || field.ty == Type::Calendar) {
            let message = format!("CSV cannot hold the column `{}` of type {}", field.name, field.ty.sql());
            return Err(Error::new("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message)
                .advise("Declare it as STRING and convert it in the query."));
        }
        let in_file = |column: &usize| ![rows.corrupt, rows.rescue.column].contains(&Some(*column));
        let columns = 0..rows.fields.len();
        let names: Vec<_> = columns.clone().filter(in_file).map(|column| rows.fields[column].name.as_str()).collect();
        let (records, mut placement) = header::start(input, &source.options, &names)?;
        let mut places = std::mem::take(&mut placement.fields).into_iter();
        placement.fields =
            columns.map(|column| if in_file(&column) { places.next().flatten() } else { None }).collect();
        for (index, name) in std::mem::take(&mut placement.extra) {
            if rows.rescue.wants(&name)? {
                placement.extra.push((index, name));
            }
        }
        let (source, path, dialect) = (source.clone(), path.to_owned(), records.dialect);
        Ok((Self { source, path, dialect, placement, zone: env.zone, now: env.now }, records))
    }

    /// Hands over the block's pieces for as long as `take` wants more.
    pub fn parse(&self, block: Block, mut take: impl FnMut(Piece) -> bool) -> Result<Tallies> {
        let (mut records, mut rows) = (Records::new(block.into(), self.dialect), Rows::new(&self.source, &self.path)?);
        let env = Env::new(self.zone, self.now, 0);
        while let Some(piece) = self.piece(&mut records, &mut rows, &env)?
            && take(piece)
        {}
        Ok(rows.tallies)
    }

    fn piece(&self, records: &mut Records, rows: &mut Rows, env: &Env) -> Result<Option<Piece>> {
        let cells = Cells { options: &self.source.options, env, as_spark: rows.mode.is_some() };
        let placement = &self.placement;
        while !rows.is_full() {
            let Some(record) = records.next()? else { break };
            if record.width() < placement.width && !cells.as_spark {
                rows.tallies.short.add(record.line);
            }
            let mut fault = width_fault(&record, placement, cells.as_spark);
            let text = |column: usize| cells.text(record.get(placement.fields[column]?));
            for (column, (field, value)) in rows.fields.iter().zip(&mut rows.values).enumerate() {
                if matches!(field.ty, Type::String) {
                    continue;
                }
                *value = Value::Null;
                if let Some(text) = text(column) {
                    match cells.parse(text, &field.ty)? {
                        Some(parsed) => *value = parsed,
                        None if rows.rescue.column.is_some() => rows.rescue.add(&field.name, &quote(text)),
                        None => fault = fault.or_else(|| Some(misfit(text, field))),
                    }
                }
            }
            for (index, name) in &placement.extra {
                if let Some(text) = cells.text(record.get(*index)) {
                    rows.rescue.add(name, &quote(text));
                }
            }
            rows.push(record.line, record.raw, fault, text)?;
        }
        rows.take()
    }
}

/// Under a `mode` any other width is a fault, as in Spark. Otherwise only a value that has no column is.
fn width_fault(record: &Record<'_>, placement: &Placement, as_spark: bool) -> Option<Error> {
    let (found, wanted) = (record.width(), placement.width);
    let extra = (wanted..found).find_map(|index| record.get(index).filter(|text| !text.trim().is_empty()));
    if extra.is_none() && (!as_spark || (wanted..=placement.padded_width).contains(&found)) {
        return None;
    }
    let detail = extra.map(|text| format!(", so '{}' has no column", shown(text))).unwrap_or_default();
    let message = format!("the row has {} and not {wanted}{detail}", counted(found as u64, "field"));
    Some(
        Error::new("MALFORMED_RECORD_IN_PARSING", message)
            .advise("Give the row one field for each column, with quotes around a value that holds the separator."),
    )
}
