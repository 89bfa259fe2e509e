//! A file's bytes without their compression, which is known by its first bytes and not by its name.

use std::io::{self, Cursor, Read};

use sluice_model::{Error, Result};

/// The most that a file may unpack to.
const MAX_UNPACKED_BYTES: u64 = 64 << 30;
/// Enough to tell every kind of file that is named here.
const HEAD_BYTES: u64 = 16;
/// These have no mark of their own.
const OTHER_COMPRESSION: [&str; 4] = ["lz4", "snappy", "deflate", "br"];

/// Marks the failures of the byte source, so that they can be told from a decoder's own.
struct Source(Box<dyn Read + Send>);

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(io::Error::other(Error::outage(format!("reading the file failed: {error}")))),
                done => return done,
            }
        }
    }
}

pub struct Unpacked {
    bytes: Box<dyn Read>,
    compression: Option<&'static str>,
    count: u64,
}

impl Unpacked {
    pub fn empty() -> Self {
        Self { bytes: Box::new(io::empty()), compression: None, count: 0 }
    }

    /// Refuses a file that is no text.
    pub fn open(name: &str, bytes: Box<dyn Read + Send>) -> Result<Self> {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase();
        if OTHER_COMPRESSION.contains(&extension.as_str()) {
            return Err(Error::unsupported(format!("files compressed as .{extension}")).advise(KNOWN_COMPRESSION));
        }

        let mut file = Self { bytes: Box::new(Source(bytes)), ..Self::empty() };
        let head = file.peek()?;
        // Each decoder reads on after the end of a stream, as parallel compressors and Firehose need.
        let (compression, bytes): (_, Box<dyn Read>) = match infer::get(&head).map(|kind| kind.extension()) {
            Some("gz") => (Some("gzip"), Box::new(flate2::read::MultiGzDecoder::new(file.bytes))),
            Some("bz2") => (Some("bzip2"), Box::new(bzip2::read::MultiBzDecoder::new(file.bytes))),
            Some("xz") => (Some("xz"), Box::new(liblzma::read::XzDecoder::new_multi_decoder(file.bytes))),
            Some("zst") => (Some("zstd"), Box::new(zstd::Decoder::new(file.bytes).map_err(Error::outage)?)),
            _ => (None, file.bytes),
        };

        let mut file = Self { bytes, compression, count: 0 };
        check_is_text(&file.peek()?)?;
        Ok(file)
    }

    /// The first few bytes, which are still to be read.
    fn peek(&mut self) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        (&mut self.bytes).take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| self.failure(&error))?;
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        self.bytes = Box::new(Cursor::new(head.clone()).chain(rest));
        Ok(head)
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.bytes.read(buffer).map_err(|error| self.failure(&error))?;
        self.count += count as u64;
        if self.compression.is_some() && self.count > MAX_UNPACKED_BYTES {
            return Err(Error::limit(format!("the file unpacks to more than {} GiB", MAX_UNPACKED_BYTES >> 30))
                .advise("Split it into smaller files."));
        }
        Ok(count)
    }

    fn failure(&self, error: &io::Error) -> Error {
        if let Some(outage) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
            return outage.clone();
        }
        let compression = self.compression.unwrap_or_default();
        Error::new("FAILED_READ_FILE", format!("the {compression} data is damaged or incomplete: {error}"))
            .advise("Compress the file again and upload all of it.")
    }
}

const KNOWN_COMPRESSION: &str = "Upload the file as it is, or compressed once with gzip, bzip2, zstd or xz.";

fn check_is_text(head: &[u8]) -> Result<()> {
    let keep_out = "Save it as text, or keep it out of the source with the option `pathGlobFilter`.";
    let (what, advice) = match head {
        [b'P', b'K', 3, 4, ..] => ("a spreadsheet or a zip archive", keep_out),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("a spreadsheet or another Office document", keep_out),
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("a Parquet file", "Read it with the format `parquet`."),
        [0x1f, 0x8b, ..] | [b'7', b'z', 0xbc, ..] => ("an archive that sluice cannot unpack", KNOWN_COMPRESSION),
        _ => return Ok(()),
    };
    Err(Error::new("FAILED_READ_FILE", format!("the file is binary, not text: it looks like {what}")).advise(advice))
}
