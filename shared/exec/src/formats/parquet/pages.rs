//! Checks and mends the pages of a source file's column, where the decoding library does not.

use std::io::{Cursor, Read, Write};

use flate2::Compression;
use flate2::bufread::{GzDecoder, MultiGzDecoder};
use flate2::write::GzEncoder;
use polars_parquet_format::PageHeader;
use polars_parquet_format::thrift::protocol::{TCompactInputProtocol, TCompactOutputProtocol};

/// Verifies each page that has a checksum, and gives a page that has several gzip members just one.
///
/// The error says what is wrong. Whatever cannot be understood here is left for the decoder to judge.
pub(super) fn checked(chunk: &[u8], is_gzip: bool) -> Result<Vec<u8>, String> {
    let mut pages = Vec::with_capacity(chunk.len());
    let mut rest = chunk;
    while let Some((mut header, header_bytes)) = header(rest)
        && let Some(page) = rest[header_bytes..].get(..header.compressed_page_size.unsigned_abs() as usize)
    {
        if header.crc.is_some_and(|crc| crc.cast_unsigned() != crc32fast::hash(page)) {
            return Err("a page fails its checksum, so the file is damaged".to_owned());
        }
        let (whole, later) = rest.split_at(header_bytes + page.len());
        match is_gzip.then(|| in_one_member(&header, page)).flatten() {
            Some(page) => {
                header.compressed_page_size = page.len().try_into().map_err(|_| "a page is too large")?;
                header
                    .write_to_out_protocol(&mut TCompactOutputProtocol::new(&mut pages))
                    .map_err(|e| e.to_string())?;
                pages.extend(page);
            }
            None => pages.extend(whole),
        }
        rest = later;
    }
    pages.extend(rest);
    Ok(pages)
}

/// With its size.
fn header(bytes: &[u8]) -> Option<(PageHeader, usize)> {
    let mut cursor = Cursor::new(bytes);
    let header =
        PageHeader::read_from_in_protocol(&mut TCompactInputProtocol::new(&mut cursor, bytes.len() * 2 + 1024));
    Some((header.ok()?, cursor.position() as usize))
}

/// None if the page has one member already.
fn in_one_member(header: &PageHeader, page: &[u8]) -> Option<Vec<u8>> {
    let version_2 = header.data_page_header_v2.as_ref();
    if version_2.is_some_and(|header| header.is_compressed == Some(false)) {
        return None;
    }
    // Such a page keeps its levels in front, uncompressed.
    let levels = version_2
        .map_or(Some(0), |it| it.definition_levels_byte_length.checked_add(it.repetition_levels_byte_length))?;
    let size = u32::try_from(header.uncompressed_page_size.checked_sub(levels)?).ok()?;
    let (levels, packed) = page.split_at_checked(levels.try_into().ok()?)?;
    // A member ends with its own size, so only the last of several has another than the page's.
    if packed.last_chunk::<4>()? == &size.to_le_bytes() || GzDecoder::new(packed).header().is_none() {
        return None;
    }

    let mut values = Vec::new();
    MultiGzDecoder::new(packed).take(size.into()).read_to_end(&mut values).ok()?;
    let mut encoder = GzEncoder::new(levels.to_vec(), Compression::none());
    encoder.write_all(&values).ok()?;
    encoder.finish().ok()
}
