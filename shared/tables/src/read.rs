//! Which files a table holds, which it has gained since a cursor, and which it no longer needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use iceberg::spec::{DataContentType, ManifestContentType, ManifestFile, ManifestStatus};
use sluice_model::{DataFile, Error, ObjectInfo, Result, Rows};

use crate::metadata::{Metadata, Snapshot, locate};
use crate::{CONCURRENT_REQUESTS, Cursor, Table, Tables, data_file, together};

impl Tables {
    /// The live data files, oldest first, without statistics.
    pub async fn rows(&self, table: &Table) -> Result<Rows> {
        let files = self.live_files(table, false).await?.into_iter().map(|(_, file)| file).collect();
        Ok(Rows { layout: table.layout().clone(), files })
    }

    /// The live data files, oldest first, with the statistics that their writers recorded.
    pub async fn rows_with_stats(&self, table: &Table) -> Result<Rows> {
        let files = self.live_files(table, true).await?.into_iter().map(|(_, file)| file).collect();
        Ok(Rows { layout: table.layout().clone(), files })
    }

    /// The rows appended after the cursor, in order. Where that cannot be told for certain, this fails.
    pub async fn appended(&self, table: &Table, since: Option<&Cursor>) -> Result<Rows> {
        let metadata = table.metadata();
        let Some(since) = since else { return self.rows(table).await };
        if since.uuid != metadata.table_uuid {
            return Err(changed(table, "it was dropped and created again"));
        }
        // Nothing has been read yet, so every row is new, however it came.
        let Some(start) = since.snapshot else { return self.rows(table).await };
        let later: Vec<&Snapshot> =
            metadata.lineage(metadata.current_snapshot_id).take_while(|next| next.snapshot_id != start).collect();
        if metadata.current().is_none() || later.iter().any(|next| next.sequence_number < since.sequence) {
            return Err(changed(table, "it was rolled back"));
        }
        if let Some(other) = later.iter().find(|next| !matches!(next.operation(), "append" | "replace")) {
            let cause = format!("snapshot {} changed its rows ({})", other.snapshot_id, other.operation());
            return Err(changed(table, cause));
        }
        // Some writers clear the parent of a snapshot when they expire that parent.
        let follows = |oldest: &&Snapshot| match oldest.parent_snapshot_id {
            Some(parent) => parent == start,
            None => oldest.sequence_number == since.sequence + 1,
        };
        let files = if later.last().is_none_or(follows) {
            let appends = later.iter().rev().filter(|next| next.operation() == "append");
            let reads: Vec<_> = appends.map(|next| self.added_by(table, next)).collect();
            together(reads).await?.into_iter().flatten().collect()
        } else {
            self.later_files(table, since).await?
        };
        Ok(Rows { layout: table.layout().clone(), files })
    }

    /// The files under `data/` and `metadata/` that this version does not name.
    ///
    /// That includes staged files and those of later or unfinished commits. Only their age tells them from orphans.
    pub async fn unreferenced(&self, table: &Table) -> Result<Vec<ObjectInfo>> {
        let metadata = table.metadata();
        let mut named = BTreeSet::from([table.metadata_location().clone()]);
        let mut paths: Vec<&String> = metadata.metadata_log.iter().map(|earlier| &earlier.metadata_file).collect();
        paths.extend(metadata.statistics.iter().map(|file| &file.statistics_path));
        paths.extend(metadata.partition_statistics.iter().map(|file| &file.statistics_path));
        paths.extend(metadata.snapshots.iter().map(|snapshot| &snapshot.manifest_list));
        for path in paths {
            named.insert(locate(path)?);
        }
        let distinct = self.retained_manifests(metadata).await?;
        for listed in &distinct {
            named.insert(locate(&listed.manifest_path)?);
        }
        for batch in distinct.chunks(CONCURRENT_REQUESTS) {
            for manifest in self.manifests(batch).await? {
                for entry in &manifest.entries {
                    named.insert(locate(entry.file.file_path())?);
                }
            }
        }
        let mut found = self.objects.list_all(&table.folder().join("data")).await?;
        found.extend(self.objects.list_all(&table.folder().join("metadata")).await?);
        found.retain(|object| !named.contains(&object.location));
        Ok(found)
    }

