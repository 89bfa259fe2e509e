//! Builds a column of strings.

use polars_arrow::array::{MutableBinaryViewArray, Utf8ViewArray, View};

use crate::array::prefix::first_bytes;

const RUN: usize = 64;

pub struct Texts {
    array: MutableBinaryViewArray<str>,
    /// Short strings, which join the array a run at a time. The processor stalls if the array reads a view whose halves
    /// were only just written.
    short: Vec<View>,
}

impl Texts {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { array: MutableBinaryViewArray::with_capacity(capacity), short: Vec::with_capacity(capacity.min(RUN)) }
    }

    #[inline]
    pub fn push(&mut self, text: Option<&str>) {
        match text {
            // A short string lies in its view, after its length.
            Some(text) if text.len() <= View::MAX_INLINE_SIZE as usize => {
                if self.short.len() == RUN {
                    self.flush();
                }
                self.short.push(View::from(first_bytes(text) << 32 | text.len() as u128));
            }
            other => self.push_other(other),
        }
    }

    fn push_other(&mut self, text: Option<&str>) {
        if !self.short.is_empty() {
            self.flush();
        }
        self.array.push(text);
    }

    fn flush(&mut self) {
        self.array.extend_non_null_views(self.short.drain(..), &[]);
    }

    pub fn finish(mut self) -> Utf8ViewArray {
        self.flush();
        self.array.freeze()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_long_and_null_strings_keep_their_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |row: usize| match random.u8(..100) {
            0 => None,
            1 => Some(format!("{row:é>13}")),
            _ => Some(format!("{row:0>0$}", random.usize(..=12))),
        };
        let (wanted, mut texts): (Vec<_>, _) = ((0..2_000).map(&mut text).collect(), super::Texts::with_capacity(0));
        wanted.iter().for_each(|text| texts.push(text.as_deref()));
        assert_eq!(texts.finish().iter().map(|text| text.map(str::to_owned)).collect::<Vec<_>>(), wanted);
    }
}
