//! A compiled regular expression that finds what Java's `Matcher` finds.

use std::ops::Range;

use fancy_regex::{Captures, Regex, RegexBuilder};
use sluice_model::{Error, Result};

use super::syntax::{Translation, translate};

const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

pub(super) struct Matcher {
    pattern: String,
    translation: Translation,
    regex: Regex,
    /// Java's `$` needs look-arounds, which force backtracking. Text with no line break can do without them.
    for_one_line: Option<Regex>,
}

pub(super) fn span(found: &Captures) -> Range<usize> {
    found.get(0).map_or(0..0, |whole| whole.range())
}

impl Matcher {
    pub fn new(pattern: &str) -> Result<Self> {
        let build = |text: &str| {
            let built = RegexBuilder::new(text).backtrack_limit(50_000_000).build();
            built.map_err(|error| Error::unsupported(format!("the regular expression '{pattern}': {error}")))
        };
        let (translation, short) = (translate(pattern, false)?, translate(pattern, true)?.text);
        let regex = build(&translation.text)?;
        let for_one_line = if short == translation.text { None } else { build(&short).ok() };
        Ok(Self { pattern: pattern.to_owned(), translation, regex, for_one_line })
    }

    pub fn groups(&self) -> usize {
        self.translation.names.len()
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        self.translation.named(name)
    }

    /// Empty if the group took no part in the match.
    pub fn group<'t>(&self, found: &Captures<'t>, index: i64) -> Result<&'t str> {
        if !(0..=self.groups() as i64).contains(&index) {
            let message = format!("the regular expression '{}' has no group {index}", self.pattern);
            return Err(Error::new("INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX", message));
        }
        Ok(found.get(index as usize).map_or("", |group| group.as_str()))
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.regex_for(text).is_match(text).map_err(|error| self.gave_up(&error))
    }

    pub fn find<'t>(&self, text: &'t str, from: usize) -> Result<Option<Captures<'t>>> {
        self.search(self.regex_for(text), text, from)
    }

    /// Every match, including an empty one right after another. `erasing` says that empty matches have no effect.
    pub fn all<'t>(&self, text: &'t str, erasing: bool) -> impl Iterator<Item = Result<Captures<'t>>> {
        let regex = self.regex_for(text);
        self.matches(text, erasing, span, move |from| self.search(regex, text, from))
    }

    /// The same without the groups, which are slow to find.
    pub fn spans(&self, text: &str, erasing: bool) -> impl Iterator<Item = Result<Range<usize>>> {
        let regex = self.regex_for(text);
        self.matches(text, erasing, Range::clone, move |from| {
            self.check_ends()?;
            Ok(regex.find_from_pos(text, from).map_err(|error| self.gave_up(&error))?.map(|found| found.range()))
        })
    }

    fn matches<T>(
        &self,
        text: &str,
        erasing: bool,
        span: impl Fn(&T) -> Range<usize>,
        search: impl Fn(usize) -> Result<Option<T>>,
    ) -> impl Iterator<Item = Result<T>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let found = match search(next.take()?) {
                Ok(found) => found?,
                Err(error) => return Some(Err(error)),
            };
            let Range { start, end } = span(&found);
            let following = text[end..].chars().next();
            if start == end && !erasing && following.is_some_and(|c| c.len_utf16() > 1) && self.cuts_characters() {
                let what = format!("'{}' on text beyond U+FFFF, where Spark cuts a character in two", self.pattern);
                return Some(Err(Error::unsupported(what)));
            }
            next = if start < end { Some(end) } else { following.map(|c| end + c.len_utf8()) };
            Some(Ok(found))
        })
    }

    /// After an empty match Java moves on by one UTF-16 unit. Private-use characters stand in for a pair's halves.
    fn cuts_characters(&self) -> bool {
        matches!(self.regex.find_from_pos("\u{e000}\u{e000}", 3), Ok(Some(found)) if found.start() == 3)
    }

    fn regex_for(&self, text: &str) -> &Regex {
        self.for_one_line.as_ref().filter(|_| !text.contains(LINE_BREAKS)).unwrap_or(&self.regex)
    }

    fn search<'t>(&self, regex: &Regex, text: &'t str, from: usize) -> Result<Option<Captures<'t>>> {
        self.check_ends()?;
        regex.captures_from_pos(text, from).map_err(|error| self.gave_up(&error))
    }

    /// Engines agree on whether a pattern matches, but not always on where the match or its groups end.
    fn check_ends(&self) -> Result<()> {
        match self.translation.repeats_nothing {
            true => Err(Error::unsupported(format!("'{}', which repeats a group that can be empty", self.pattern))),
            false => Ok(()),
        }
    }

    fn gave_up(&self, error: &fancy_regex::Error) -> Error {
        Error::limit(format!("the regular expression '{}' needs too much backtracking: {error}", self.pattern))
    }
}
