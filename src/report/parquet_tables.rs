//! The Parquet files that an operator names in the settings, and reading byte ranges of them. Nothing else gives an
//! address.

use std::collections::BTreeMap;
use std::io::SeekFrom;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::FixedOffset;
use futures::{Stream, StreamExt, stream};
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderMap, HeaderName, HeaderValue, RANGE};
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use sitrep_http::Secret;
use sitrep_model::{Problem, Result, Sheet};
use sitrep_tables::parquet::{FileSpec, MAX_FETCHED_BYTES};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::views::check_table_name;

const PIECE_BYTES: u64 = 4 << 20;
const CONCURRENT_PIECES: usize = 6;
/// Pages list a table's columns, and should not ask its server each time.
const SCHEMA_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableSettings {
    /// A path, or a URL. A signed URL is a secret.
    parquet: Secret,
    time_column: String,
    /// The UTC offset of times that give no zone.
    offset: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
}

enum Location {
    Path(PathBuf),
    Url(Url, Client),
}

pub struct ParquetTable {
    pub name: String,
    location: Location,
    time_column: String,
    offset: i64,
    schema: Mutex<Option<(Instant, Result<Sheet>)>>,
}

pub type ParquetTables = Vec<ParquetTable>;

/// Business data, and the key to it, cross a network only encrypted.
fn secure_url(address: &str) -> Result<Url, String> {
    let url = sitrep_http::address(address)?;
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if url.scheme() != "https" && !is_local {
        return Err("an address on another machine must start with https://".to_owned());
    }
    Ok(url)
}

impl TableSettings {
    /// A relative path starts at `folder`.
    pub fn build(&self, name: &str, folder: &Path) -> Result<ParquetTable, String> {
        check_table_name(name).map_err(|problem| problem.message)?;
        let address = self.parquet.reveal()?;
        let location = if address.contains("://") {
            let client = sitrep_http::client_builder().default_headers(self.headers()?);
            let client = client.build().map_err(sitrep_http::cause)?;
            Location::Url(secure_url(&address)?, client)
        } else {
            Location::Path(folder.join(address))
        };
        let offset = self.offset.as_deref().unwrap_or("+00:00");
        let offset: FixedOffset = offset.parse().map_err(|_| "write offset like +01:00")?;
        Ok(ParquetTable {
            name: name.to_owned(),
            location,
            time_column: self.time_column.clone(),
            offset: offset.local_minus_utc().into(),
            schema: Mutex::default(),
        })
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, secret) in &self.headers {
            let invalid = || format!("the header {name} is not valid");
            let mut value = HeaderValue::try_from(secret.reveal()?).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        }
        Ok(headers)
    }
}

/// What tells one file from the next one at the same address.
#[derive(PartialEq)]
struct Version {
    size: u64,
    /// An entity tag, or the time of the last change.
    tag: Option<String>,
}

/// A file for the length of one query.
pub struct OpenTable<'a> {
    table: &'a ParquetTable,
    version: Version,
}

async fn read_local(path: &Path, range: Range<u64>) -> std::io::Result<(Vec<u8>, Version)> {
    let mut file = tokio::fs::File::open(path).await?;
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start)).await?;
    file.read_exact(&mut bytes).await?;
    let metadata = file.metadata().await?;
    let version = Version {
        size: metadata.len(),
        tag: Some(format!("{:?}", metadata.modified()?)),
    };
    Ok((bytes, version))
}

