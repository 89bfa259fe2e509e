//! Finds and replaces the rows of some keys, in files that each cover a narrow range of keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use sluice_model::{DataFile, Field, Location, Result, Rows, Target, Value, find_field};

use crate::array::column::{self, Cells};
use crate::array::conform::Conform;
use crate::array::{Batch, types};
use crate::formats::parquet::Decoder;
use crate::io::Storage;
use crate::io::writer::Writer;

/// A partition's small files are joined once it has this many.
const SMALL_FILES: usize = 8;

pub struct KeyedFiles<'a> {
    pub storage: &'a Arc<dyn Storage>,
    pub rows: &'a Rows,
    /// Every batch here has its columns.
    pub target: &'a Target,
    /// The positions of the key's columns.
    pub by: &'a [usize],
    pub file_rows: usize,
    pub name: String,
}

#[derive(Default)]
struct Partition<'a> {
    files: Vec<&'a DataFile>,
    /// The new rows that have no file yet, by key.
    waiting: Vec<usize>,
}

/// Each row's key: its one value, or a list of several.
pub fn keys(batch: &Batch, columns: &[Field], by: &[usize]) -> Result<Vec<Value>> {
    if let [at] = by {
        return column::values(&batch.columns[*at], &columns[*at].ty);
    }
    let cells = cells(batch, columns, by)?;
    Ok((0..batch.height).map(|row| cells.iter().map(|cells| cells.get(row)).collect::<Value>()).collect())
}

fn cells(batch: &Batch, columns: &[Field], wanted: &[usize]) -> Result<Vec<Cells>> {
    wanted.iter().map(|at| Cells::new(&batch.columns[*at], &columns[*at].ty)).collect()
}

/// The rows whose keys are among the sorted `wanted`, or those whose keys are not.
fn rows_where(keys: &[Value], wanted: &[Value], among: bool) -> Vec<usize> {
    (0..keys.len()).filter(|row| wanted.binary_search(&keys[*row]).is_ok() == among).collect()
}

