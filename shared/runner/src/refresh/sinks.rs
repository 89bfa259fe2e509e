//! Copies a sink's committed rows into its folder. A file's name follows from its rows, so a repeat overwrites it.

use sluice_ledger::{Stored, Write};
use sluice_model::{Dataset, Digest, Result, Rows, Zone};

use crate::refresh::pass::Pass;
use crate::state::progress::Position;
use crate::together;

impl Pass<'_> {
    pub fn exported(&self, dataset: &Dataset) -> Result<Stored<Position>> {
        self.state.get(format!("exported#{}", dataset.name))
    }

    pub async fn export(&self, dataset: &Dataset) -> Result<()> {
        let (Some(sink), Some(table)) = (&dataset.sink, self.table(&dataset.name)?) else { return Ok(()) };
        let (runner, record, now) = (self.runner, self.exported(dataset)?, Position::of(&table)?);
        let last = record.value.as_ref().filter(|last| last.cursor.uuid == now.cursor.uuid);
        if last.is_some_and(|last| (last.generation, last.cursor.sequence) >= (now.generation, now.cursor.sequence)) {
            return Ok(());
        }
        let since = last.filter(|last| last.generation == now.generation).map(|last| &last.cursor);
        let Rows { layout, files } = runner.sinks.appended(&table, since).await?;
        let ours = format!("part-{:.8}-", Digest::of(&(&self.pipeline.name, &dataset.name)));
        let current = format!("{ours}{:.8}-", Digest::of(&(&now.cursor.uuid, now.generation)));
        let zone = dataset.flows.first().map_or(Zone::UTC, |flow| flow.zone);
        together(files.into_iter().map(|file| {
            let to = sink.folder.join(&format!("{current}{:.24}.{}", Digest::of(&file.location), sink.format.name()));
            runner.engine.export(Rows { layout: layout.clone(), files: vec![file] }, sink.clone(), zone, to)
        }))
        .await?;
        if since.is_none() {
            // The rows of earlier generations have just been written again.
            let objects = &runner.ledger.services.objects;
            let found = objects.list_all(&sink.folder).await?.into_iter().map(|file| file.location);
            let old: Vec<_> = found
                .filter(|file| file.file_name().starts_with(&ours) && !file.file_name().starts_with(&current))
                .collect();
            self.confirm(&dataset.name, dataset.kind).await?;
            objects.delete(&old).await?;
        }
        let write: Write = record.replace(Some(&now))?;
        runner.ledger.write(&[write]).await.map(drop)
    }
}
