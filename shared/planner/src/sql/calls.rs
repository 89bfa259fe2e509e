//! Function calls. Those with keywords between their arguments become plain calls.

use sluice_model::{CastMode, Error, Expr, Origin, Result, Type};

use super::expressions::VALUE;
use super::parser::Parser;
use super::tokens::Kind;
use crate::tree::{Call, UnresolvedExpr, UnresolvedKind};

const UNITS: &str = "YEAR QUARTER MONTH WEEK DAY DAYOFYEAR HOUR MINUTE SECOND MILLISECOND MICROSECOND";

/// The words that may stand for a function's commas, in turn.
fn separators(function: &str) -> &'static [&'static str] {
    match function {
        "substring" | "substr" => &["FROM", "FOR"],
        "overlay" => &["PLACING", "FROM", "FOR"],
        "position" => &["IN"],
        _ => &[],
    }
}

/// The parameters of the functions that take arguments by name, with the text that each defaults to.
fn parameters(function: &str) -> &'static [(&'static str, Option<&'static str>)] {
    match function {
        "mask" => &[
            ("str", None),
            ("upperChar", Some("X")),
            ("lowerChar", Some("x")),
            ("digitChar", Some("n")),
            ("otherChar", None),
        ],
        "explode" | "explode_outer" | "posexplode" | "posexplode_outer" => &[("collection", None)],
        "inline" | "inline_outer" => &[("input", None)],
        _ => &[],
    }
}

impl Parser<'_> {
    /// From the opening bracket on.
    pub(super) fn call(&mut self, name: &[String], at: Option<Origin>) -> Result<UnresolvedExpr> {
        let name = match name {
            // Names with a `$` are the function table's own.
            [name] if !name.starts_with('$') => name.to_lowercase(),
            _ => return Err(Error::new("UNRESOLVED_ROUTINE", format!("there is no function `{}`", name.join(".")))),
        };
        self.expect("(")?;
        if name == "cast" || name == "try_cast" {
            let value = self.expression()?;
            self.expect("AS")?;
            let mode = if name == "cast" { CastMode::Ansi } else { CastMode::Try };
            let cast = UnresolvedKind::Cast(Box::new(value), self.data_type()?, mode);
            return self.expect(")").map(|()| UnresolvedExpr::new(cast, at));
        }
        let mut call = Call { name, ..Call::default() };
        self.arguments(&mut call)?;
        call.ignore_nulls = self.take("IGNORE NULLS");
        self.expect(")")?;
        if self.take("WITHIN GROUP") {
            call.within = self.bracketed(|p| p.expect("ORDER BY").and_then(|()| p.list(Self::order)))?;
        }
        if self.take("FILTER ( WHERE") {
            call.filter = Some(self.expression()?);
            self.expect(")")?;
        }
        call.ignore_nulls |= !self.take("RESPECT NULLS") && self.take("IGNORE NULLS");
        if (self.peek(1).is("(") || self.is_free_name(1)) && self.take("OVER") {
            call.over = Some(self.window()?);
        }
        Ok(UnresolvedExpr::new(UnresolvedKind::Call(Box::new(call)), at))
    }

    fn arguments(&mut self, call: &mut Call) -> Result<()> {
        let count = |text: &str| self.level().filter(|ahead| self.peek(*ahead).is(text)).count();
        let with_unit = self.peek(0).is_any(UNITS) && self.peek(1).is(",") && count(",") == 2;
        let trims = call.name == "trim" && count("FROM") > 0;
        match call.name.as_str() {
            _ if self.sees(")") => return Ok(()),
            _ if trims => return self.trim(call),
            "struct" => return self.list(Self::item).map(|fields| call.args = fields),
            "extract" if self.peek(1).is("FROM") => {
                let field = if self.peek(0).kind == Kind::Text { self.text()? } else { self.name()? };
                self.expect("FROM")?;
                call.args.push(UnresolvedExpr::text(&field));
            }
            "timestampadd" | "dateadd" | "date_add" | "timestampdiff" | "datediff" | "date_diff" | "timediff"
                if with_unit =>
            {
                call.name = if call.name.ends_with("add") { "timestampadd" } else { "timestampdiff" }.to_owned();
                call.args.push(UnresolvedExpr::text(self.advance().text));
                self.expect(",")?;
            }
            _ if !self.peek(1).is_any(", ) .") => call.distinct = self.take_any("DISTINCT ALL") == Some("DISTINCT"),
            _ => {}
        }
        loop {
            if self.peek(1).is("=>") {
                return self.named_arguments(call);
            }
            call.args.push(if call.name == "position" { self.operand(VALUE)? } else { self.expression()? });
            let separator = separators(&call.name).get(call.args.len() - 1);
            if call.name == "position" && self.sees("IN") {
                call.name = "locate".to_owned();
            }
            if !(self.take(",") || separator.is_some_and(|word| self.take(word))) {
                return Ok(());
            }
        }
    }

    /// `[BOTH | LEADING | TRAILING] [characters] FROM text`.
    fn trim(&mut self, call: &mut Call) -> Result<()> {
        match self.take_any("BOTH LEADING TRAILING") {
            Some("LEADING") => call.name = "ltrim".to_owned(),
            Some("TRAILING") => call.name = "rtrim".to_owned(),
            _ => {}
        }
        if !self.sees("FROM") {
            call.args.push(self.expression()?);
        }
        self.expect("FROM")?;
        self.expression().map(|text| call.args.push(text))
    }

    /// Puts the remaining arguments in their places.
    fn named_arguments(&mut self, call: &mut Call) -> Result<()> {
        let parameters = parameters(&call.name);
        if parameters.is_empty() {
            return Err(
                Error::unsupported(format!("named arguments for `{}`", call.name)).advise("Give them in order.")
            );
        }
        let mut named = self.list(|p| Ok((p.name()?, p.expect("=>").and_then(|()| p.expression())?)))?;
        for (index, (parameter, default)) in parameters.iter().enumerate().skip(call.args.len()) {
            call.args.push(match (named.iter().position(|(name, _)| name == parameter), default) {
                (Some(found), _) => named.remove(found).1,
                (None, Some(text)) => UnresolvedExpr::text(text),
                (None, None) if index > 0 => {
                    UnresolvedExpr::new(UnresolvedKind::Literal(Expr::null(Type::String)), None)
                }
                (None, None) => {
                    let message = format!("`{}` needs the argument `{parameter}`", call.name);
                    return Err(Error::new("REQUIRED_PARAMETER_NOT_FOUND", message));
                }
            });
        }
        named.first().map_or(Ok(()), |(name, _)| {
            let message = format!("`{}` has no parameter `{name}`, or has a value for it already", call.name);
            Err(Error::new("UNRECOGNIZED_PARAMETER_NAME", message))
        })
    }
}
