//! Auto Loader's options, with Databricks' defaults: as reader options, and as changes to a source's columns.

use sluice_builtins::parse_schema;
use sluice_model::{
    Error, Field, Format, HeaderRule, Overwrite, ReadOptions, Result, SourceSchema, Type, find_field, same_name,
};

use crate::tree::Files;

const PREFIX: &str = "cloudFiles.";

/// How Databricks finds files and keeps its own state, by the part of the name before any dot.
const MACHINERY: &str = "schemaLocation checkpointLocation useNotifications useManagedFileEvents listOnStart \
    useIncrementalListing backfillInterval maxFileAge validateOptions useStrictGlobber fetchParallelism pathRewrites \
    resourceTag resourceTags region queueUrl awsAccessKey awsSecretKey roleArn roleExternalId roleSessionName \
    stsEndpoint queueName subscriptionId tenantId clientId clientSecret resourceGroup connectionString projectId \
    client clientEmail privateKey privateKeyId subscription databricks";

#[derive(Clone, Copy, PartialEq)]
enum Evolution {
    Add,
    AddAndWiden,
    Rescue,
    Fail,
    Off,
}

pub struct AutoLoader {
    pub format: Format,
    pub options: ReadOptions,
    /// A column or a field inside one, and its type.
    hints: Vec<(Vec<String>, Type)>,
    partition_columns: Option<Vec<String>>,
}

/// The options that are yet to be read, without their prefix.
struct Given<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Given<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    fn take(&mut self, name: &str) -> Option<&'a str> {
        let value = self.get(name);
        self.0.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        value
    }

    fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        let parse =
            |value: &str| value.to_lowercase().parse::<bool>().map_err(|_| invalid(name, "true or false", value));
        self.take(name).map_or(Ok(default), parse)
    }

    fn evolution(&mut self, inferred: bool) -> Result<Evolution> {
        let name = "schemaEvolutionMode";
        let value = self.take(name).unwrap_or(if inferred { "addNewColumns" } else { "none" });
        match value.to_lowercase().as_str() {
            "addnewcolumns" if inferred => Ok(Evolution::Add),
            "addnewcolumnswithtypewidening" if inferred => Ok(Evolution::AddAndWiden),
            "addnewcolumns" | "addnewcolumnswithtypewidening" => {
                Err(Error::new("INVALID_OPTIONS", "addNewColumns cannot add to a declared schema")
                    .advise("Give the columns in `schemaHints` instead."))
            }
            "rescue" => Ok(Evolution::Rescue),
            "failonnewcolumns" => Ok(Evolution::Fail),
            "none" => Ok(Evolution::Off),
            _ => Err(invalid(
                name,
                "addNewColumns, addNewColumnsWithTypeWidening, rescue, failOnNewColumns or none",
                value,
            )),
        }
    }
}

fn invalid(name: &str, wanted: &str, value: &str) -> Error {
    Error::new("INVALID_OPTIONS", format!("the option `{name}` must be {wanted}, not `{value}`"))
}

fn without_prefix(name: &str) -> &str {
    let parts = name.split_at_checked(PREFIX.len());
    parts.filter(|(prefix, _)| prefix.eq_ignore_ascii_case(PREFIX)).map_or(name, |(_, rest)| rest)
}

fn is_machinery(name: &str) -> bool {
    match name.split_once('.') {
        // These only tune `cleanSource`, which must be off.
        Some((first, _)) if first.eq_ignore_ascii_case("cleanSource") => true,
        parts => MACHINERY.split(' ').any(|known| known.eq_ignore_ascii_case(parts.map_or(name, |(first, _)| first))),
    }
}

