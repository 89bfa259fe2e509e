//! Answers that write nothing: how each dataset and each file stands, and what the next run would do.

pub(crate) mod files;
pub(crate) mod preview;
pub(crate) mod status;

use std::collections::BTreeMap;

use sluice_model::{Pipeline, Result, TableName};
use sluice_tables::Table;

pub use files::FileRecord;
pub use preview::{Effect, Preview};
pub use status::Status;

use crate::state::context::{Context, together};

async fn load_tables(context: &Context, pipeline: &Pipeline) -> Result<BTreeMap<TableName, Table>> {
    let tables = together(pipeline.names().map(|(name, kind)| context.tables_of(kind).load(name))).await?;
    Ok(tables.into_iter().flatten().map(|table| (table.name().clone(), table)).collect())
}
