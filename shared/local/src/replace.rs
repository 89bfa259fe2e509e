//! Writes a file so that it is durable, and never seen in part.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Starts the name of a file that is not yet in its place.
pub(crate) const PARTIAL: &str = ".sluice-partial-";
/// The umask decides, as for any other file. A temporary file would be its owner's alone.
const MODE: u32 = 0o666;

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    create_folders(folder)?;
    if path.exists() || create_unnamed(folder, path, bytes).is_err() {
        let mut file =
            tempfile::Builder::new().prefix(PARTIAL).permissions(Permissions::from_mode(MODE)).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
    }
    File::open(folder)?.sync_all()
}

/// The file has no name until it is whole, so a killed process leaves nothing. Not every file system can do this.
#[cfg(target_os = "linux")]
fn create_unnamed(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let mut file = File::from(open(folder, flags, Mode::from_raw_mode(MODE))?);
    file.write_all(bytes)?;
    file.sync_all()?;
    Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn create_unnamed(_: &Path, _: &Path, _: &[u8]) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// A file is only as durable as the entries of the folders that lead to it.
pub(crate) fn create_folders(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.is_dir()).count();
    fs::create_dir_all(folder)?;
    let parents = folder.ancestors().skip(1).take(missing);
    parents.filter(|parent| parent.is_dir()).try_for_each(|parent| File::open(parent)?.sync_all())
}
