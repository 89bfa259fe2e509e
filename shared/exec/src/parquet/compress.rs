//! Compresses pages with zstd. The Parquet library can do that too, but lets us choose only the level.

use polars_parquet::parquet::compression::Compression;
use polars_parquet::parquet::error::ParquetError;
use polars_parquet::parquet::page::{CompressedDataPage, CompressedDictPage, CompressedPage, Page};
use polars_parquet::parquet::{CowBuffer, FallibleStreamingIterator};
use sluice_model::{Error, Result};
use zstd::zstd_safe::CParameter;

const LEVEL: i32 = 1;
/// The table of earlier matches then fits in the processor's first cache, which that of the level does not.
const HASH_LOG: u32 = 12;

pub(super) struct Compressor(zstd::bulk::Compressor<'static>);

impl Compressor {
    pub fn new() -> Result<Self> {
        let mut zstd = zstd::bulk::Compressor::new(LEVEL).map_err(Error::internal)?;
        zstd.set_parameter(CParameter::HashLog(HASH_LOG)).map_err(Error::internal)?;
        Ok(Self(zstd))
    }

    /// Data pages must be of version 1, which compresses the levels together with the values.
    pub fn chunk(&mut self, pages: impl Iterator<Item = Result<Page>>) -> Result<Chunk> {
        let pages = pages.map(|page| self.page(page?)).collect::<Result<Vec<_>>>()?;
        Ok(Chunk { pages: pages.into_iter(), current: None })
    }

    fn page(&mut self, page: Page) -> Result<CompressedPage> {
        let mut pack = |bytes: &[u8]| self.0.compress(bytes).map(CowBuffer::Owned).map_err(Error::internal);
        Ok(match page {
            Page::Data(page) => {
                let (header, size, packed) = (page.header().clone(), page.buffer().len(), pack(page.buffer())?);
                let rows = page.num_rows.ok_or_else(|| Error::internal("a page without a count of its rows"))?;
                let page = CompressedDataPage::new(header, packed, Compression::Zstd, size, page.descriptor, rows);
                CompressedPage::Data(page)
            }
            Page::Dict(page) => {
                let (size, packed) = (page.buffer.len(), pack(&page.buffer)?);
                let page = CompressedDictPage::new(packed, Compression::Zstd, size, page.num_values, page.is_sorted);
                CompressedPage::Dict(page)
            }
        })
    }
}

/// The pages of one leaf in one row group.
pub(super) struct Chunk {
    pages: std::vec::IntoIter<CompressedPage>,
    current: Option<CompressedPage>,
}

impl FallibleStreamingIterator for Chunk {
    type Item = CompressedPage;
    type Error = ParquetError;

    fn advance(&mut self) -> Result<(), ParquetError> {
        self.current = self.pages.next();
        Ok(())
    }

    fn get(&self) -> Option<&CompressedPage> {
        self.current.as_ref()
    }
}
