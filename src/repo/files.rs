//! The small files that a clone keeps about its ledger.

use std::io::{Read, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};
use crate::record::FORMAT;

const MAX_KEY_BYTES: u64 = 1 << 20;
const MAX_SHOWN_BYTES: usize = 255;

/// Replaces a file in one step, so that readers see the old bytes or the new ones. Only the user can read it.
pub fn replace(path: &Path, bytes: &[u8], is_durable: bool) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        if is_durable {
            file.as_file().sync_all()?;
        }
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().context(|| format!("cannot write {}", path.display()))
}

/// A cache's first line. It names the release, since a cache that another wrote may follow other rules.
fn heading(content: &[u8]) -> String {
    format!("{} {FORMAT} {:08x}\n", env!("CARGO_PKG_VERSION"), crc32fast::hash(content))
}

/// Writes a cache. One that cannot be written costs only time.
pub fn keep(path: &Path, value: &impl Serialize) {
    keep_with(path, value, &[]);
}

/// Writes a cache, with an annex that is read back as it is.
pub fn keep_with(path: &Path, value: &impl Serialize, annex: &[u8]) {
    if let Ok(json) = serde_json::to_vec(value) {
        let content = [&json, &b"\n"[..], annex].concat();
        let _ = replace(path, &[heading(&content).as_bytes(), &content].concat(), false);
    }
}

/// Reads a cache, or gives None if it is missing, torn or edited.
pub fn kept<T: DeserializeOwned>(path: &Path) -> Option<T> {
    kept_with(path).map(|(value, _)| value)
}

pub fn kept_with<T: DeserializeOwned>(path: &Path) -> Option<(T, Vec<u8>)> {
    let mut bytes = std::fs::read(path).ok()?;
    let (first, content) = bytes.split_at_checked(heading(&[]).len())?;
    let mut values = serde_json::Deserializer::from_slice(content).into_iter();
    let value = (first == heading(content).as_bytes()).then(|| values.next())??.ok()?;
    bytes.drain(..bytes.len().min(first.len() + values.byte_offset() + 1));
    Some((value, bytes))
}

/// A key file as an editor may have saved it, without its BOM and carriage returns.
pub fn read_key(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.to_string_lossy(), Vec::new());
    // What is no file may be a mangled private key, which must not reach a log.
    let is_path =
        name.len() <= MAX_SHOWN_BYTES && !name.contains('\n') && !name.to_uppercase().contains("SECRET-KEY");
    let name = if is_path { &*name } else { "(not shown: it is neither a file nor a well-formed key)" };
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_KEY_BYTES + 1).read_to_end(&mut bytes));
    if read.context(|| format!("cannot read the key {name}"))? as u64 > MAX_KEY_BYTES {
        return Err(Error::new(format!("{name} is larger than 1 MiB")).hint("give a key file"));
    }
    Ok(clean_key(&encoding_rs::UTF_8.decode(&bytes).0))
}

pub fn clean_key(text: &str) -> String {
    format!("{}\n", text.trim_start_matches('\u{feff}').trim().replace('\r', ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_comes_back_with_its_annex_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cache");
        keep_with(&path, &12, b"3\n");
        assert_eq!(kept_with(&path), Some((12, b"3\n".to_vec())));
        let whole = std::fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&whole[..at], &changed] {
                std::fs::write(&path, damaged).unwrap();
                assert_eq!(kept::<u8>(&path), None, "at {at}");
            }
        }
    }
}
