//! The inferred schema of each stream, which is found once and kept.

use sluice_model::{Digest, FileSource};

use crate::{Key, Ledger};

impl Ledger {
    /// For a stream that names no format, the one that its first files had.
    pub fn format_key(&self, source: &FileSource) -> Key {
        self.key("schemas", format!("format/{}", source.identity()))
    }

    /// A declared schema is stored too, for its `key=value` folders, which an edit of it makes sluice find again.
    pub fn schema_key(&self, source: &FileSource) -> Key {
        let (options, declared) = (&source.options, (!source.inferred).then_some(&source.schema.data));
        let how = Digest::of(&(declared, options.header, options.infer_schema, options.evolves));
        self.key("schemas", format!("{}/{how:.16}", source.identity()))
    }
}
