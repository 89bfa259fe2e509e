//! A quick reader for the commonest patterns, whose fields all lie at fixed places.

use chrono::NaiveDate;

use super::Part;
use crate::TimeText;
use crate::time::calendar::{self, DAY, HOUR, MINUTE, SECOND};

const FIELDS: [(u8, usize); 6] = [(b'y', 4), (b'M', 2), (b'd', 2), (b'H', 2), (b'm', 2), (b's', 2)];

pub(super) struct Stencil {
    /// The literal bytes, by their places.
    marks: Vec<(usize, u8)>,
    /// Where each of [`FIELDS`] starts.
    starts: [Option<usize>; 6],
    length: usize,
}

impl Stencil {
    pub fn of(parts: &[Part]) -> Option<Self> {
        let mut stencil = Self { marks: Vec::new(), starts: [None; 6], length: 0 };
        for part in parts {
            stencil.length += match part {
                Part::Text(text) => {
                    stencil.marks.extend((stencil.length..).zip(text.bytes()));
                    text.len()
                }
                Part::Field(letter, count) => {
                    let field = FIELDS.iter().position(|field| *field == (*letter, *count))?;
                    stencil.starts[field].replace(stencil.length).is_none().then_some(*count)?
                }
                Part::Optional(_) => return None,
            };
        }
        Some(stencil)
    }

    /// None leaves the text to the full reader.
    #[inline]
    pub fn parse(&self, text: &str) -> Option<TimeText> {
        let bytes = text.as_bytes();
        if bytes.len() != self.length || self.marks.iter().any(|(at, mark)| bytes[*at] != *mark) {
            return None;
        }
        let number = |field: usize, default: u32| {
            let Some(start) = self.starts[field] else { return Some(default) };
            let digit = |number: u32, byte: &u8| byte.is_ascii_digit().then(|| number * 10 + u32::from(byte - b'0'));
            bytes[start..start + FIELDS[field].1].iter().try_fold(0, digit)
        };
        let date = NaiveDate::from_ymd_opt(number(0, 1970)? as i32, number(1, 1)?, number(2, 1)?)?;
        let below = |field: usize, limit: u32| number(field, 0).filter(|value| *value < limit).map(i64::from);
        let time = below(3, 24)? * HOUR + below(4, 60)? * MINUTE + below(5, 60)? * SECOND;
        Some(TimeText { local: calendar::days(date) * DAY + time, zone: None })
    }
}

#[cfg(test)]
mod tests {
    use crate::Pattern;

    #[test]
    fn a_stencil_reads_what_the_full_reader_does() {
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for (pattern, text) in
            [("yyyy-MM-dd'T'HH:mm:ss'Z'", "2024-02-29T23:59:01Z"), ("ddMMyyyy", "31122025"), ("mm:ss", "07:59")]
        {
            let pattern = Pattern::for_parsing(pattern).unwrap();
            for _ in 0..2_000 {
                let (mut text, at) = (text.to_owned(), random.usize(..text.len()));
                text.replace_range(at..=at, random.choice(["0", "1", "3", "6", "9", "-", "+", "t", ""]).unwrap());
                if let Some(time) = pattern.stencil.as_ref().unwrap().parse(&text) {
                    assert_eq!(Some(time.local), pattern.parse_parts(&text).map(|time| time.local), "{text}");
                    read += 1;
                }
            }
        }
        assert!(read > 1_000, "{read}");
    }
}
