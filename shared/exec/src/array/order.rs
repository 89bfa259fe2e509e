//! Spark's order and equality of rows, on Polars' sorting and row encoding.

use std::cmp::Ordering;

use polars::chunked_array::ops::row_encode::{_get_rows_encoded_ca, encode_rows_unordered};
use polars::chunked_array::ops::sort::arg_sort;
use polars::prelude::{
    BinaryChunked, BinaryOffsetChunked, Column, DataType, IdxSize, IntoColumn, IntoSeries, NamedFrom, NewChunkedArray,
    PlSmallStr, Series, SortMultipleOptions,
};
use sluice_model::{Result, Type, Value};

use crate::array::column::{self, fault};

pub fn order(a: &Value, b: &Value, descending: bool, nulls_first: bool) -> Ordering {
    let reversed = if a.is_null() || b.is_null() { !nulls_first } else { descending };
    if reversed { b.cmp(a) } else { a.cmp(b) }
}

/// The columns that rows are ordered by.
#[derive(Default)]
pub struct SortKeys {
    columns: Vec<Column>,
    descending: Vec<bool>,
    nulls_last: Vec<bool>,
}

impl SortKeys {
    pub fn push(&mut self, series: &Series, ty: &Type, descending: bool, nulls_first: bool) -> Result<()> {
        if series.dtype().is_null() {
            return Ok(());
        }
        let series = if series.dtype().is_nested() { ranks(series, ty)? } else { series.clone() };
        self.columns.push(series.with_name(self.columns.len().to_string().into()).into_column());
        self.descending.push(descending);
        self.nulls_last.push(!nulls_first);
        Ok(())
    }

    /// The positions of the rows in their order. Equal rows stay as they are.
    pub fn sorted(self, height: usize) -> Result<Vec<IdxSize>> {
        if self.columns.is_empty() || height < 2 {
            return Ok((0..height as IdxSize).collect());
        }
        let Self { columns, descending, nulls_last } = self;
        let options = SortMultipleOptions {
            descending,
            nulls_last,
            multithreaded: is_large(height),
            maintain_order: true,
            limit: None,
        };
        Ok(arg_sort(&columns, options).map_err(fault)?.into_no_null_iter().collect())
    }

    /// For each row, bytes that compare as the rows do. None if all rows are equal.
    pub fn encoded(&self) -> Result<Option<BinaryOffsetChunked>> {
        let encode =
            || _get_rows_encoded_ca(PlSmallStr::EMPTY, &self.columns, &self.descending, &self.nulls_last, false);
        (!self.columns.is_empty()).then(encode).transpose().map_err(fault)
    }
}

/// Fewer rows are not worth waking other threads for.
pub fn is_large(height: usize) -> bool {
    height > 1 << 14
}

/// Numbers that sort as nested values do in Spark, where a null inside comes first whatever the order.
fn ranks(series: &Series, ty: &Type) -> Result<Series> {
    let values = column::values(series, ty)?;
    let mut distinct: Vec<_> = values.iter().collect();
    distinct.sort_unstable();
    distinct.dedup();
    let rank = |value: &Value| distinct.binary_search(&value).ok().filter(|_| !value.is_null()).map(|at| at as i64);
    Ok(Series::new(PlSmallStr::EMPTY, values.iter().map(rank).collect::<Vec<_>>()))
}

/// One series whose values are equal just where the rows of all these are. Null equals null.
pub fn as_one_key(mut columns: Vec<Series>, height: usize) -> Result<Series> {
    columns.retain(|series| !series.dtype().is_null());
    match columns.as_slice() {
        [] => column::repeat(&Value::Int(0), &Type::Int, height),
        // Polars cannot join on the 128 bits of a decimal.
        [only] if !only.dtype().is_nested() && !matches!(only.dtype(), DataType::Boolean | DataType::Int128) => {
            Ok(only.clone())
        }
        _ => {
            let columns: Vec<_> = columns.into_iter().map(Series::into_column).collect();
            let encoded = encode_rows_unordered(&columns).map_err(fault)?;
            // Polars has few operations for the type that it encodes rows into.
            Ok(BinaryChunked::from_iter_values(
                PlSmallStr::EMPTY,
                encoded.downcast_iter().flat_map(|rows| rows.values_iter()),
            )
            .into_series())
        }
    }
}
