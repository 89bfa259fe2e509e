//! One aggregate's state for every group.

use std::iter::once;

use polars::prelude::Series;
use polars_arrow::array::PrimitiveArray;
use polars_arrow::types::NativeType;
use sluice_builtins::{Accumulator, function};
use sluice_model::{AggregateCall, Error, Field, Result, Type, Value};

use super::keys::KeySet;
use crate::array::column::read_row;
use crate::array::column::{Builder, Cells};

pub struct Column<'a> {
    pub call: &'a AggregateCall,
    groups: Vec<Box<dyn Accumulator>>,
    /// For `DISTINCT`, the rows that have been added: see [`distinct_fields`].
    pub distinct: Option<KeySet>,
}

/// The number of a group, then the arguments.
pub fn distinct_fields(call: &AggregateCall) -> Vec<Field> {
    let args = call.args.iter().enumerate().map(|(at, arg)| Field::new(format!("argument_{at}"), arg.ty.clone()));
    once(Field::new("group", Type::Long)).chain(args).collect()
}

pub fn state_fields(call: &AggregateCall) -> Result<Vec<Field>> {
    let mut accumulator = function(call.function).start(call)?;
    let fields = accumulator.state().map(|state| state.fields(call));
    fields.ok_or_else(|| stateless(call))
}

fn stateless(call: &AggregateCall) -> Error {
    Error::internal(format!("`{}` has no state to store", call.function.name))
}

impl<'a> Column<'a> {
    pub fn new(call: &'a AggregateCall, stored: bool) -> Self {
        let kept = if stored { distinct_fields(call) } else { Vec::new() };
        let distinct = call.distinct.then(|| KeySet::new(kept.iter().map(|field| &field.ty)));
        Self { call, groups: Vec::new(), distinct }
    }

    pub fn grow(&mut self, groups: usize) -> Result<()> {
        let function = function(self.call.function);
        while self.groups.len() < groups {
            self.groups.push(function.start(self.call)?);
        }
        Ok(())
    }

    /// `cells` are the arguments, and `of_row` gives each row's group.
    pub fn add(&mut self, cells: &[Cells], of_row: &[usize]) -> Result<()> {
        let skips_nulls = function(self.call.function).skips_nulls();
        if self.distinct.is_some() || !skips_nulls {
            return self.add_by_row(cells, of_row, skips_nulls);
        }
        match cells {
            [] => of_row.iter().try_for_each(|group| self.groups[*group].add(&[])),
            [Cells::Int(array)] => self.add_numbers(array, of_row, |number| Value::Int(number.into())),
            [Cells::Long(array)] => self.add_numbers(array, of_row, Value::Int),
            [Cells::Double(array)] => self.add_numbers(array, of_row, Value::Float),
            [Cells::Decimal(array)] => self.add_numbers(array, of_row, Value::Decimal),
            _ => self.add_by_row(cells, of_row, skips_nulls),
        }
    }

    fn add_numbers<T: NativeType>(
        &mut self,
        array: &PrimitiveArray<T>,
        of_row: &[usize],
        value: impl Fn(T) -> Value,
    ) -> Result<()> {
        for (group, number) in of_row.iter().zip(array.iter()) {
            if let Some(number) = number {
                self.groups[*group].add(&[value(*number)])?;
            }
        }
        Ok(())
    }

    fn add_by_row(&mut self, cells: &[Cells], of_row: &[usize], skips_nulls: bool) -> Result<()> {
        let (mut grouped, mut args) = (Vec::new(), Vec::new());
        if self.distinct.is_some() {
            grouped.push(Cells::Long(PrimitiveArray::from_vec(of_row.iter().map(|group| *group as i64).collect())));
            grouped.extend_from_slice(cells);
        }
        for (row, group) in of_row.iter().enumerate() {
            read_row(cells, row, &mut args);
            if skips_nulls && args.iter().any(Value::is_null) {
                continue;
            }
            let is_new = |seen: &mut KeySet| {
                let next = seen.count();
                seen.number(&grouped, row) == next
            };
            if self.distinct.as_mut().is_none_or(is_new) {
                self.groups[*group].add(&args)?;
            }
        }
        Ok(())
    }

    pub fn results(&self) -> Result<Series> {
        let mut builder = Builder::new(&self.call.ty, self.groups.len());
        for group in &self.groups {
            builder.push(&group.result(self.call)?);
        }
        builder.finish()
    }

    /// One series for each of [`state_fields`].
    pub fn save(&mut self) -> Result<Vec<Series>> {
        let (call, height) = (self.call, self.groups.len());
        let mut builders: Vec<_> = state_fields(call)?.iter().map(|field| Builder::new(&field.ty, height)).collect();
        for group in &mut self.groups {
            let values = group.state().ok_or_else(|| stateless(call))?.save();
            builders.iter_mut().zip(&values).for_each(|(builder, value)| builder.push(value));
        }
        builders.into_iter().map(Builder::finish).collect()
    }

    pub fn restore(&mut self, cells: &[Cells], of_row: &[usize]) -> Result<()> {
        let (call, mut values) = (self.call, Vec::new());
        for (row, group) in of_row.iter().enumerate() {
            read_row(cells, row, &mut values);
            self.groups[*group].state().ok_or_else(|| stateless(call))?.restore(&values);
        }
        Ok(())
    }
}
