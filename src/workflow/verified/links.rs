//! Finding one proposal or receipt of a stack, without reading the rest of its history.

use std::collections::HashMap;

use super::VerifiedLedger;
use crate::error::{Error, Result};
use crate::ledger::chain::Reader;
use crate::ledger::layout::Chain;
use crate::ledger::receipts::ReceiptLink;
use crate::ledger::stack::ProposalLink;
use crate::record::Id;

/// As much of a stack's index as has been needed.
#[derive(Default)]
pub struct Links {
    proposals: HashMap<Id, ProposalLink>,
    receipts: HashMap<u64, ReceiptLink>,
}

impl Links {
    fn add(
        &mut self,
        proposals: impl IntoIterator<Item = ProposalLink>,
        receipts: impl IntoIterator<Item = ReceiptLink>,
    ) {
        self.proposals.extend(proposals.into_iter().map(|link| (link.id, link)));
        self.receipts.extend(receipts.into_iter().map(|link| (link.number, link)));
    }
}

impl VerifiedLedger {
    /// Looks in what is loaded, then in what `load` adds from the index, then in a verification from the root.
    fn link<T>(
        &self,
        name: &str,
        get: impl Fn(&Links) -> Option<T>,
        load: impl FnOnce(&mut Links, Id, u64),
    ) -> Result<Option<T>> {
        let mut all = self.links.borrow_mut();
        let links = all.entry(name.to_owned()).or_default();
        if get(links).is_none()
            && let Ok((epoch, stack)) = self.verified(name)
        {
            load(links, epoch, stack.state.receipts);
        }
        if get(links).is_none() {
            let audit = self.audit(name)?;
            links.add(audit.proposals.iter().cloned(), audit.receipts.iter().cloned());
        }
        Ok(get(links))
    }

    pub fn proposal(&self, name: &str, id: Id) -> Result<ProposalLink> {
        let load = |links: &mut Links, epoch, _| links.add(self.memory.proposals(name, epoch, id), []);
        self.link(name, |links| links.proposals.get(&id).cloned(), load)?
            .map_or_else(|| self.voided(name, id), Ok)
    }

    /// Whether a repair has voided this record.
    pub fn is_void(&self, id: Id) -> bool {
        self.trust_so_far().is_ok_and(|trust| trust.void.contains(&id))
    }

    /// A proposal that a repair took out of the chain may have shipped, and left outcomes to reconcile.
    fn voided(&self, name: &str, id: Id) -> Result<ProposalLink> {
        let missing = || {
            Error::new(format!("stack {name} has no proposal {}", id.short()))
                .hint("see them with `git ubx log`")
        };
        let (objects, scan) = (self.repo.objects(), self.scan()?);
        let found = Reader::at(&objects, &scan, Chain::stack(name), self.tip)?.find(id)?;
        let found = found.filter(|_| self.is_void(id)).ok_or_else(missing)?;
        Ok(ProposalLink {
            id,
            blob: found.blob,
            folder: Some(found.folder),
            emergency: None,
            acceptance: Err(format!("proposal {} was voided by a repair", id.short())),
            base: Default::default(),
            has_footprint: false,
        })
    }

    pub fn receipt(&self, name: &str, number: u64) -> Result<ReceiptLink> {
        // Another command may have indexed receipts that are newer than this view.
        let load = |links: &mut Links, epoch, newest| {
            links.add([], self.memory.receipts(name, epoch, number).filter(|link| link.number <= newest));
        };
        self.link(name, |links| links.receipts.get(&number).cloned(), load)?.ok_or_else(|| {
            Error::new(format!("stack {name} has no receipt {number}")).hint("run `git ubx verify`")
        })
    }
}
