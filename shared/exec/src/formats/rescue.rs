//! Auto Loader's rescued data: the values of a row that have no column, or do not fit theirs, kept as JSON.

use sluice_builtins::json::quote;
use sluice_model::{Error, FileSource, Result, SourceSchema, find_field};

pub struct Rescue {
    /// The data column that takes the JSON.
    pub column: Option<usize>,
    refuses_new_columns: bool,
    schema: SourceSchema,
    /// The last member, which names the file.
    origin: String,
    /// Those of the row so far, each with a comma after it.
    members: String,
}

impl Rescue {
    pub fn new(source: &FileSource, path: &str) -> Self {
        Self {
            column: source.rescued_column(),
            refuses_new_columns: source.options.refuses_new_columns,
            schema: source.schema.clone(),
            origin: format!("\"_file_path\":{}", quote(path)),
            members: String::new(),
        }
    }

    /// Whether it must hear of the columns that the schema lacks.
    pub fn is_active(&self) -> bool {
        self.column.is_some() || self.refuses_new_columns
    }

    /// Whether to rescue a column of the file that filled none of the schema's. It may refuse the file instead.
    pub fn wants(&self, name: &str) -> Result<bool> {
        if !self.is_active() || find_field(&self.schema.partitions, name).is_some() {
            return Ok(false);
        }
        if self.refuses_new_columns && find_field(&self.schema.data, name).is_none() {
            let shown: String = name.chars().take(100).collect();
            return Err(Error::new("UNKNOWN_FIELD_EXCEPTION", format!("the file has the new column `{shown}`"))
                .advise("Add it to the schema or to `schemaHints`, or set another `schemaEvolutionMode`."));
        }
        Ok(self.column.is_some())
    }

    pub fn add(&mut self, name: &str, json: &str) {
        if json != "null" {
            self.members.extend([quote(name).as_str(), ":", json, ","]);
        }
    }

    /// Ends a row. None if nothing of it was rescued.
    pub fn take(&mut self) -> Option<String> {
        let members = std::mem::take(&mut self.members);
        (!members.is_empty()).then(|| format!("{{{members}{}}}", self.origin))
    }
}
