//! What a clone keeps about a ledger.
//!
//! `verified/` holds the newest records that it has seen, so that a rollback is refused. `cache/` holds
//! what verification found, so that only what is new is checked; deleting it changes no answer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::ledger::Deferred;
use crate::ledger::receipts::ReceiptLink;
use crate::ledger::stack::{Checkpoint, ProposalLink, Seen, StackAudit};
use crate::ledger::trust::Trust;
use crate::record::{self, Id};
use crate::repo::files;

const RECEIPTS_PER_SHARD: u64 = 64;

#[derive(Clone)]
pub struct Memory(PathBuf);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub branch: String,
    pub root: Id,
    pub trust: Id,
}

/// What is kept beside a stack's checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stamp {
    /// Names the verification from the root that the checkpoint and its index go back to.
    pub epoch: Id,
    /// What the checkpoint is known to hold.
    pub seen: Seen,
}

impl Memory {
    pub fn new(folder: &Path) -> Self {
        Self(folder.to_owned())
    }

    pub fn verified(&self) -> PathBuf {
        self.0.join("verified")
    }

    fn recall<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.verified().join(name);
        let read = match std::fs::read(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            // It is not synced, so a power cut can leave it empty.
            Ok(bytes) if bytes.is_empty() => return Ok(None),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        let read = read.context(|| format!("cannot read {}", path.display()));
        read.map_err(|error| error.hint("delete it, and this clone starts again from the ledger as it is"))
    }

    /// A clone that cannot be written to can still be read.
    fn remember(&self, name: &str, value: &impl Serialize) {
        let _ = record::to_bytes(value)
            .and_then(|bytes| files::replace(&self.verified().join(name), &bytes, false));
    }

    pub fn known(&self) -> Result<Option<Known>> {
        self.recall("ledger.json")
    }

    pub fn know(&self, known: &Known) {
        self.remember("ledger.json", known);
    }

    pub fn seen(&self, root: Id, stack: &str) -> Result<Seen> {
        Ok(self.recall(&format!("{}/{stack}.json", root.short()))?.unwrap_or_default())
    }

    pub fn see(&self, root: Id, stack: &str, seen: Seen) {
        self.remember(&format!("{}/{stack}.json", root.short()), &seen);
    }

    /// The stacks of which this clone has seen a record.
    pub fn stacks(&self, root: Id) -> Vec<String> {
        let files = std::fs::read_dir(self.verified().join(root.short())).into_iter().flatten().flatten();
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned())).collect()
    }

    /// Whether the ledger and its receipts have ever been fetched.
    pub fn has_fetched(&self) -> bool {
        self.cache("fetched").exists()
    }

    pub fn note_fetched(&self) {
        if !self.has_fetched() {
            files::keep(&self.cache("fetched"), &());
        }
    }

    fn cache(&self, name: &str) -> PathBuf {
        self.0.join("cache/ledger").join(name)
    }

    fn of_stack(&self, stack: &str, name: &str) -> PathBuf {
        self.cache("stacks").join(stack).join(name)
    }

    pub fn trust(&self) -> Option<Trust> {
        files::kept(&self.cache("trust"))
    }

    pub fn keep_trust(&self, trust: &Trust) {
        files::keep(&self.cache("trust"), trust);
    }

    /// The folder that a proposal names, so that choosing among stacks reads none of their proposals.
    pub fn folder(
        &self,
        stack: &str,
        id: Id,
        read: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        let path = self.of_stack(stack, "folder");
        if let Some((_, folder)) = files::kept::<(Id, String)>(&path).filter(|(of, _)| *of == id) {
            return Ok(Some(folder));
        }
        Ok(read()?.inspect(|folder| files::keep(&path, &(id, folder))))
    }

    pub fn checkpoint(&self, stack: &str) -> Option<(Stamp, Checkpoint)> {
        let ((stamp, mut checkpoint), settled): ((_, Checkpoint), _) =
            files::kept_with(&self.of_stack(stack, "checkpoint"))?;
        checkpoint.recent.settled = Deferred::from_json(settled);
        Some((stamp, checkpoint))
    }

    /// Keeps the checkpoint, and adds what was checked to an index from which one record is found at once.
    pub fn keep(&self, stack: &str, stamp: Stamp, audit: &StackAudit) {
        self.index(stack, stamp.epoch, audit.proposals.iter().map(|link| (proposal_key(link.id), link)));
        self.index(stack, stamp.epoch, audit.receipts.iter().map(|link| (receipt_key(link.number), link)));
        if let Ok(settled) = audit.checkpoint.recent.settled.to_json() {
            files::keep_with(&self.of_stack(stack, "checkpoint"), &(stamp, &audit.checkpoint), &settled);
        }
    }

    fn index<'a, T>(&self, stack: &str, epoch: Id, links: impl Iterator<Item = (Key, &'a T)>)
    where
        T: Clone + Serialize + DeserializeOwned + 'a,
    {
        let mut shards = BTreeMap::new();
        for ((shard, key), link) in links {
            shards
                .entry(shard)
                .or_insert_with_key(|shard| self.shard(stack, epoch, shard))
                .insert(key, link.clone());
        }
        for (shard, links) in shards {
            files::keep(&self.of_stack(stack, &shard), &(epoch, links));
        }
    }

    fn shard<T: DeserializeOwned>(&self, stack: &str, epoch: Id, shard: &str) -> BTreeMap<String, T> {
        let kept: Option<(Id, _)> = files::kept(&self.of_stack(stack, shard));
        kept.filter(|(made, _)| *made == epoch).map(|(_, links)| links).unwrap_or_default()
    }

    /// The proposals that are indexed together with `id`.
    pub fn proposals(&self, stack: &str, epoch: Id, id: Id) -> impl Iterator<Item = ProposalLink> + use<> {
        self.shard(stack, epoch, &proposal_key(id).0).into_values()
    }

    pub fn receipts(&self, stack: &str, epoch: Id, number: u64) -> impl Iterator<Item = ReceiptLink> + use<> {
        self.shard(stack, epoch, &receipt_key(number).0).into_values()
    }
}

/// A shard of the index, and a name within it.
type Key = (String, String);

fn proposal_key(id: Id) -> Key {
    (format!("proposals-{:02x}", id.0[0]), id.to_string())
}

fn receipt_key(number: u64) -> Key {
    (format!("receipts-{}", number / RECEIPTS_PER_SHARD), number.to_string())
}