impl AutoLoader {
    /// None for one of Spark's own readers.
    pub fn of(files: &Files) -> Result<Option<Self>> {
        if !files.format.eq_ignore_ascii_case(Format::AUTO_LOADER) {
            return Ok(None);
        }
        let all = files.options.iter().map(|(name, value)| (without_prefix(name), value.as_str()));
        let mut given = Given(all.filter(|(name, _)| !is_machinery(name)).collect());
        let format = Format::parse(given.take("format").ok_or_else(|| {
            Error::new("INVALID_OPTIONS", "Auto Loader is not told the format of its files")
                .advise("Set the option `cloudFiles.format` to csv, json, parquet or text.")
        })?)?;
        let inferred = files.schema.is_none() && format != Format::Text;
        let evolution = given.evolution(inferred)?;
        let typed = given.flag("inferColumnTypes", false)?;
        let existing = given.flag("includeExistingFiles", true)?;
        let states_overwrites = given.get("allowOverwrites").is_some();
        let is_read_files = given.flag(Files::IS_READ_FILES, false)?;
        let overwrites = given.flag("allowOverwrites", is_read_files && !inferred)?;
        let hints = given.take("schemaHints").filter(|_| inferred).map(hints).transpose()?.unwrap_or_default();
        let partition_columns = given.take("partitionColumns").map(|names| {
            names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect::<Vec<_>>()
        });
        let rescues = evolution == Evolution::Rescue || (inferred && evolution != Evolution::Off);
        let asks_for_rescue = evolution == Evolution::Rescue || given.get("rescuedDataColumn").is_some();
        let rescued_column = given.take("rescuedDataColumn").or(rescues.then_some("_rescued_data"));
        if rescued_column == Some("") {
            return Err(invalid("rescuedDataColumn", "a column's name", ""));
        }

        let defaults =
            [("recursiveFileLookup", "true"), ("header", if format == Format::Csv { "true" } else { "false" })];
        let mut options = ReadOptions::parse(defaults.into_iter().chain(given.0.iter().copied()))?;
        if !options.overwrite_is_set {
            options.overwrite = if overwrites { Overwrite::Append } else { Overwrite::Ignore };
            options.overwrite_is_set = states_overwrites;
        }
        options.infer_schema = inferred && typed;
        options.all_strings = inferred && !typed;
        options.evolves = files.streaming && matches!(evolution, Evolution::Add | Evolution::AddAndWiden);
        options.widens_before_rescue = evolution == Evolution::AddAndWiden;
        options.rescues_misfits = asks_for_rescue;
        options.has_fixed_folders = partition_columns.is_some();
        if !inferred && given.get("header").is_none() {
            options.header_rule = if is_read_files { HeaderRule::IfLikely } else { HeaderRule::IfNamed };
        }
        options.skips_existing = files.streaming && !existing;
        options.refuses_new_columns = evolution == Evolution::Fail;
        options.by_name = inferred || rescued_column.is_some() || options.refuses_new_columns;
        options.rescued_column = rescued_column.map(str::to_owned);
        Ok(Some(Self { format, options, hints, partition_columns }))
    }

    /// The top-level columns that the hints are about.
    pub fn hinted(&self) -> Vec<String> {
        self.hints.iter().filter_map(|(path, _)| path.first().cloned()).collect()
    }

    /// Chooses the partition columns, applies the hints, and puts the rescued column after the files' own.
    pub fn shape(&self, schema: &mut SourceSchema, declared: &[Field]) {
        if let Some(names) = &self.partition_columns {
            let named = |field: &Field| names.iter().any(|name| same_name(name, &field.name));
            schema.partitions.retain(|field| named(field) || find_field(declared, &field.name).is_some());
            for name in names {
                if find_field(&schema.data, name).or(find_field(&schema.partitions, name)).is_none() {
                    schema.partitions.push(Field::new(name, Type::String));
                }
            }
        }
        for (path, ty) in &self.hints {
            schema.open.retain(|name| !path.first().is_some_and(|first| same_name(first, name)));
            let in_folders = path.first().is_some_and(|name| find_field(&schema.partitions, name).is_some());
            let fields = if in_folders { &mut schema.partitions } else { &mut schema.data };
            *fields = hinted(&Type::Struct(fields.as_slice().into()), path, ty).children();
        }
        if let Some(name) = &self.options.rescued_column {
            schema.data.retain(|field| !same_name(&field.name, name));
            schema.data.push(Field::new(name, Type::String));
        }
    }
}

