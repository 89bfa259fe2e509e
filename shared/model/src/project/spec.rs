//! `spark-pipeline.yml`.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::{Bindings, Error, Result, Settings, nearest};

const FIELDS: [&str; 7] = ["name", "storage", "catalog", "database", "schema", "configuration", "libraries"];

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub storage: String,
    pub catalog: Option<String>,
    pub database: Option<String>,
    pub settings: Settings,
    pub includes: Vec<String>,
    libraries: GlobSet,
}

#[derive(Deserialize)]
struct Written {
    name: Option<String>,
    storage: Option<String>,
    catalog: Option<String>,
    database: Option<String>,
    schema: Option<String>,
    configuration: Option<BTreeMap<String, String>>,
    libraries: Option<Vec<Library>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Library {
    glob: Include,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Include {
    include: String,
}

impl Spec {
    pub const FILE_NAMES: [&str; 2] = ["spark-pipeline.yml", "spark-pipeline.yaml"];

    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |error: serde_yaml_ng::Error| Error::new("PIPELINE_SPEC_INVALID", error);
        let keys: BTreeMap<String, serde::de::IgnoredAny> = serde_yaml_ng::from_str(text).map_err(invalid)?;
        if let Some(key) = keys.keys().find(|key| !FIELDS.contains(&key.as_str())) {
            return Err(Error::new("PIPELINE_SPEC_UNEXPECTED_FIELD", format!("the spec has no field `{key}`"))
                .advise(format!("Did you mean `{}`?", nearest(key, FIELDS).unwrap_or_default())));
        }
        let written: Written = serde_yaml_ng::from_str(text).map_err(invalid)?;
        let required = |value: Option<String>, field: &str| {
            let missing = || Error::new("PIPELINE_SPEC_MISSING_REQUIRED_FIELD", format!("the spec needs a `{field}`"));
            value.filter(|value| !value.is_empty()).ok_or_else(missing)
        };
        let mut settings = Settings::default();
        Error::all(written.configuration.iter().flatten().filter_map(|(key, value)| settings.set(key, value).err()))?;
        let includes: Vec<String> =
            written.libraries.into_iter().flatten().map(|library| library.glob.include).collect();
        let bad_glob = |error| Error::new("PIPELINE_SPEC_INVALID_GLOB_PATTERN", error);
        let mut libraries = GlobSetBuilder::new();
        for include in &includes {
            let glob = GlobBuilder::new(include.trim_start_matches("./")).literal_separator(true).build();
            libraries.add(glob.map_err(bad_glob)?);
        }
        Ok(Self {
            name: required(written.name, "name")?,
            storage: required(written.storage, "storage")?,
            catalog: written.catalog,
            database: written.database.or(written.schema),
            settings,
            includes,
            libraries: libraries.build().map_err(bad_glob)?,
        })
    }

    pub fn bound_database(&self, bindings: &Bindings) -> String {
        let written = self.database.as_deref().map(|name| bindings.text(name));
        written.or(bindings.database.clone()).unwrap_or_else(|| "default".to_owned()).to_lowercase()
    }

    /// Whether a file, by its path below the spec's folder, is one of the libraries.
    pub fn includes(&self, path: &str) -> bool {
        self.libraries.is_match(path)
    }
}
