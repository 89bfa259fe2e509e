//! Files as tables: `read_files(…)`, `cloud_files(…)`, and a format with a path in backticks.

use sluice_builtins::parse_schema;
use sluice_model::{Error, Field, Format, Result, Type};

use super::parser::Parser;
use crate::tree::Files;

impl Parser<'_> {
    /// The arguments of `read_files`, which is Auto Loader with other defaults.
    pub(super) fn read_files(&mut self, streaming: bool) -> Result<Files> {
        self.take("path =>");
        let path = self.text()?;
        let mut options: Vec<(String, String)> = Vec::new();
        while self.take(",") {
            let name = self.qualified()?.join(".");
            if find(&options, &name).is_some() || name.eq_ignore_ascii_case("path") {
                let message = format!("read_files has two values for `{name}`");
                return Err(Error::new("DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT", message));
            }
            self.expect("=>")?;
            options.push((name, self.option_value()?));
        }
        let schema = remove(&mut options, "schema").map(|text| columns(&text)).transpose()?;
        let format = match remove(&mut options, "format") {
            Some(name) => Some(Format::parse(&name)?),
            None => Format::of_file_name(path.rsplit('/').next().unwrap_or_default()),
        };
        let infers = remove(&mut options, "inferSchema").filter(|_| format.is_none_or(|format| format == Format::Csv));
        // Of two values for an option the later holds, so the defaults go first.
        let defaults = [
            ("inferColumnTypes", infers.unwrap_or_else(|| "true".to_owned())),
            (Files::IS_READ_FILES, "true".to_owned()),
        ];
        let defaults = format.map(|format| ("format", format.name().to_owned())).into_iter().chain(defaults);
        let options = defaults.map(|(name, value)| (name.to_owned(), value)).chain(options).collect();
        Ok(Files { paths: vec![path], format: Format::AUTO_LOADER.to_owned(), options, schema, streaming })
    }

    /// The arguments of `cloud_files`: a path, a format, and options in a map. It is always a stream.
    pub(super) fn cloud_files(&mut self) -> Result<Files> {
        let path = self.text()?;
        self.expect(",")?;
        let mut options = vec![("format".to_owned(), self.text()?)];
        if self.take(",") && !self.take("MAP ( )") {
            self.expect("MAP")?;
            options.extend(self.bracketed_list(|p| {
                let name = p.text()?;
                p.expect(",")?;
                Ok((name, p.option_value()?))
            })?);
        }
        let schema = remove(&mut options, "schema").map(|text| columns(&text)).transpose()?;
        Ok(Files { paths: vec![path], format: Format::AUTO_LOADER.to_owned(), options, schema, streaming: true })
    }
}

/// None if the name can be a table's, which has no slash or dot in it.
pub(super) fn files_by_name(name: &[String], streaming: bool) -> Option<Files> {
    let [format, path] = name else { return None };
    (path.contains('/') || (path.contains('.') && Format::parse(format).is_ok())).then(|| Files {
        paths: vec![path.clone()],
        format: format.to_lowercase(),
        options: Vec::new(),
        schema: None,
        streaming,
    })
}

fn find(options: &[(String, String)], name: &str) -> Option<usize> {
    options.iter().position(|(key, _)| key.eq_ignore_ascii_case(name))
}

fn remove(options: &mut Vec<(String, String)>, name: &str) -> Option<String> {
    find(options, name).map(|index| options.remove(index).1)
}

fn columns(schema: &str) -> Result<Vec<Field>> {
    match parse_schema(schema)? {
        Type::Struct(fields) => Ok(fields.to_vec()),
        _ => Err(Error::new("INVALID_SCHEMA", format!("the schema '{schema}' is not a list of columns"))),
    }
}
