//! Writes the arguments of `spark.sql` into its text as literals, which is also how Spark 4.1 binds them.

use std::collections::HashMap;

use sluice_builtins::to_text;
use sluice_model::{Error, Result, Type, Value, Zone};

use crate::tree::{UnresolvedExpr, UnresolvedKind};

/// Spark would replace `${name}` even inside quotes, so it must not reach the parser as plain text.
pub(super) fn without_variables(sql: &str) -> Result<&str> {
    match sql.split_once("${").is_some_and(|(_, rest)| rest.contains('}')) {
        true => Err(Error::unsupported("`${…}` in SQL that comes from Python")
            .advise("Read the setting with spark.conf.get(), and put its value in the text.")),
        false => Ok(sql),
    }
}

/// A marker with no argument stays, for the parser to report.
pub(super) fn bind(sql: &str, positional: &[UnresolvedExpr], named: &HashMap<&str, UnresolvedExpr>) -> Result<String> {
    let (mut bound, mut rest, mut positional) = (String::new(), sql, positional.iter());
    while !rest.is_empty() {
        let (token, after) = rest.split_at_checked(token_length(rest)).unwrap_or((rest, ""));
        let argument = match token.strip_prefix(':') {
            // After a name, a colon belongs to a type such as `struct<a:int>`.
            Some(name) if !bound.ends_with(|char: char| in_word(char) || char == '`') => named.get(name),
            _ if token == "?" => positional.next(),
            _ => None,
        };
        match argument {
            Some(argument) => bound += &format!(" {} ", constant(argument)?),
            None => bound += token,
        }
        rest = after;
    }
    Ok(bound)
}

fn in_word(char: char) -> bool {
    char.is_alphanumeric() || char == '_'
}

/// The length of the comment, quoted text, word, marker or other character that the text starts with.
fn token_length(text: &str) -> usize {
    let word = |text: &str| text.find(|char| !in_word(char)).unwrap_or(text.len());
    let bytes = text.as_bytes();
    let quoted = |mut at: usize, quote: u8, escapes: bool| {
        while let Some(byte) = bytes.get(at).filter(|byte| **byte != quote) {
            at += if escapes && *byte == b'\\' { 2 } else { 1 };
        }
        at + 1
    };
    match bytes {
        [b'-', b'-', ..] => quoted(2, b'\n', false),
        [b'/', b'*', ..] => comment_length(bytes),
        [b'r' | b'R', quote @ (b'\'' | b'"'), ..] => quoted(2, *quote, false),
        [quote @ (b'\'' | b'"' | b'`'), ..] => quoted(1, *quote, *quote != b'`'),
        [b':', b':', ..] => 2,
        [b':', ..] => 1 + word(&text[1..]),
        _ => word(text).max(text.chars().next().map_or(1, char::len_utf8)),
    }
}

fn comment_length(bytes: &[u8]) -> usize {
    let (mut at, mut open) = (2, 1usize);
    while open > 0 && at < bytes.len() {
        (at, open) = match &bytes[at..] {
            [b'/', b'*', ..] => (at + 2, open + 1),
            [b'*', b'/', ..] => (at + 2, open - 1),
            _ => (at + 1, open),
        };
    }
    at
}

fn constant(expression: &UnresolvedExpr) -> Result<String> {
    const CONSTRUCTORS: [&str; 6] = ["array", "map", "map_from_arrays", "map_from_entries", "struct", "named_struct"];
    match &expression.kind {
        UnresolvedKind::Literal(expr) => literal(expr.as_literal().unwrap_or(&Value::Null), &expr.ty),
        UnresolvedKind::Call(call) if CONSTRUCTORS.contains(&call.name.as_str()) => {
            let args = call.args.iter().map(constant).collect::<Result<Vec<_>>>()?;
            Ok(format!("{}({})", call.name, args.join(", ")))
        }
        _ => Err(Error::unsupported("an argument of spark.sql() that is not a constant")
            .advise("Pass a plain Python value, or write the expression in the query.")),
    }
}

fn literal(value: &Value, ty: &Type) -> Result<String> {
    let text = to_text(value, ty, Zone::UTC)?;
    Ok(match ty {
        Type::Null | Type::Boolean | Type::Int => text,
        _ if value.is_null() => format!("CAST(NULL AS {})", ty.sql()),
        Type::String => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        Type::Binary => format!("X'{}'", crate::naming::hexadecimal(value.bytes())),
        Type::Long => format!("{text}L"),
        Type::Decimal(..) => format!("{text}BD"),
        Type::Double if value.float().is_finite() => format!("{text}D"),
        Type::Date | Type::TimestampNtz => format!("{} '{text}'", ty.sql()),
        Type::Timestamp => format!("TIMESTAMP '{text}Z'"),
        Type::Array(element) => {
            let items = value.list().iter().map(|item| literal(item, element)).collect::<Result<Vec<_>>>()?;
            format!("array({})", items.join(", "))
        }
        _ if ty.is_interval() => text,
        _ => format!("CAST('{text}' AS {})", ty.sql()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markers_outside_quotes_comments_and_types_are_bound() {
        let named = HashMap::from([("int", UnresolvedExpr::text("it's"))]);
        let kept = r"'\':int' r'\' `?` /* /* */ ? */ é::int struct<a:int> -- ?";
        let bound = bind(&format!("(:int,?,?) {kept}"), &[UnresolvedExpr::text("a")], &named).unwrap();
        assert_eq!(bound, format!(r"( 'it\'s' , 'a' ,?) {kept}"));
    }
}
