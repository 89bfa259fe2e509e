//! SQL's `LIKE`.

use memchr::memmem::Finder;
use sluice_model::{Error, Result, Type, Value};

use crate::{Args, Env};

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Literal(char),
    One,
    Many,
}

pub(super) fn check_escape(args: &mut Args) -> Result<Type> {
    if args.len() > 2 && args.constant(2)?.str().encode_utf16().count() != 1 {
        return Err(Error::new("INVALID_ESCAPE_CHAR", "the escape of LIKE must be one character"));
    }
    Ok(Type::Boolean)
}

pub(super) fn test(text: &str, pattern: &str, escape: Option<&Value>, env: &Env) -> Result<Value> {
    let key = format!("{}{pattern}", escape.map_or("\\", Value::str));
    Ok(env.compiled(&key, |_| Like::new(pattern, escape))?.matches(text).into())
}

pub(super) struct Like {
    tokens: Vec<Token>,
    /// For a pattern with no `_`, the texts around its `%`s.
    parts: Option<Vec<Finder<'static>>>,
}

impl Like {
    pub fn new(pattern: &str, escape: Option<&Value>) -> Result<Self> {
        let tokens = compile(pattern, escape.and_then(|escape| escape.str().chars().next()).unwrap_or('\\'))?;
        let literal = |token: &Token| if let Token::Literal(c) = token { Some(*c) } else { None };
        let part =
            |tokens: &[Token]| Some(Finder::new(&tokens.iter().map(literal).collect::<Option<String>>()?).into_owned());
        Ok(Self { parts: tokens.split(|token| *token == Token::Many).map(part).collect(), tokens })
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some([first, middle @ .., last]) = self.parts.as_deref() else { return fits(text, &self.tokens) };
        let between = text.as_bytes().strip_prefix(first.needle()).and_then(|rest| rest.strip_suffix(last.needle()));
        let after = |rest: &'_ [u8], part: &Finder| part.find(rest).map(|at| at + part.needle().len());
        between.is_some_and(|rest| middle.iter().try_fold(0, |at, part| Some(at + after(&rest[at..], part)?)).is_some())
    }
}

fn compile(pattern: &str, escape: char) -> Result<Vec<Token>> {
    let invalid = |condition: &'static str| {
        Error::new(condition, format!("in the pattern '{pattern}', {escape} must be followed by _, % or itself"))
    };
    let (mut chars, mut tokens) = (pattern.chars(), Vec::new());
    while let Some(c) = chars.next() {
        tokens.push(match c {
            _ if c == escape => match chars.next() {
                Some(next) if next == escape || next == '_' || next == '%' => Token::Literal(next),
                Some(_) => return Err(invalid("INVALID_FORMAT.ESC_IN_THE_MIDDLE")),
                None => return Err(invalid("INVALID_FORMAT.ESC_AT_THE_END")),
            },
            '_' => Token::One,
            '%' => Token::Many,
            _ => Token::Literal(c),
        });
    }
    Ok(tokens)
}

/// Only the latest `%` ever needs to take more, so one place to return to is enough.
fn fits(text: &str, tokens: &[Token]) -> bool {
    let (mut chars, mut at, mut retry) = (text.chars(), 0, None);
    loop {
        let token = tokens.get(at).copied();
        at += 1;
        if token == Some(Token::Many) {
            if at == tokens.len() {
                return true;
            }
            retry = Some((chars.clone(), at));
            continue;
        }
        match (token, chars.next()) {
            (None, None) => return true,
            (Some(Token::One), Some(_)) => {}
            (Some(Token::Literal(wanted)), Some(c)) if wanted == c => {}
            _ => {
                let Some((rest, after)) = &mut retry else { return false };
                if rest.next().is_none() {
                    return false;
                }
                (chars, at) = (rest.clone(), *after);
            }
        }
    }
}