    /// Each manifest that some retained snapshot lists, once.
    pub(crate) async fn retained_manifests(&self, metadata: &Metadata) -> Result<Vec<ManifestFile>> {
        let reads: Vec<_> = metadata.snapshots.iter().map(|snapshot| self.list(metadata, snapshot)).collect();
        let mut distinct = BTreeMap::new();
        for list in together(reads).await? {
            for listed in list.iter() {
                distinct.entry(listed.manifest_path.clone()).or_insert_with(|| listed.clone());
            }
        }
        Ok(distinct.into_values().collect())
    }

    /// For tables whose writer left the total out of the summary.
    pub(crate) async fn count_rows(&self, metadata: &Metadata) -> Result<u64> {
        let list = self.current_list(metadata).await?;
        let manifests = self.manifests(&list).await?;
        let files = manifests.iter().flat_map(|manifest| manifest.live()).map(|entry| &entry.file);
        let data = files.filter(|file| file.content_type() == DataContentType::Data);
        Ok(data.map(|file| file.record_count()).fold(0, u64::saturating_add))
    }

    /// With their data sequence numbers, in the order of those.
    async fn live_files(&self, table: &Table, with_stats: bool) -> Result<Vec<(i64, DataFile)>> {
        let list = self.current_list(table.metadata()).await?;
        if list.iter().any(|listed| listed.content == ManifestContentType::Deletes) {
            return Err(data_file::has_deletes(table.name()));
        }
        let manifests = self.manifests(&list).await?;
        let mut files = Vec::new();
        for manifest in manifests.iter().rev() {
            for entry in manifest.live() {
                let mut file = data_file::read(table.name(), &entry.file, &manifest.spec)?;
                if with_stats {
                    file.stats = data_file::stats(&entry.file, &manifest.schema);
                }
                files.push((entry.sequence, file));
            }
        }
        files.sort_by_key(|(sequence, _)| *sequence);
        Ok(files)
    }

    /// Reads the snapshot's own manifest list, which no later merge or compaction changes.
    async fn added_by(&self, table: &Table, snapshot: &Snapshot) -> Result<Vec<DataFile>> {
        let id = snapshot.snapshot_id;
        let mut list = self.list(table.metadata(), snapshot).await?.to_vec();
        list.retain(|listed| listed.added_snapshot_id == id && listed.has_added_files());
        let mut files = Vec::new();
        for manifest in self.manifests(&list).await? {
            for entry in &manifest.entries {
                if entry.status == ManifestStatus::Added && entry.snapshot == id {
                    files.push(data_file::read(table.name(), &entry.file, &manifest.spec)?);
                }
            }
        }
        if snapshot.count("added-records").is_some_and(|rows| rows != total_rows(&files)) {
            return Err(changed(table, format!("the files of snapshot {id} do not hold the rows that it reports")));
        }
        Ok(files)
    }

    /// Stands in for snapshots that another writer has expired.
    ///
    /// A compaction never lowers a row's sequence number, so the later files hold every new row. If they hold no more
    /// rows than were appended, they hold no old one. If the total grew by as many, none was deleted.
    async fn later_files(&self, table: &Table, since: &Cursor) -> Result<Vec<DataFile>> {
        let live = self.live_files(table, false).await?;
        let total = live.iter().map(|(_, file)| file.rows).fold(0, u64::saturating_add);
        let files: Vec<_> =
            live.into_iter().filter(|(sequence, _)| *sequence > since.sequence).map(|(_, file)| file).collect();
        let rows = Some(total_rows(&files));
        // Format version 1 numbers every snapshot zero.
        let certain = since.sequence > 0
            && table.cursor().appended.checked_sub(since.appended) == rows
            && total.checked_sub(since.rows) == rows;
        if !certain {
            return Err(changed(table, "unread snapshots were expired, and its new rows cannot be told from the old"));
        }
        Ok(files)
    }
}

pub(crate) fn total_rows(files: &[DataFile]) -> u64 {
    files.iter().map(|file| file.rows).fold(0, u64::saturating_add)
}

fn changed(table: &Table, cause: impl Display) -> Error {
    Error::new("STREAM_SOURCE_CHANGED", format!("{} can no longer be read as a stream: {cause}", table.name()))
        .advise("Rebuild each table that streams from it with `sluice run --full-refresh TABLE`.")
}