/// `found` with the type `hint` at `path`. What the path names is added if it is missing.
fn hinted(found: &Type, path: &[String], hint: &Type) -> Type {
    let Some((name, rest)) = path.split_first() else { return hint.clone() };
    let mut children = found.children();
    match find_field(&children, name) {
        Some(at) => children[at].ty = hinted(&children[at].ty, rest, hint),
        None if matches!(found, Type::Struct(_)) => children.push(Field::new(name, hinted(&Type::Null, rest, hint))),
        None if name == "element" => return Type::array(hinted(&Type::Null, rest, hint)),
        None => return Type::record([(name, hinted(&Type::Null, rest, hint))]),
    }
    found.with_children(children)
}

/// A list of columns whose names may be dotted. A comma ends a hint only where the text so far is a whole one.
fn hints(text: &str) -> Result<Vec<(Vec<String>, Type)>> {
    let (mut hints, mut start) = (Vec::new(), 0);
    for end in text.match_indices(',').map(|(at, _)| at).chain([text.len()]) {
        if let Some(found) = hint(text[start..end].trim()) {
            hints.push(found);
            start = text.len().min(end + 1);
        }
    }
    match text[start..].trim() {
        "" => Ok(hints),
        rest => Err(invalid("schemaHints", "names with types, such as `id INT, user.born DATE`", rest)),
    }
}

fn hint(text: &str) -> Option<(Vec<String>, Type)> {
    let mut quoted = false;
    let (name, ty) = text.split_at(text.find(|c: char| {
        quoted ^= c == '`';
        !quoted && (c.is_whitespace() || c == ':')
    })?);
    let field = parse_schema(&format!("x{ty}")).ok()?.children().pop()?;
    Some((crate::sql::name_parts(name).ok()?, field.ty))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loader(options: &[(&str, &str)], schema: Option<Vec<Field>>) -> Result<AutoLoader> {
        let options = [("cloudFiles.format", "json")].iter().chain(options);
        let options = options.map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        let files = Files { paths: Vec::new(), format: "cloudfiles".to_owned(), options, schema, streaming: true };
        AutoLoader::of(&files).map(Option::unwrap)
    }

    #[test]
    fn hints_reach_inside_columns_and_add_what_is_missing() {
        let hints = "ID int, user.born DATE, items.element.price DECIMAL(9,2), `a b` MAP<STRING, INT>, day STRING";
        let found = parse_schema("id STRING, user STRUCT<born: STRING>, items ARRAY<STRUCT<n: INT>>").unwrap();
        let mut schema = SourceSchema {
            data: found.children(),
            partitions: vec![Field::new("day", Type::Int)],
            ..SourceSchema::default()
        };
        loader(&[("cloudFiles.schemaHints", hints)], None).unwrap().shape(&mut schema, &[]);
        assert_eq!(
            Type::Struct(schema.data.into()).to_string(),
            "struct<id:int,user:struct<born:date>,items:array<struct<n:int,price:decimal(9,2)>>,\
             a b:map<string,int>,_rescued_data:string>"
        );
        assert_eq!(schema.partitions, [Field::new("day", Type::String)]);
        assert!(loader(&[("cloudFiles.schemaHints", "id INT, born DAET")], None).is_err());
    }

    #[test]
    fn only_an_inferred_schema_evolves_and_rescues_unasked() {
        let inferred = loader(&[("cloudFiles.schemaLocation", "x")], None).unwrap().options;
        assert!(inferred.evolves && inferred.all_strings && inferred.on_overwrite() == Overwrite::Compare);
        let declared = loader(&[("onOverwrite", "replace")], Some(Vec::new())).unwrap().options;
        assert!(!declared.evolves && !declared.by_name && declared.on_overwrite() == Overwrite::Replace);
        assert_eq!((inferred.rescued_column.as_deref(), declared.rescued_column), (Some("_rescued_data"), None));
        assert!(loader(&[("cloudFiles.schemaEvolutionMode", "addNewColumns")], Some(Vec::new())).is_err());
    }
}
