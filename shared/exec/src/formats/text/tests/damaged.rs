//! Random tables in random dialects, some of them damaged. Each gives exactly its table, or is refused.

use fastrand::Rng;
use sluice_builtins::to_text;
use sluice_model::{ErrorKind, Field, FileSource, Format, Result, Type, Value, Zone};

use super::{HEADER, env, file, load, pick, source};
use crate::formats::text::Inference;

const NAMES: [&str; 6] = ["id", "Unit price", "city", "code", "born", "note"];
const WORDS: [&str; 9] = ["Ann", "Zoë", "Okafor, Ben", "a;b", "x|y", "12\" pan", "two\nlines", "Total", "a ~|~ b"];

type Table = Vec<Vec<String>>;

struct Written {
    separator: &'static str,
    options: Vec<(&'static str, &'static str)>,
    /// The fields of the header and of each row, with their quotes.
    lines: Table,
    line_end: &'static str,
}

fn value(rng: &mut Rng, ty: &Type, is_code: bool) -> String {
    match ty {
        Type::Int => rng.i32(-99..999).to_string(),
        Type::Double => format!("{}.{}5", rng.u16(..2_000), rng.u8(..10)),
        Type::Date => format!("2031-0{}-1{}", rng.u8(1..10), rng.u8(..10)),
        _ if is_code => format!("0{}", rng.u16(1_000..)),
        _ => pick(rng, &WORDS).to_owned(),
    }
}

/// Only the first column is never empty, so that no row is.
fn table(rng: &mut Rng) -> (Vec<Field>, Table) {
    let types = [Type::Int, Type::Double, Type::Date, Type::String, Type::String];
    let columns: Vec<_> =
        NAMES[..rng.usize(2..=6)].iter().map(|name| Field::new(*name, types[rng.usize(..5)].clone())).collect();
    let row = |rng: &mut Rng| {
        let cell = |(at, column): (usize, &Field)| match at > 0 && rng.u8(..4) == 0 {
            true => String::new(),
            false => value(rng, &column.ty, column.name == "code"),
        };
        columns.iter().enumerate().map(cell).collect()
    };
    let rows = (0..rng.usize(2..8)).map(|_| row(rng)).collect();
    (columns, rows)
}

fn write(rng: &mut Rng, columns: &[Field], rows: &Table) -> Written {
    let separator = pick(rng, &[",", ",", ";", "\t", "|", "~|~", "§"]);
    let has_decimal_commas = rng.u8(..4) == 0;
    let quotes_all = rng.u8(..4) == 0;
    let ends_in_separator = rng.u8(..6) == 0;
    let mut options = vec![HEADER, ("inferSchema", "true")];
    options.extend((separator.len() > 1 || rng.bool()).then_some(("sep", separator)));
    options.extend(has_decimal_commas.then_some(("locale", "de-DE")));

    let field = |text: &str, ty: &Type| {
        let text = if has_decimal_commas && *ty == Type::Double { text.replace('.', ",") } else { text.to_owned() };
        let needs_quotes = quotes_all || text.contains(separator) || text.contains(['"', '\n']);
        if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
    };
    let mut lines = vec![columns.iter().map(|column| field(&column.name, &Type::String)).collect()];
    for row in rows {
        let fields = row.iter().zip(columns).map(|(text, column)| field(text, &column.ty));
        lines.push(fields.chain(ends_in_separator.then(String::new)).collect());
    }
    Written { separator, options, lines, line_end: pick(rng, &["\n", "\r\n"]) }
}

/// Puts a separator anywhere outside the quotes of a row, or a quote where it opens or closes a field.
///
/// A quote inside a bare field would be text, and so no damage.
fn damage(rng: &mut Rng, written: &mut Written) {
    let row = rng.usize(1..written.lines.len());
    let column = rng.usize(..written.lines[row].len());
    let field = &mut written.lines[row][column];
    let is_quoted = field.starts_with('"');
    let ends = [0, field.len()];
    match rng.bool() {
        true if is_quoted => field.insert_str(pick(rng, &ends), written.separator),
        true => field.insert_str(field.floor_char_boundary(rng.usize(..=field.len())), written.separator),
        false => field.insert(if is_quoted { pick(rng, &ends) } else { 0 }, '"'),
    }
}

fn inferred(mut source: FileSource, text: &str) -> Result<FileSource> {
    source.schema.data.clear();
    source.inferred = true;
    let mut inference = Inference::default();
    inference.add(&source, &file("file", text.as_bytes(), false), &env())?;
    let columns = inference.finish(&source).into_iter();
    source.schema.data = columns.map(|(name, observed)| Field::new(name, observed.ty().unwrap())).collect();
    Ok(source)
}

/// The names, and then each value as text.
fn read_back(source: &FileSource, text: &str) -> Result<Table> {
    let columns = &source.schema.data;
    let cell = |(value, column): (&Value, &Field)| match value.is_null() {
        true => String::new(),
        false => to_text(value, &column.ty, Zone::UTC).unwrap(),
    };
    let rows = load(source, &file("file", text.as_bytes(), false))?.rows;
    let names = columns.iter().map(|column| column.name.clone()).collect();
    Ok([names].into_iter().chain(rows.iter().map(|row| row.iter().zip(columns).map(cell).collect())).collect())
}

#[test]
fn a_file_gives_exactly_its_table_or_is_refused() {
    for seed in 0..2_000 {
        let rng = &mut Rng::with_seed(seed);
        let (columns, rows) = table(rng);
        let mut written = write(rng, &columns, &rows);
        let is_damaged = rng.bool();
        if is_damaged {
            damage(rng, &mut written);
        }
        let text: String = written.lines.iter().map(|line| line.join(written.separator) + written.line_end).collect();
        let wanted: Table =
            [columns.iter().map(|column| column.name.clone()).collect()].into_iter().chain(rows).collect();

        let mut declared = source(Format::Csv, &written.options);
        declared.schema.data = columns;
        for source in [inferred(declared.clone(), &text), Ok(declared)] {
            match source.and_then(|source| read_back(&source, &text)) {
                Ok(table) => assert_eq!(table, wanted, "seed {seed}:\n{text}"),
                Err(error) => assert!(is_damaged && error.kind() == ErrorKind::Invalid, "seed {seed}: {error}\n{text}"),
            }
        }
    }
}