impl KeyedFiles<'_> {
    pub fn rows_with_keys_of(&self, batch: &Batch) -> Result<Vec<Batch>> {
        let mut wanted = self.keys(batch)?;
        wanted.sort_unstable();
        wanted.dedup();
        let mut found = Vec::new();
        for file in &self.rows.files {
            if let Some((batch, keys)) = self.read_if_holding(file, &wanted)? {
                found.push(batch.take(&rows_where(&keys, &wanted, true))?);
            }
        }
        Ok(found)
    }

    /// Puts `fresh` in the place of all rows of the `changed` keys, and gives the files removed and added.
    ///
    /// Both must be sorted by key. A large file takes in only keys within its range, which so stays narrow.
    pub fn replace(&self, changed: &[Value], fresh: Batch) -> Result<(Vec<Location>, Vec<DataFile>)> {
        let (fresh_keys, mut removed, mut added) = (self.keys(&fresh)?, Vec::new(), Vec::new());
        let is_small = |file: &DataFile| file.rows < self.file_rows as u64 / 4;
        for Partition { files, mut waiting } in self.partitions(&fresh)? {
            let crowded = files.iter().filter(|file| is_small(file)).count() >= SMALL_FILES;
            let mut loose: Vec<Batch> = Vec::new();
            for file in files {
                let read = match crowded && is_small(file) {
                    true => Some(self.decode(file, self.storage.read(&file.location)?, true)?),
                    false => self.read_if_holding(file, changed)?,
                };
                let Some((batch, keys)) = read else { continue };
                removed.push(file.location.clone());
                let kept = batch.take(&rows_where(&keys, changed, false))?;
                if !is_small(file)
                    && let Some((lowest, highest)) = keys.iter().min().zip(keys.iter().max())
                {
                    let start = waiting.partition_point(|row| fresh_keys[*row] < *lowest);
                    let end = waiting.partition_point(|row| fresh_keys[*row] <= *highest);
                    let within: Vec<usize> = waiting.drain(start..end).collect();
                    self.write(vec![kept, fresh.take(&within)?], &mut added)?;
                } else {
                    loose.push(kept);
                }
                if loose.iter().map(|batch| batch.height).sum::<usize>() >= self.file_rows {
                    self.write(std::mem::take(&mut loose), &mut added)?;
                }
            }
            loose.push(if waiting.len() == fresh.height { fresh.clone() } else { fresh.take(&waiting)? });
            self.write(loose, &mut added)?;
        }
        Ok((removed, added))
    }

    fn keys(&self, batch: &Batch) -> Result<Vec<Value>> {
        keys(batch, &self.target.layout.columns, self.by)
    }

    fn partitions(&self, fresh: &Batch) -> Result<Vec<Partition<'_>>> {
        let layout = &self.target.layout;
        let mut partitions: BTreeMap<Vec<Value>, Partition> = BTreeMap::new();
        for file in &self.rows.files {
            let values = layout.partition.iter().filter_map(|at| file.partition.get(&layout.ids[*at].id).cloned());
            partitions.entry(values.collect()).or_default().files.push(file);
        }
        let cells = cells(fresh, &layout.columns, &layout.partition)?;
        for row in 0..fresh.height {
            partitions.entry(cells.iter().map(|cells| cells.get(row)).collect()).or_default().waiting.push(row);
        }
        Ok(partitions.into_values().collect())
    }

    /// Judges by the statistics of the key's first column.
    fn may_hold(&self, file: &DataFile, wanted: &[Value]) -> bool {
        let layout = &self.rows.layout;
        let column = find_field(&layout.columns, &self.target.layout.columns[self.by[0]].name);
        let Some(stats) = column.and_then(|at| file.stats.get(&layout.ids[at].id)) else { return true };
        let first = |key: &Value| if self.by.len() == 1 { key.clone() } else { key.item(0).clone() };
        let next = wanted.get(wanted.partition_point(|key| first(key) < stats.lower));
        stats.nans > 0
            || (stats.nulls > 0 && wanted.first().is_some_and(|key| first(key).is_null()))
            || next.is_some_and(|key| stats.upper.is_null() || first(key) <= stats.upper)
    }

    /// All the file's rows with their keys, if any is among the sorted `wanted`.
    fn read_if_holding(&self, file: &DataFile, wanted: &[Value]) -> Result<Option<(Batch, Vec<Value>)>> {
        if !self.may_hold(file, wanted) {
            return Ok(None);
        }
        let bytes = self.storage.read(&file.location)?;
        let (_, keys) = self.decode(file, bytes.clone(), false)?;
        keys.iter().any(|key| wanted.binary_search(key).is_ok()).then(|| self.decode(file, bytes, true)).transpose()
    }

    /// Gives the rows and their keys. Unless `whole`, only the key's columns are read.
    fn decode(&self, file: &DataFile, bytes: Bytes, whole: bool) -> Result<(Batch, Vec<Value>)> {
        let (stored, columns) = (&self.rows.layout, &self.target.layout.columns);
        let conform = Conform::new(&stored.columns, columns)?;
        let needed: Vec<bool> = (0..columns.len()).map(|at| whole || self.by.contains(&at)).collect();
        let batch = Decoder::by_id(bytes, stored, &conform.needed(&needed), &file.partition)
            .and_then(|decoder| Batch::concat(decoder.map(|batch| conform.apply(&batch?)), &types(columns)))
            .map_err(|error| error.in_file(&file.location))?;
        let keys = self.keys(&batch)?;
        Ok((batch, keys))
    }

    /// Writes files of equal size. The rows of one key stay together and in their order.
    fn write(&self, batches: Vec<Batch>, added: &mut Vec<DataFile>) -> Result<()> {
        let columns = &self.target.layout.columns;
        let batch = Batch::concat(batches.into_iter().map(Ok), &types(columns))?;
        let keys = self.keys(&batch)?;
        let mut order: Vec<usize> = (0..batch.height).collect();
        order.sort_by_key(|row| &keys[*row]);
        let mut rest = order.as_slice();
        while !rest.is_empty() {
            let size = rest.len().div_ceil(rest.len().div_ceil(self.file_rows));
            let end = rest.partition_point(|row| keys[*row] <= keys[rest[size - 1]]);
            let mut writer = Writer::new(self.storage, columns, self.target, format!("{}-{}", self.name, added.len()))?;
            writer.push(batch.take(&rest[..end])?)?;
            added.extend(writer.finish()?.files);
            rest = &rest[end..];
        }
        Ok(())
    }
}
