//! Spark's order of rows.

use std::cmp::Ordering;

use sluice_model::Value;

/// The values that rows are ordered by.
#[derive(Default)]
pub struct SortKeys(Vec<Key>);

struct Key {
    values: Vec<Value>,
    descending: bool,
    nulls_first: bool,
}

pub fn order(a: &Value, b: &Value, descending: bool, nulls_first: bool) -> Ordering {
    let reversed = if a.is_null() || b.is_null() { !nulls_first } else { descending };
    if reversed { b.cmp(a) } else { a.cmp(b) }
}

impl SortKeys {
    pub fn push(&mut self, values: Vec<Value>, descending: bool, nulls_first: bool) {
        self.0.push(Key { values, descending, nulls_first });
    }

    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        let mut orders =
            self.0.iter().map(|key| order(&key.values[a], &key.values[b], key.descending, key.nulls_first));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// The positions of the rows in their order. Equal rows stay as they are.
    pub fn sorted(&self, height: usize) -> Vec<usize> {
        let mut rows: Vec<_> = (0..height).collect();
        rows.sort_by(|a, b| self.compare(*a, *b));
        rows
    }
}
