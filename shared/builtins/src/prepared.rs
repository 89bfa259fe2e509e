//! Functions of one text, with their constant arguments prepared once. An engine runs these over a column's own bytes.

use sluice_model::{Result, Value};

use crate::Env;
use crate::families::regex;

type Test = Box<dyn Fn(&str) -> Result<bool>>;
type Map = Box<dyn Fn(&str, &mut String) -> Result<()>>;

pub enum OfText {
    Test(Test),
    /// Gives a part of the text.
    Cut(Box<dyn Fn(&str) -> &str>),
    /// Appends its result to the string.
    Map(Map),
}

/// The call of `name` on a text and these `constants`, none of which is null. None if it has no such form.
pub fn of_text(name: &str, constants: &[Value], env: &Env) -> Option<OfText> {
    let test = |test: fn(&str, &str) -> bool, other: &Value| {
        let other = other.str().to_owned();
        OfText::Test(Box::new(move |text| Ok(test(text, &other))))
    };
    let in_case = |ascii: fn(&mut str), any: fn(&str) -> String| {
        OfText::Map(Box::new(move |text, result| {
            if text.is_ascii() {
                result.push_str(text);
                ascii(result);
            } else {
                result.push_str(&any(text));
            }
            Ok(())
        }))
    };
    Some(match (name, constants) {
        ("startswith", [start]) => test(|text, start| text.starts_with(start), start),
        ("endswith", [end]) => test(|text, end| text.ends_with(end), end),
        ("contains", [part]) => test(|text, part| text.contains(part), part),
        ("lower", []) => in_case(str::make_ascii_lowercase, str::to_lowercase),
        ("upper", []) => in_case(str::make_ascii_uppercase, str::to_uppercase),
        ("trim", []) => OfText::Cut(Box::new(|text| text.trim_matches(' '))),
        ("ltrim", []) => OfText::Cut(Box::new(|text| text.trim_start_matches(' '))),
        ("rtrim", []) => OfText::Cut(Box::new(|text| text.trim_end_matches(' '))),
        _ => return regex::of_text(name, constants, env),
    })
}
