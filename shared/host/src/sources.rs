//! Which files a project reads, even while some of its datasets cannot be planned.

use std::cell::RefCell;

use sluice_model::{Error, Field, FileSource, Format, Result, SourceSchema, TableName};
use sluice_planner::{Lookup, plan_pipeline};

use crate::engine::Planner;
use crate::lookup::Asking;

struct Noting<'a>(Asking<'a>, RefCell<Vec<FileSource>>);

impl Lookup for Noting<'_> {
    fn table(&self, name: &TableName) -> Result<Option<Vec<Field>>> {
        self.0.table(name)
    }

    fn format(&self, source: &FileSource) -> Result<Format> {
        self.1.borrow_mut().push(source.clone());
        if source.paths.iter().any(|path| path.root.is_s3()) { Err(not_asked()) } else { self.0.format(source) }
    }

    fn schema(&self, source: &FileSource) -> Result<SourceSchema> {
        self.1.borrow_mut().push(source.clone());
        match source.paths.iter().any(|path| path.root.is_s3()) {
            true => Err(not_asked()),
            false => self.0.schema(source),
        }
    }
}

fn not_asked() -> Error {
    Error::new("UNABLE_TO_INFER_SCHEMA", "S3 was not asked")
}

impl Planner {
    pub fn sources(&self) -> Vec<FileSource> {
        let noting = Noting(self.finder.asking(false), RefCell::default());
        // Only the questions matter. A run reports the faults.
        let _ = plan_pipeline(&self.definitions, self.home(&noting));
        noting.1.take()
    }
}
