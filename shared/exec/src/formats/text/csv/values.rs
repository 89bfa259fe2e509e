//! The text of a file's cell as a typed value. Where Spark would read another value than was written, this reads none.

use std::borrow::Cow;

use sluice_builtins::cells::{Cells, has_shape, is_whole_time};
use sluice_model::{NumberStyle, Result, Type, Value};

use crate::formats::observed::Kind;

pub struct Values<'a> {
    pub cells: Cells<'a>,
    /// A file that writes decimal commas has another separator.
    pub commas_separate: bool,
}

impl Values<'_> {
    fn trimmed<'t>(&self, text: &'t str) -> &'t str {
        if self.cells.as_spark { text } else { text.trim() }
    }

    /// A number with a point and no groups. None if its marks are out of place.
    #[inline]
    fn plain<'t>(&self, text: &'t str, ty: &Type) -> Option<Cow<'t, str>> {
        if let Some(style) = self.cells.options.number_style {
            return style.plain(self.trimmed(text)).map(Cow::Owned);
        }
        // Spark drops every comma of a decimal. That is right only where they can be nothing but groups.
        if self.cells.as_spark && matches!(ty, Type::Decimal(..)) && text.contains(',') {
            let is_grouped = self.commas_separate || NumberStyle::GERMAN.plain(text.trim()).is_none();
            return NumberStyle::ENGLISH.plain(text.trim()).filter(|_| is_grouped).map(Cow::Owned);
        }
        Some(Cow::Borrowed(text))
    }

    /// None if the text does not fit. An inferred type must also keep it as it is written.
    #[inline]
    pub fn read(&self, text: &str, ty: &Type, is_inferred: bool) -> Result<Option<Value>> {
        if !ty.is_numeric() {
            let value = self.cells.parse(text, ty)?;
            return Ok(value.filter(|value| value.is_null() || is_whole_time(text.trim(), ty, self.cells.options)));
        }

        let Some(plain) = self.plain(text, ty) else { return Ok(None) };
        let is_as_written = |value: &Value| match value {
            Value::Null => true,
            Value::Float(number) if !number.is_finite() => {
                !plain.contains(|c: char| c.is_ascii_digit()) || self.names_non_finite(text)
            }
            _ if is_inferred => Kind::of_number(plain.trim()).is_some_and(|kind| kind.fits(ty)),
            // Java takes `30D` for 30.
            Value::Float(_) => !plain.trim_end().ends_with(['d', 'D', 'f', 'F']),
            _ => true,
        };
        Ok(self.cells.parse(&plain, ty)?.filter(is_as_written))
    }

    fn names_non_finite(&self, text: &str) -> bool {
        let options = self.cells.options;
        [&options.nan_value, &options.positive_inf, &options.negative_inf]
            .iter()
            .any(|name| name.as_deref() == Some(text))
            || matches!(text, "NaN" | "Inf" | "-Inf" | "Infinity" | "-Infinity")
    }

    /// None for a blank.
    pub fn kind(&self, text: &str) -> Result<Option<Kind>> {
        let text = self.trimmed(text);
        let options = self.cells.options;
        if text.is_empty() || options.null_value.as_deref() == Some(text) {
            return Ok(None);
        }

        let is = |ty: Type| Ok::<_, sluice_model::Error>(self.read(text, &ty, true)?.is_some());
        let may_be_date =
            options.prefer_date != Some(false) && (options.date_format.is_some() || has_shape(text, "0000-00-00"));
        Ok(Some(match self.plain(text, &Type::Double).and_then(|plain| Kind::of_number(&plain)) {
            Some(kind) => kind,
            None if self.names_non_finite(text) => Kind::Fraction,
            None if may_be_date && is(Type::Date)? => Kind::Date,
            None if is(Type::Timestamp)? => Kind::Timestamp,
            None if is(Type::Boolean)? => Kind::Boolean,
            None => Kind::Text,
        }))
    }
}
