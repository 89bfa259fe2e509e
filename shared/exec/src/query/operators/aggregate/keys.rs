//! Numbers the distinct rows of some columns, in the order in which they first appear.

use polars::prelude::{PlHashMap, PlIndexSet};
use polars_arrow::array::{Array, StaticArray, View};
use sluice_model::{Result, Type, Value};

use crate::array::Batch;
use crate::array::column::{Builder, Cells};

const NULL: u8 = 0;
const PRESENT: u8 = 1;
const FEW_KEYS: usize = 1_024;

pub struct KeySet {
    /// Each row as bytes that are equal just where Spark's values are.
    known: PlIndexSet<Box<[u8]>>,
    columns: Vec<Builder>,
    scratch: Vec<u8>,
}

impl KeySet {
    /// With no types it numbers the rows, but does not keep their values.
    pub fn new<'t>(types: impl IntoIterator<Item = &'t Type>) -> Self {
        let columns = types.into_iter().map(|ty| Builder::new(ty, 0)).collect();
        Self { known: PlIndexSet::default(), columns, scratch: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    pub fn number(&mut self, cells: &[Cells], row: usize) -> usize {
        self.scratch.clear();
        cells.iter().for_each(|cells| encode_cell(cells, row, &mut self.scratch));
        if let Some(number) = self.known.get_index_of(self.scratch.as_slice()) {
            return number;
        }
        self.columns.iter_mut().zip(cells).for_each(|(column, cells)| column.push(&normalised(cells.get(row))));
        self.known.insert_full(self.scratch.as_slice().into()).0
    }

    pub fn number_all(&mut self, cells: &[Cells], height: usize) -> Vec<usize> {
        match cells {
            [] if height > 0 => vec![self.number(cells, 0); height],
            // Within one array, equal views stand for equal strings, and are quicker to look up.
            [Cells::Text(texts)] if !texts.has_nulls() && self.count() < FEW_KEYS => {
                let mut of_view = PlHashMap::<u128, usize>::default();
                let number = |(row, view): (usize, &View)| {
                    of_view.get(&view.as_u128()).copied().unwrap_or_else(|| {
                        let number = self.number(cells, row);
                        of_view.extend((of_view.len() < FEW_KEYS).then_some((view.as_u128(), number)));
                        number
                    })
                };
                texts.views().iter().enumerate().map(number).collect()
            }
            _ => (0..height).map(|row| self.number(cells, row)).collect(),
        }
    }

    pub fn finish(self) -> Result<Batch> {
        let height = self.count();
        Ok(Batch { columns: self.columns.into_iter().map(Builder::finish).collect::<Result<_>>()?, height })
    }
}

/// Spark shows a key of negative zero as zero.
fn normalised(value: Value) -> Value {
    match value {
        Value::Float(number) => Value::Float(number + 0.0),
        Value::List(items) => items.into_iter().map(normalised).collect(),
        other => other,
    }
}

#[inline]
fn encode_cell(cells: &Cells, row: usize, key: &mut Vec<u8>) {
    match cells {
        Cells::Int(array) => fixed(StaticArray::get(array, row).map(i32::to_le_bytes), key),
        Cells::Long(array) => fixed(StaticArray::get(array, row).map(i64::to_le_bytes), key),
        Cells::Text(array) => sized(StaticArray::get(array, row).map(str::as_bytes), key),
        other => encode(&other.get(row), key),
    }
}

fn encode(value: &Value, key: &mut Vec<u8>) {
    match value {
        Value::Null => key.push(NULL),
        Value::Bool(flag) => fixed(Some([u8::from(*flag)]), key),
        Value::Int(number) => fixed(Some(number.to_le_bytes()), key),
        Value::Float(number) if number.is_nan() => fixed(Some(f64::NAN.to_le_bytes()), key),
        Value::Float(number) => fixed(Some((*number + 0.0).to_le_bytes()), key),
        Value::Decimal(digits) => fixed(Some(digits.to_le_bytes()), key),
        Value::Text(_) | Value::Bytes(_) => sized(Some(value.bytes()), key),
        Value::List(items) => {
            fixed(Some(items.len().to_le_bytes()), key);
            items.iter().for_each(|item| encode(item, key));
        }
    }
}

#[inline]
fn fixed<const N: usize>(bytes: Option<[u8; N]>, key: &mut Vec<u8>) {
    key.push(if bytes.is_some() { PRESENT } else { NULL });
    if let Some(bytes) = bytes {
        key.extend_from_slice(&bytes);
    }
}

/// Arrow holds no value of 4 GiB or more.
#[inline]
fn sized(bytes: Option<&[u8]>, key: &mut Vec<u8>) {
    fixed(bytes.map(|bytes| (bytes.len() as u32).to_le_bytes()), key);
    key.extend_from_slice(bytes.unwrap_or_default());
}
