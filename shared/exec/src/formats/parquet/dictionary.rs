//! Strings with few distinct values, as keys into a list of those.
//!
//! The library can do this itself, but hashes every value twice, and keeps dictionaries that cost more than they save.

use polars::prelude::PlHashMap;
use polars_arrow::array::{Array, DictionaryArray, MutableBinaryViewArray, PrimitiveArray, Utf8ViewArray};
use sluice_model::Result;

use crate::array::column::fault;

/// A dictionary pays if each value stands for about this many rows.
const ROWS_PER_VALUE: usize = 16;

/// None if there are too many values.
pub(super) fn encode(texts: &Utf8ViewArray) -> Result<Option<DictionaryArray<u32>>> {
    let (mut short, mut long) = (PlHashMap::<u128, u32>::default(), PlHashMap::<&str, u32>::default());
    let (mut values, mut keys) = (MutableBinaryViewArray::<str>::new(), Vec::with_capacity(texts.len()));
    let valid = texts.validity().filter(|valid| valid.unset_bits() > 0);
    for (row, view) in texts.views().iter().enumerate() {
        if valid.is_some_and(|valid| !valid.get_bit(row)) {
            keys.push(0);
            continue;
        }
        let next = values.len() as u32;
        // A short string lies in its view, padded with zeros.
        let key = match view.is_inline() {
            true => short.get(&view.as_u128()).copied().unwrap_or_else(|| *short.entry(view.as_u128()).or_insert(next)),
            false => *long.entry(texts.value(row)).or_insert(next),
        };
        if key == next {
            if values.len() >= texts.len() / ROWS_PER_VALUE {
                return Ok(None);
            }
            values.push_value(texts.value(row));
        }
        keys.push(key);
    }
    if values.len() == 0 {
        return Ok(None);
    }
    let keys = PrimitiveArray::from_vec(keys).with_validity(valid.cloned());
    DictionaryArray::try_from_keys(keys, values.freeze().to_boxed(), false).map(Some).map_err(fault)
}
