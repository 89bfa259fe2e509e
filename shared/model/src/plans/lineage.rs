//! Where a flow's rows and columns come from, by name and not by position.
//!
//! A flow's fingerprint changes when its input gains a column. Its lineage tells that apart from an edit.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Digest;

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    pub logic: Logic,
    /// One for each column that the flow gives.
    pub columns: Vec<ColumnLineage>,
    /// Whether it gives exactly one row for each row of its input.
    pub keeps_every_row: bool,
    /// Whether one row of its input can give several.
    pub repeats_rows: bool,
    /// Whether it reads the clock or a random value, so that a second run gives other rows.
    pub is_volatile: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnLineage {
    pub name: String,
    /// The one column of a stream that it is computed from, in lower case. None if there are several, or none.
    pub input: Option<String>,
    /// Whether equal rows of two files give it equal values. A time stamp or a file's size does not.
    pub follows_content: bool,
}

/// What decides a flow's rows and values. The serde form is part of the stored formats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Logic {
    /// Of the filters, joins and other steps that choose rows.
    pub rows: Digest,
    pub computed: Computed,
    pub columns: usize,
    pub input_columns: usize,
    /// How many steps drop rows by expectations.
    pub dropping_steps: usize,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub not_null: BTreeSet<String>,
}

/// A digest of the expression of each column that is no plain copy of a stream's column, by its name in lower case.
pub type Computed = BTreeMap<String, Digest>;

impl Logic {
    /// Whether the rows that `earlier` made would come out the same. A column that is new in the input too is null
    /// in those rows either way.
    pub fn repeats(&self, earlier: &Logic) -> bool {
        let added = self.columns.saturating_sub(earlier.columns);
        let added_to_inputs = self.input_columns.saturating_sub(earlier.input_columns);
        self.rows == earlier.rows && self.computed == earlier.computed && added <= added_to_inputs
    }
}
