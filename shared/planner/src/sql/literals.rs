//! Literals and type names.

use sluice_builtins::{decimals, parse_interval, parse_type};
use sluice_model::{Error, Expr, Result, Type};

use super::parser::Parser;
use super::tokens::{Kind, Token, split_suffix};
use crate::tree::UnresolvedKind;

const UNITS: &str = "YEAR YEARS MONTH MONTHS WEEK WEEKS DAY DAYS HOUR HOURS MINUTE MINUTES SECOND SECONDS \
    MILLISECOND MILLISECONDS MICROSECOND MICROSECONDS NANOSECOND NANOSECONDS";

impl Parser<'_> {
    /// A literal, if one comes next.
    pub(super) fn literal(&mut self) -> Result<Option<UnresolvedKind>> {
        let (token, next) = (self.peek(0), self.peek(1));
        let expr = if token.kind == Kind::Text {
            Expr::literal(self.text()?, Type::String)
        } else if token.kind == Kind::Number || (token.is("-") && next.kind == Kind::Number) {
            let sign = if self.take("-") { "-" } else { "" };
            let value = number(&format!("{sign}{}", self.peek(0).text))?;
            self.advance();
            value
        } else if self.take("NULL") {
            Expr::null(Type::Null)
        } else if let Some(word) = self.take_any("TRUE FALSE") {
            Expr::literal(word == "TRUE", Type::Boolean)
        } else if token.is("INTERVAL") && (next.kind == Kind::Text || self.is_amount(1)) {
            self.advance();
            self.interval()?
        } else if next.kind != Kind::Text {
            return Ok(None);
        } else if self.take("X") {
            Expr::literal(bytes(&self.text()?)?, Type::Binary)
        } else if let Some(name) = self.take_any("DATE TIME TIMESTAMP TIMESTAMP_LTZ TIMESTAMP_NTZ") {
            return Ok(Some(UnresolvedKind::Typed(parse_type(name)?, self.text()?)));
        } else {
            return Ok(None);
        };
        Ok(Some(UnresolvedKind::Literal(expr)))
    }

    /// One string, or several side by side.
    pub(super) fn text(&mut self) -> Result<String> {
        let mut text = self.one_text()?;
        while self.peek(0).kind == Kind::Text {
            text += &self.one_text()?;
        }
        Ok(text)
    }

    pub(super) fn one_text(&mut self) -> Result<String> {
        if self.peek(0).kind == Kind::Text { Ok(unescape(self.advance())) } else { Err(self.expected("a string")) }
    }

    /// The value of an option or property, quoted or not.
    pub(super) fn option_value(&mut self) -> Result<String> {
        let sign = if self.peek(1).kind == Kind::Number && self.take("-") { "-" } else { "" };
        match self.peek(0).kind {
            Kind::Number => Ok(format!("{sign}{}", self.advance().text)),
            Kind::Word if self.peek(0).is_any("TRUE FALSE") => Ok(self.advance().text.to_lowercase()),
            Kind::Word | Kind::Quoted => self.name(),
            _ => self.text(),
        }
    }

    /// Whether a signed amount and its unit start at `ahead`.
    fn is_amount(&self, ahead: usize) -> bool {
        let ahead = ahead + usize::from(self.peek(ahead).is_any("+ -"));
        matches!(self.peek(ahead).kind, Kind::Number | Kind::Text) && self.peek(ahead + 1).is_any(UNITS)
    }

    fn interval(&mut self) -> Result<Expr> {
        if !self.is_amount(0) {
            return parse_interval(&self.text()?);
        }
        let mut words = Vec::new();
        while self.is_amount(0) {
            let negated = self.take_any("+ -") == Some("-");
            let token = self.advance();
            let amount = if token.kind == Kind::Text { unescape(token) } else { token.text.to_owned() };
            if amount.contains(char::is_alphabetic) {
                return Err(Error::new("INVALID_INTERVAL_FORMAT", format!("'{amount}' is not an amount of time")));
            }
            words.push(match amount.trim().strip_prefix('-') {
                _ if !negated => amount.clone(),
                Some(positive) => positive.to_owned(),
                None => format!("-{}", amount.trim().trim_start_matches('+')),
            });
            words.push(self.name()?);
            if self.peek(1).is_any(UNITS) && self.take("TO") {
                words.extend(["to".to_owned(), self.name()?]);
            }
        }
        parse_interval(&words.join(" "))
    }

    /// Finds where a type ends, and leaves reading it to [`parse_type`].
    pub(super) fn data_type(&mut self) -> Result<Type> {
        let first = self.peek(0);
        if first.kind != Kind::Word {
            return Err(self.expected("a type"));
        }
        let mut length = 1;
        if self.peek(1).is("(") {
            length = self.after(1);
        } else if first.is("INTERVAL") && self.peek(1).is_any(UNITS) {
            length = if self.peek(2).is("TO") { 4 } else { 2 };
        } else if first.is_any("ARRAY MAP STRUCT") && self.peek(1).is_any("< <>") {
            let mut open = 0;
            while length == 1 || (open > 0 && self.peek(length).kind != Kind::End) {
                let token = self.peek(length);
                if token.kind == Kind::Symbol {
                    open += token.text.matches('<').count() as isize - token.text.matches('>').count() as isize;
                }
                length += 1;
            }
        }
        // The only strings in a type are the comments of fields, which a type does not keep.
        let words =
            (0..length).map(|ahead| self.peek(ahead)).map(|t| if t.kind == Kind::Text { "' '" } else { t.text });
        let ty = parse_type(&words.collect::<Vec<_>>().join(" "))?;
        self.position += length;
        if self.sees("COLLATE") { Err(Error::unsupported("collations")) } else { Ok(ty) }
    }
}