async fn read_remote(
    client: &Client,
    url: &Url,
    range: Range<u64>,
) -> Result<(Vec<u8>, Version), String> {
    let wanted = format!("{}-{}", range.start, range.end - 1);
    let request = client
        .get(url.clone())
        .header(RANGE, format!("bytes={wanted}"));
    let mut response = request.send().await.map_err(sitrep_http::cause)?;
    match response.status() {
        StatusCode::PARTIAL_CONTENT => {}
        StatusCode::OK => return Err("its server does not answer range requests".to_owned()),
        status if status.is_redirection() => {
            return Err("its server redirects, so give the final address".to_owned());
        }
        status => return Err(format!("its server answered {status}")),
    }
    let header = |name| response.headers().get(name)?.to_str().ok();
    let size = header(CONTENT_RANGE)
        .and_then(|text| text.strip_prefix(&format!("bytes {wanted}/"))?.parse().ok())
        .ok_or("its server sent another range than the one asked for")?;
    let tag = header(ETAG).map(str::to_owned);
    let length = (range.end - range.start) as usize;
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() <= length
        && let Some(chunk) = response.chunk().await.map_err(sitrep_http::cause)?
    {
        bytes.extend_from_slice(&chunk);
    }
    if bytes.len() != length {
        return Err("its server sent a range of the wrong length".to_owned());
    }
    Ok((bytes, Version { size, tag }))
}

/// Joins ranges that touch, and cuts long ones into pieces that can be fetched side by side.
fn pieces_of(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => joined.push(range.clone()),
        }
    }
    let cut = |range: Range<u64>| {
        let starts = range.clone().step_by(PIECE_BYTES as usize);
        starts.map(move |start| start..range.end.min(start + PIECE_BYTES))
    };
    joined.into_iter().flat_map(cut).collect()
}

impl ParquetTable {
    /// The error has no address, as an agent reads it.
    fn unreadable(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::unavailable(format!("The file of {} cannot be read: {cause}", self.name))
    }

    async fn read(&self, range: Range<u64>) -> Result<(Vec<u8>, Version)> {
        match &self.location {
            Location::Path(path) => {
                let read = read_local(path, range).await;
                read.map_err(|cause| self.unreadable(cause))
            }
            Location::Url(url, client) => {
                let read = read_remote(client, url, range).await;
                read.map_err(|cause| self.unreadable(cause))
            }
        }
    }

    /// Finds the file's size from its first byte. A signed URL allows no HEAD request, and not every store takes a
    /// range that counts from the end.
    pub(super) async fn open(&self) -> Result<OpenTable<'_>> {
        let (_, version) = self.read(0..1).await?;
        Ok(OpenTable {
            table: self,
            version,
        })
    }

    /// Returns the columns that were read last, or else awaits `read`.
    pub(super) async fn cached_schema(
        &self,
        read: impl Future<Output = Result<Sheet>>,
    ) -> Result<Sheet> {
        let mut cached = self.schema.lock().await;
        if let Some((time, schema)) = &*cached
            && time.elapsed() < SCHEMA_LIFETIME
        {
            return schema.clone();
        }
        let schema = read.await;
        *cached = Some((Instant::now(), schema.clone()));
        schema
    }
}

impl OpenTable<'_> {
    pub fn spec(&self) -> FileSpec {
        FileSpec {
            name: self.table.name.clone(),
            size: self.version.size,
            time_column: self.table.time_column.clone(),
            offset: self.table.offset,
        }
    }

    /// Gives the bytes of the ranges in order, in pieces.
    pub fn read(&self, ranges: &[Range<u64>]) -> Result<impl Stream<Item = Result<Vec<u8>>>> {
        let is_inside =
            |range: &Range<u64>| range.start <= range.end && range.end <= self.version.size;
        let length = |range: &Range<u64>| range.end - range.start;
        if !ranges.iter().all(is_inside)
            || ranges.iter().map(length).sum::<u64>() > MAX_FETCHED_BYTES
        {
            return Err(self.table.unreadable("its footer does not fit its size"));
        }
        let read = move |piece| async move {
            let (bytes, version) = self.table.read(piece).await?;
            if version != self.version {
                return Err(self.table.unreadable("it changed during the query"));
            }
            Ok(bytes)
        };
        Ok(stream::iter(pieces_of(ranges))
            .map(read)
            .buffered(CONCURRENT_PIECES))
    }
}
