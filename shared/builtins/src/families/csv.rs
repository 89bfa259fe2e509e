//! Functions that read and write one CSV record. They follow Spark's quoting, which the file reader does not.

use sluice_model::{Error, Expr, Field, Mode, ReadOptions, Result, Type, Value};

use super::json::{constant_options, ddl, malformed, options};
use crate::cells::{Cells, LADDER, csv_text, first_fit};
use crate::function::{Args, Call, Function, rewrite, scalar};
use crate::{Env, parse_schema};

const OPTIONS: &str = "sep delimiter quote escape nullValue dateFormat timestampFormat timestampNTZFormat timeZone \
    mode columnNameOfCorruptRecord";

pub fn functions() -> Vec<Function> {
    vec![
        scalar("from_csv", "string, string, map?", from_csv).typed(|args| {
            checked_options(args, 2)?;
            flat(args, parse_schema(args.constant(1)?.str())?)
        }),
        scalar("to_csv", "any, map?", to_csv).typed(|args| {
            checked_options(args, 1)?;
            flat(args, args.ty(0)).map(|_| Type::String)
        }),
        rewrite("schema_of_csv", "string, map?", schema_of_csv),
    ]
}

fn checked_options(args: &Args, index: usize) -> Result<ReadOptions> {
    let options = constant_options(args, index)?;
    let given = if index < args.len() { args.constant(index)? } else { Value::Null };
    let mut names = given.list().iter().map(|entry| entry.item(0).str());
    match names.find(|name| !OPTIONS.split(' ').any(|known| known.eq_ignore_ascii_case(name))) {
        Some(name) => Err(Error::unsupported(format!("the option `{name}` of `{}`", args.name))
            .advise(format!("It takes: {}.", OPTIONS.replace(' ', ", ")))),
        None if options.long_separator.is_some() => {
            Err(Error::unsupported(format!("a long separator in `{}`", args.name)).advise("Use one ASCII character."))
        }
        None => Ok(options),
    }
}

fn flat(args: &Args, ty: Type) -> Result<Type> {
    args.require(matches!(ty, Type::Struct(_)))?;
    match ty.children().iter().find(|field| field.ty.is_nested() || field.ty == Type::Calendar) {
        Some(field) => Err(Error::unsupported(format!("{} in `{}`", field.ty.sql(), args.name)).advise("Use JSON.")),
        None => Ok(ty),
    }
}

/// The separator, the quote and the escape.
fn marks(options: &ReadOptions) -> [char; 3] {
    [options.separator.unwrap_or(b','), options.quote.unwrap_or(b'"'), options.escape.unwrap_or(b'\\')].map(char::from)
}

fn split(text: &str, options: &ReadOptions) -> Result<Vec<String>> {
    let ([separator, quote, escape], mut chars, mut fields) = (marks(options), text.chars().peekable(), Vec::new());
    // What Spark makes of a stray quote depends on the rest of the record, and is seldom what was meant.
    let stray = || {
        let shown: String = text.chars().take(200).collect();
        Error::unsupported(format!("the CSV record `{shown}`, where a quoted field does not end at a separator"))
            .advise("If quotes are doubled in it, set the option `escape` to the quote.")
    };
    loop {
        let mut field = String::new();
        if chars.next_if_eq(&quote).is_some() {
            loop {
                let c = chars.next().ok_or_else(stray)?;
                match chars.next_if(|next| c == escape && [quote, escape].contains(next)) {
                    Some(escaped) => field.push(escaped),
                    None if c == quote => break,
                    None => field.push(c),
                }
            }
        } else {
            field.extend(std::iter::from_fn(|| chars.next_if(|c| *c != separator)));
        }
        fields.push(field);
        match chars.next() {
            None => return Ok(fields),
            Some(c) if c == separator => {}
            Some(_) => return Err(stray()),
        }
    }
}

fn from_csv(v: &[Value], call: &Call) -> Result<Value> {
    let (text, (options, _), fields) = (v[0].str(), options(v.get(2))?, call.ty.children());
    let (cells, texts) = (Cells { options: &options, env: call.env, as_spark: true }, split(text, &options)?);
    let corrupt = fields.iter().position(|field| field.name == options.corrupt_column() && field.ty == Type::String);
    let data = fields.iter().enumerate().filter(|(at, _)| Some(*at) != corrupt).map(|(_, field)| field);
    let (mut items, mut faulty) = (Vec::new(), false);
    for (at, field) in data.enumerate() {
        let value = match cells.text(texts.get(at).map(String::as_str)) {
            Some(cell) => cells.parse(cell, &field.ty)?,
            None => Some(Value::Null),
        };
        faulty |= value.is_none();
        items.push(value.unwrap_or_default());
    }
    faulty |= items.len() != texts.len() && !text.is_empty();
    if faulty && options.mode == Some(Mode::FailFast) {
        return Err(malformed(text, &call.ty.sql()));
    }
    if let Some(at) = corrupt {
        items.insert(at, faulty.then_some(text).into());
    }
    Ok(Value::List(items))
}

fn to_csv(v: &[Value], call: &Call) -> Result<Value> {
    let ((options, _), mut record) = (options(v.get(1))?, String::new());
    let [separator, quote, escape] = marks(&options);
    for (at, (value, field)) in v[0].list().iter().zip(call.args[0].ty.children()).enumerate() {
        record.extend((at > 0).then_some(separator));
        let text = match value {
            Value::Null => options.null_value.clone().unwrap_or_default(),
            _ => csv_text(value, &field.ty, &options, call.env)?,
        };
        let is_comment = at == 0 && text.starts_with('#');
        if is_comment || text.contains([separator, quote, '\n', '\r']) || (text.is_empty() && !value.is_null()) {
            let escaped =
                text.chars().flat_map(|c| [quote, escape].contains(&c).then_some(escape).into_iter().chain([c]));
            record.extend([quote].into_iter().chain(escaped).chain([quote]));
        } else {
            record += &text;
        }
    }
    Ok(record.into())
}

fn schema_of_csv(args: Args) -> Result<Expr> {
    let (text, options, env) = (args.constant(0)?, checked_options(&args, 1)?, Env::new(args.zone, 0, 0));
    args.require(!text.is_null())?;
    let (cells, mut fields) = (Cells { options: &options, env: &env, as_spark: true }, Vec::new());
    for (at, cell) in split(text.str(), &options)?.iter().enumerate() {
        let ty = cells.text(Some(cell)).map_or(Ok(Type::String), |cell| first_fit(cell, &LADDER, &cells))?;
        fields.push(Field::new(format!("_c{at}"), ty));
    }
    Ok(Expr::literal(ddl(&Type::Struct(fields.into())), Type::String))
}
