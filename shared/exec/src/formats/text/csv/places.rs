//! Finds a byte that comes every few places, as a separator does. `memchr` starts anew after each, and takes twice as long.

const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);

/// Stops at the first place that `take` refuses.
#[inline]
pub fn each_place(byte: u8, text: &[u8], mut take: impl FnMut(usize) -> Option<()>) -> Option<()> {
    let (words, rest) = text.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let differs = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
        // The top bit of each byte that does not differ.
        let mut equal = !(((differs & LOW_BITS) + LOW_BITS) | differs | LOW_BITS);
        while equal != 0 {
            take(8 * number + equal.trailing_zeros() as usize / 8)?;
            equal &= equal - 1;
        }
    }
    (text.len() - rest.len()..text.len()).filter(|at| text[*at] == byte).try_for_each(take)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_place_is_found_among_bytes_that_differ_by_one_bit() {
        let mut random = fastrand::Rng::with_seed(0);
        for byte in 0..=u8::MAX {
            let text: Vec<_> =
                (0..random.usize(..40)).map(|_| byte ^ [0, 0, 1, 0x80, 0xff][random.usize(..5)]).collect();
            let mut found = Vec::new();
            let take = |at| {
                found.push(at);
                Some(())
            };
            assert_eq!(super::each_place(byte, &text, take), Some(()));
            assert_eq!(found, memchr::memchr_iter(byte, &text).collect::<Vec<_>>(), "{text:?}");
        }
    }
}