fn number(text: &str) -> Result<Expr> {
    let (digits, suffix) = split_suffix(text);
    let whole = digits.parse::<i64>().ok();
    let integer = |ty: Type| {
        let fits = |value: &i64| matches!(*value >> (ty.bits() - 1), 0 | -1);
        whole.filter(fits).map(|value| Expr::literal(value, ty.clone()))
    };
    let float = |value: Option<f64>, ty: Type| value.filter(|v| v.is_finite()).map(|value| Expr::literal(value, ty));
    let literal = match suffix.to_ascii_uppercase().as_str() {
        "Y" => integer(Type::Byte),
        "S" => integer(Type::Short),
        "L" => integer(Type::Long),
        "F" => float(digits.parse::<f32>().ok().map(f64::from), Type::Float),
        "BD" => return decimals::literal(digits),
        "" if whole.is_some() => integer(Type::Int).or_else(|| integer(Type::Long)),
        "" if !digits.contains(['e', 'E']) => return decimals::literal(digits),
        _ => float(digits.parse().ok(), Type::Double),
    };
    literal
        .ok_or_else(|| Error::new("INVALID_NUMERIC_LITERAL_RANGE", format!("{text} is outside the range of its type")))
}

fn bytes(hex: &str) -> Result<Vec<u8>> {
    let digits: Option<Vec<_>> = hex.chars().map(|c| c.to_digit(16)).collect();
    let digits = digits.ok_or_else(|| Error::new("INVALID_TYPED_LITERAL", format!("X'{hex}' is not hexadecimal")))?;
    Ok(digits.rchunks(2).rev().map(|pair| pair.iter().fold(0u8, |byte, digit| byte * 16 + *digit as u8)).collect())
}

fn unescape(token: Token<'_>) -> String {
    let quoted = token.text.trim_start_matches(['r', 'R']);
    let quote = if quoted.starts_with('"') { '"' } else { '\'' };
    let mut rest = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();
    if quoted.len() < token.text.len() {
        // A raw string cannot hold its quote: a second string starts there.
        return rest.replace(quote, "");
    }
    // UTF-16, because two `\u` escapes may be the halves of one character.
    let mut units: Vec<u16> = Vec::new();
    while let Some((plain, tail)) = rest.find(['\\', quote]).map(|at| rest.split_at(at)) {
        units.extend(plain.encode_utf16());
        let escaped = &tail[1..];
        let Some(c) = escaped.chars().next() else { return token.text.to_owned() };
        let code = |from: usize, to: usize, radix: u32| {
            let digits = escaped.get(from..to).filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
            Some((u32::from_str_radix(digits, radix).ok()?, to))
        };
        let numeric = match c {
            'u' => code(1, 5, 16),
            'U' => code(1, 9, 16),
            '0' | '1' => code(0, 3, 8),
            _ => None,
        };
        let (point, length) = numeric.unwrap_or((u32::from(control(c)), c.len_utf8()));
        // These two keep their backslash for `LIKE`.
        if matches!(c, '%' | '_') {
            units.push(u16::from(b'\\'));
        }
        match u16::try_from(point) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend_from_slice(char::from_u32(point).unwrap_or('?').encode_utf16(&mut [0; 2])),
        }
        rest = &escaped[length..];
    }
    units.extend(rest.encode_utf16());
    char::decode_utf16(units).map(|c| c.unwrap_or('?')).collect()
}

/// What a character means after a backslash.
fn control(c: char) -> char {
    match c {
        '0' => '\0',
        'b' => '\u{8}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'Z' => '\u{1a}',
        other => other,
    }
}
