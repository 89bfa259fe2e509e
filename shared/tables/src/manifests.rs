//! Manifests and manifest lists: reading, encoding and caching them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, DataFile as Listed, FormatVersion, Manifest as Parsed, ManifestEntryRef, ManifestFile,
    ManifestList, ManifestListWriter, ManifestStatus, ManifestWriterBuilder, PartitionSpec, SchemaRef,
};
use sluice_model::{Error, Location, Result};

use crate::metadata::{Metadata, Snapshot, damaged, locate, missing};
use crate::schema::avro_name;
use crate::{Tables, together};

/// How many bytes of files each shelf of the cache may stand for.
const SHELF_BYTES: usize = 8 << 20;

/// An entry with the numbers that it inherits from the manifest list filled in.
#[derive(Clone)]
pub(crate) struct Entry {
    pub status: ManifestStatus,
    pub snapshot: i64,
    pub sequence: i64,
    pub file_sequence: i64,
    pub file: Listed,
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != ManifestStatus::Deleted
    }
}

pub(crate) struct Manifest {
    pub schema: SchemaRef,
    pub spec: PartitionSpec,
    pub entries: Vec<Entry>,
}

impl Manifest {
    pub fn live(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_live())
    }

    pub fn lists_delete_files(&self) -> bool {
        self.entries.first().is_some_and(|entry| entry.file.content_type() != DataContentType::Data)
    }

    /// Whether its partition values survive being read and written again. See [`avro_name`].
    pub fn is_rewritable(&self) -> bool {
        self.spec.fields().iter().all(|field| avro_name(&field.name) == field.name)
    }
}

pub(crate) fn has_live_files(listed: &ManifestFile) -> bool {
    listed.has_added_files() || listed.has_existing_files()
}

/// Parsed files by path. A path is never written twice, so nothing here goes stale.
#[derive(Default)]
pub(crate) struct Cache {
    pub metadata: Shelf<Metadata>,
    lists: Shelf<Vec<ManifestFile>>,
    manifests: Shelf<Manifest>,
}

pub(crate) struct Shelf<T>(Mutex<Contents<T>>);

struct Contents<T> {
    files: BTreeMap<String, Arc<T>>,
    bytes: usize,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Mutex::new(Contents { files: BTreeMap::new(), bytes: 0 }))
    }
}

impl<T> Shelf<T> {
    pub fn get(&self, path: &str) -> Option<Arc<T>> {
        self.0.lock().ok()?.files.get(path).cloned()
    }

    pub fn keep(&self, path: &str, bytes: usize, parsed: T) -> Arc<T> {
        let parsed = Arc::new(parsed);
        if bytes <= SHELF_BYTES
            && let Ok(mut contents) = self.0.lock()
        {
            if contents.bytes + bytes > SHELF_BYTES {
                *contents = Contents { files: BTreeMap::new(), bytes: 0 };
            }
            contents.bytes += bytes;
            contents.files.insert(path.to_owned(), parsed.clone());
        }
        parsed
    }
}

