//! Finds the columns of a file source from its files and its `key=value` folders.

use std::rc::Rc;

use sluice_builtins::{Env, common_type};
use sluice_model::{
    Body, Error, ErrorKind, Field, FileSource, Format, MOST_NESTING, ObjectInfo, Result, SourceSchema, Type, Zone,
    find_field, made_storable, repeated_path, same_name, widened,
};

use crate::formats::parquet;
use crate::formats::text::{Inference, MAX_COLUMNS, infer_text};
use crate::io::source_file::{SourceFile, whole};
use crate::jobs::Engine;

/// A stream's schema is inferred from its first files, up to this many.
const STREAM_SAMPLE_FILES: usize = 1_000;

impl Engine {
    /// `files` are those that the source reads now. The data columns stay empty if none of them has any.
    pub fn schema(&self, source: &FileSource, files: &[ObjectInfo], zone: Zone) -> Result<SourceSchema> {
        let env = Rc::new(Env::new(source.options.zone.unwrap_or(zone), 0, 0));
        let mut data = if source.inferred { self.infer(source, files, &env)? } else { source.schema.data.clone() };
        let mut partitions = partitions(source, files, &env);
        for partition in &mut partitions {
            if let Some(declared) =
                find_field(&data, &partition.name).map(|at| data.remove(at)).filter(|_| !source.inferred)
            {
                *partition = declared;
            }
        }
        Ok(SourceSchema { data, partitions })
    }

    /// The stream's `stored` schema with the file's columns that the source lacks. None if there are none, or if the
    /// file is bad: it is refused when it is read.
    pub fn evolved_schema(
        &self,
        source: &FileSource,
        mut stored: SourceSchema,
        info: &ObjectInfo,
        body: &Body,
        zone: Zone,
    ) -> Result<Option<SourceSchema>> {
        let env = Rc::new(Env::new(source.options.zone.unwrap_or(zone), 0, 0));
        let mut new = match additions(source, info, body, &env) {
            Err(error) if error.kind() == ErrorKind::Invalid => return Ok(None),
            Ok(new) if new.is_empty() => return Ok(None),
            new => new?,
        };
        new.retain(|column| find_field(&stored.data, &column.name).is_none());
        stored.data.extend(new);
        Ok(Some(stored))
    }

    fn infer(&self, source: &FileSource, files: &[ObjectInfo], env: &Rc<Env>) -> Result<Vec<Field>> {
        let (mut text, mut columns, mut fault) = (Inference::default(), Vec::new(), None);
        let first_is_enough = match source.format {
            _ if source.options.by_name => false,
            Format::Csv => !source.options.infer_schema,
            Format::Json => false,
            Format::Parquet => !source.options.merge_schema,
        };
        let most = if source.streaming { STREAM_SAMPLE_FILES } else { usize::MAX };
        let mut files: Vec<_> = files.iter().filter(|file| file.size > 0).collect();
        // In the order of arrival, so that a full refresh finds the columns as the stream did.
        files.sort_by_key(|file| (source.streaming && source.options.by_name).then_some(file.modified));
        // A stream's schema is kept for good, so a stray README must not be the one to name its columns.
        let extension = format!(".{}", source.format.name());
        files.sort_by_key(|file| source.streaming && !file.location.file_name().to_lowercase().contains(&extension));
        for file in files.into_iter().take(most) {
            let added = self.storage.fetch(&file.location).and_then(|fetched| match (fetched, source.format) {
                (None, _) => Ok(()),
                (Some((_, body)), Format::Parquet) => add_parquet(&mut columns, &body),
                (Some((_, body)), _) => {
                    text.add(source, file.location.file_name(), body.open().map_err(Error::outage)?, env)
                }
            });
            match added.map_err(|error| error.in_file(&file.location)) {
                // A stream's bad file is quarantined when it is read, and must not hold up the good ones.
                Err(error) if source.streaming && error.kind() == ErrorKind::Invalid => fault = fault.or(Some(error)),
                Err(error) => return Err(error),
                Ok(()) if first_is_enough && !(columns.is_empty() && text.is_empty()) => break,
                Ok(()) => {}
            }
        }
        let columns = if source.format == Format::Parquet { columns } else { made_storable(&text.finish(source)) };
        fault.filter(|_| columns.is_empty()).map_or(Ok(columns), Err)
    }
}

fn add_parquet(columns: &mut Vec<Field>, body: &Body) -> Result<()> {
    let found = parquet::schema(&whole(body)?)?;
    if let Some(column) = found.iter().find(|column| column.ty.nesting() > MOST_NESTING) {
        return Err(Error::limit(format!("`{}` is nested too deep for an Iceberg table", column.name))
            .advise("Declare a schema that leaves it out."));
    }
    let conflict = |change| Error::new("CANNOT_MERGE_SCHEMAS", format!("the files change {change}"));
    *columns = if columns.is_empty() { found } else { widened(columns, &found).map_err(conflict)? };
    Ok(())
}

/// Whether a table with the `known` columns would have two fields of one dotted name. Such a column is rescued.
fn collides(column: &Field, known: &[Field]) -> bool {
    let first_part = |column: &Field| column.name.split('.').next().unwrap_or_default().to_owned();
    let may_collide = column.ty.is_nested() || column.name.contains('.');
    let related = known.iter().filter(|known| may_collide && same_name(&first_part(known), &first_part(column)));
    may_collide && repeated_path(&Vec::from_iter(related.chain([column]).cloned())).is_some()
}

fn additions(source: &FileSource, info: &ObjectInfo, body: &Body, env: &Rc<Env>) -> Result<Vec<Field>> {
    let mut found = if source.format == Format::Parquet {
        parquet::schema(&whole(body)?)?
    } else {
        let mut text = Inference::beyond(source)?;
        text.add(source, info.location.file_name(), body.open().map_err(Error::outage)?, env)?;
        made_storable(&text.finish(source))
    };
    let known = source.columns();
    found.retain(|field| {
        !field.name.is_empty() && find_field(&known, &field.name).is_none() && !collides(field, &known)
    });
    found.truncate(MAX_COLUMNS.saturating_sub(known.len()));
    if !found.is_empty() {
        // A column is never taken out again, so the whole file must prove readable first.
        let mut grown = source.clone();
        grown.schema.data.extend(found.iter().cloned());
        let mut file = SourceFile::open(&grown, info, body, &vec![true; known.len() + found.len()], env)?;
        while file.next()?.is_some() {}
    }
    Ok(found)
}

fn partitions(source: &FileSource, files: &[ObjectInfo], env: &Env) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    for (key, value) in files.iter().flat_map(|file| source.partition_values(&file.location)) {
        let ty = value.map_or(Type::Null, |text| infer_text(&text, env));
        match find_field(&fields, &key).map(|at| &mut fields[at]) {
            Some(known) if known.ty == Type::String || ty == Type::String => known.ty = Type::String,
            Some(known) => known.ty = common_type(&known.ty, &ty).unwrap_or(Type::String),
            None => fields.push(Field::new(key, ty)),
        }
    }
    fields.iter_mut().filter(|field| field.ty == Type::Null).for_each(|field| field.ty = Type::String);
    fields
}
