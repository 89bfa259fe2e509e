"""What a table's manifests tell an engine that expires its snapshots or reads its changes."""

from pyiceberg.manifest import DataFileContent, ManifestEntryStatus


def entries(table, snapshot):
    for manifest in snapshot.manifests(table.io):
        yield from manifest.fetch_manifest_entry(table.io, discard_deleted=False)


def revived_paths(table):
    """Live files that a retained snapshot lists as deleted. Snapshot expiry in Iceberg for Java removes them."""
    listed = (entry for snapshot in table.snapshots() for entry in entries(table, snapshot))
    deleted = {entry.data_file.file_path for entry in listed if entry.status == ManifestEntryStatus.DELETED}
    return deleted & {task.file.file_path for task in table.scan().plan_files()}


def net_rows(table):
    """The rows that the snapshots say they added, less those that they say they deleted."""
    signs = {ManifestEntryStatus.ADDED: 1, ManifestEntryStatus.EXISTING: 0, ManifestEntryStatus.DELETED: -1}
    return sum(
        signs[entry.status]
        * entry.data_file.record_count
        * (1 if entry.data_file.content == DataFileContent.DATA else -1)
        for snapshot in table.snapshots()
        for entry in entries(table, snapshot)
        if entry.snapshot_id == snapshot.snapshot_id
    )