impl Tables {
    pub(crate) async fn list(&self, metadata: &Metadata, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestFile>>> {
        if let Some(list) = self.cache.lists.get(&snapshot.manifest_list) {
            return Ok(list);
        }
        let location = locate(&snapshot.manifest_list)?;
        let bytes = self.objects.read(&location).await?.ok_or_else(|| missing(&location))?;
        let version = if metadata.format_version == 1 { FormatVersion::V1 } else { FormatVersion::V2 };
        let list = ManifestList::parse_with_version(&bytes, version).map_err(|error| damaged(&location, error))?;
        Ok(self.cache.lists.keep(&snapshot.manifest_list, bytes.len(), list.entries().to_vec()))
    }

    /// The manifests of the current snapshot that hold live files, newest first.
    pub(crate) async fn current_list(&self, metadata: &Metadata) -> Result<Vec<ManifestFile>> {
        let Some(snapshot) = metadata.current() else { return Ok(Vec::new()) };
        let list = self.list(metadata, snapshot).await?;
        Ok(list.iter().filter(|listed| has_live_files(listed)).cloned().collect())
    }

    pub(crate) async fn manifests(&self, list: &[ManifestFile]) -> Result<Vec<Arc<Manifest>>> {
        let reads: Vec<_> = list.iter().map(|listed| self.manifest(listed)).collect();
        together(reads).await
    }

    async fn manifest(&self, listed: &ManifestFile) -> Result<Arc<Manifest>> {
        if let Some(manifest) = self.cache.manifests.get(&listed.manifest_path) {
            return Ok(manifest);
        }
        let location = locate(&listed.manifest_path)?;
        let bytes = self.objects.read(&location).await?.ok_or_else(|| missing(&location))?;
        let (entries, head) = Parsed::parse_avro(&bytes).map_err(|error| damaged(&location, error))?.into_parts();
        let inherit = |entry: ManifestEntryRef| {
            let entry = Arc::unwrap_or_clone(entry);
            Entry {
                status: entry.status,
                snapshot: entry.snapshot_id.unwrap_or(listed.added_snapshot_id),
                sequence: entry.sequence_number.unwrap_or(listed.sequence_number),
                file_sequence: entry.file_sequence_number.unwrap_or(listed.sequence_number),
                file: entry.data_file,
            }
        };
        let manifest = Manifest {
            schema: head.schema,
            spec: head.partition_spec.with_spec_id(listed.partition_spec_id),
            entries: entries.into_iter().map(inherit).collect(),
        };
        Ok(self.cache.manifests.keep(&listed.manifest_path, bytes.len(), manifest))
    }

    /// Gives the bytes of a manifest that `snapshot` adds, and its line in the manifest list.
    pub(crate) async fn encode_manifest(
        &self,
        location: &Location,
        snapshot: &Snapshot,
        manifest: Manifest,
    ) -> Result<(ManifestFile, Bytes)> {
        if !manifest.is_rewritable() {
            return Err(Error::unsupported("rewriting manifests whose partition names have special characters"));
        }
        let failed = |error: iceberg::Error| Error::internal(format!("a manifest cannot be written: {error}"));
        let memory = FileIO::new_with_memory();
        let output = memory.new_output(location.as_str()).map_err(failed)?;
        let (schema, spec) = (manifest.schema.clone(), manifest.spec.clone());
        let builder = ManifestWriterBuilder::new(output, Some(snapshot.snapshot_id), schema, spec);
        let mut writer =
            if manifest.lists_delete_files() { builder.build_v2_deletes() } else { builder.build_v2_data() };
        for entry in &manifest.entries {
            let (file, sequence, file_sequence) = (entry.file.clone(), entry.sequence, Some(entry.file_sequence));
            let added = match entry.status {
                ManifestStatus::Added => writer.add_file(file, sequence),
                ManifestStatus::Existing => writer.add_existing_file(file, entry.snapshot, sequence, file_sequence),
                ManifestStatus::Deleted => writer.add_delete_file(file, sequence, file_sequence),
            };
            added.map_err(failed)?;
        }
        let mut listed = writer.write_manifest_file().await.map_err(failed)?;
        // DuckDB prunes by these bounds, which leave NaN out, and does not look at the flag.
        listed.partitions.take_if(|fields| fields.iter().any(|field| field.contains_nan == Some(true)));
        listed.sequence_number = snapshot.sequence_number;
        listed.min_sequence_number =
            manifest.live().map(|entry| entry.sequence).min().unwrap_or(snapshot.sequence_number);
        let bytes = memory.new_input(location.as_str()).map_err(failed)?.read().await.map_err(failed)?;
        if !manifest.spec.fields().is_empty() {
            // The Avro schema depends on the partition types, and the writer does not check that it can be read.
            Parsed::parse_avro(&bytes).map_err(failed)?;
        }
        self.cache.manifests.keep(location.as_str(), bytes.len(), manifest);
        Ok((listed, bytes))
    }

    pub(crate) async fn encode_list(&self, snapshot: &Snapshot, list: Vec<ManifestFile>) -> Result<Bytes> {
        let failed = |error: iceberg::Error| Error::internal(format!("a manifest list cannot be written: {error}"));
        let (memory, path) = (FileIO::new_with_memory(), snapshot.manifest_list.as_str());
        let output = memory.new_output(path).map_err(failed)?.writer().await.map_err(failed)?;
        let mut writer =
            ManifestListWriter::v2(output, snapshot.snapshot_id, snapshot.parent_snapshot_id, snapshot.sequence_number);
        writer.add_manifests(list.iter().cloned()).map_err(failed)?;
        writer.close().await.map_err(failed)?;
        let bytes = memory.new_input(path).map_err(failed)?.read().await.map_err(failed)?;
        self.cache.lists.keep(path, bytes.len(), list);
        Ok(bytes)
    }
}
