//! How a country writes numbers.

use num_format::Locale;
use serde::Serialize;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct NumberStyle {
    decimal_mark: char,
    group_mark: char,
}

impl NumberStyle {
    pub const ENGLISH: Self = Self { decimal_mark: '.', group_mark: ',' };
    pub const GERMAN: Self = Self { decimal_mark: ',', group_mark: '.' };

    /// Of a language tag such as `de-CH`. A region with no style of its own has its language's.
    pub fn of_locale(tag: &str) -> Result<Self> {
        let mut parts = tag.split(['-', '_']);
        let language = parts.next().unwrap_or_default().to_lowercase();
        let language = if language == "no" { "nb" } else { &language };
        let regional = format!("{language}-{}", parts.next_back().unwrap_or_default().to_uppercase());

        let locale =
            [&regional, language].into_iter().find_map(|name| Locale::from_name(name).ok()).ok_or_else(|| {
                Error::new(
                    "INVALID_OPTIONS",
                    format!("the option `locale` must be a language tag such as de-DE, not `{tag}`"),
                )
            })?;
        let mark = |text: &str| text.chars().next().unwrap_or(' ');
        Ok(Self { decimal_mark: mark(locale.decimal()), group_mark: mark(locale.separator()) })
    }

    /// People type the nearest key for a narrow space or a curled apostrophe.
    fn is_group_mark(self, c: char) -> bool {
        c == self.group_mark
            || (c.is_whitespace() && self.group_mark.is_whitespace())
            || (c == '\'' && self.group_mark == '’')
    }

    /// The number with a point and no groups. None if its marks are not where this style puts them.
    pub fn plain(self, text: &str) -> Option<String> {
        let unsigned = text.trim_start_matches(['-', '+', '−']);
        let sign = text[..text.len() - unsigned.len()].replace('−', "-");
        let (whole, fraction) = match unsigned.split_once(self.decimal_mark) {
            Some((whole, fraction)) => (whole, Some(fraction)),
            None => (unsigned, None),
        };

        let groups: Vec<_> = whole.split(|c| self.is_group_mark(c)).collect();
        let is_grouped_well = match groups.as_slice() {
            // India has groups of two before the last.
            [first, middle @ .., last] => {
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && last.len() == 3
                    && [2, 3].iter().any(|size| middle.iter().all(|group| group.len() == *size))
            }
            _ => true,
        };
        let has_other_mark = groups.iter().chain(&fraction).any(|digits| digits.contains(['.', ',']));
        let fraction = fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
        (is_grouped_well && !has_other_mark).then(|| format!("{sign}{}{fraction}", groups.concat()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_only_as_its_locale_writes_it() {
        for (tag, text, wanted) in [
            ("de-DE", "-1.261,96", Some("-1261.96")),
            ("de-DE", "261.96", None),
            ("de_CH", "1'261.96", Some("1261.96")),
            ("fr-FR", "1 261,96", Some("1261.96")),
            ("no", "1\u{a0}261,9", Some("1261.9")),
            ("en-IN", "12,34,567.5", Some("1234567.5")),
            ("en-US", "261,96", None),
            ("en-US", "0,125", None),
        ] {
            assert_eq!(NumberStyle::of_locale(tag).unwrap().plain(text).as_deref(), wanted, "{tag} {text}");
        }
        assert!(NumberStyle::of_locale("german").is_err());
    }
}
