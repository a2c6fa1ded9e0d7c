//! A ledger's stacks: which there are, and each one verified from its checkpoint or from the root.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::memory::Stamp;
use super::{Copies, VerifiedLedger};
use crate::error::Result;
use crate::ledger::chain::{Claim, Reader, Tally};
use crate::ledger::layout::{Chain, RECEIPT_BRANCHES, check_stack_name, receipts_branch};
use crate::ledger::recent::Recent;
use crate::ledger::scan::Scan;
use crate::ledger::stack::{self, Seen, StackAudit, Tips};
use crate::ledger::{Accepted, Damage, Stack};
use crate::record::{self, Id, Setup};
use crate::repo::{local, tracking};

impl VerifiedLedger {
    /// The stacks that the ledger branch has ever held or that have receipts, so that none can vanish.
    pub fn all_stacks(&self) -> Result<BTreeSet<String>> {
        let mut names = self.trust_so_far()?.stacks.clone();
        names.extend(self.with_receipts()?);
        names.extend(self.memory.stacks(self.trust_so_far()?.root));
        let chains = self.repo.objects().chains(self.repo.objects().tree_of(self.tip)?)?;
        names.extend(chains.into_iter().filter_map(Chain::into_stack));
        Ok(names)
    }

    fn with_receipts(&self) -> Result<Vec<String>> {
        let remote = self.remote.as_ref().map(|remote| tracking(remote, RECEIPT_BRANCHES));
        let mut names = Vec::new();
        for prefix in remote.into_iter().chain([local(RECEIPT_BRANCHES)]) {
            names.extend(self.repo.refs(&prefix)?.into_keys().filter(|name| check_stack_name(name).is_ok()));
        }
        Ok(names)
    }

    /// The stacks that have a record. A repair can leave one with none.
    pub fn stack_names(&self) -> Result<Vec<String>> {
        let (objects, mut names) = (self.repo.objects(), Vec::new());
        for name in self.all_stacks()? {
            let has_head = objects.head(objects.tree_of(self.tip)?, &Chain::stack(&name))?.is_some();
            if has_head || self.stack(&name).map_or(true, |stack| stack.state.receipts > 0) {
                names.push(name);
            }
        }
        // Damaged trust is reported with each stack, and must not go unsaid where there is none.
        if names.is_empty() { self.trust().map(|_| names) } else { Ok(names) }
    }

    /// The folder that a stack's newest proposal names. It only chooses stacks, so it is not verified.
    pub fn folder_of(&self, name: &str) -> Result<Option<String>> {
        #[derive(serde::Deserialize)]
        struct Head {
            setup: Setup,
        }
        let objects = self.repo.objects();
        let (tree, chain) = (objects.tree_of(self.tip)?, Chain::stack(name));
        // A move of the folder overlaps everything, so proposals that stand side by side agree.
        let Some(id) = objects.heads(tree, &chain)?.pop_last() else { return Ok(None) };
        self.memory.folder(name, id, || {
            let Some((_, bytes)) = objects.record(tree, &chain.proposal(id), id)? else { return Ok(None) };
            Ok(record::from_bytes::<Head>(&bytes).ok().map(|proposal| proposal.setup.folder))
        })
    }

    pub fn receipt_copies(&self, name: &str) -> Result<Copies> {
        Copies::of(&self.repo, self.remote.as_deref(), &receipts_branch(name))
    }

    fn tips(&self, name: &str) -> Result<Tips> {
        check_stack_name(name)?;
        Ok(Tips { ledger: self.tip, receipts: self.receipt_copies(name)?.newest(&self.repo)? })
    }

    pub fn seen(&self, name: &str) -> Result<Seen> {
        self.memory.seen(self.trust_so_far()?.root, name)
    }

    /// All of a stack's records, checked from the root.
    pub fn audit(&self, name: &str) -> Result<Rc<StackAudit>> {
        if let Some(audit) = self.audits.borrow().get(name) {
            return Ok(audit.clone());
        }
        let audit = Rc::new(self.check_from_root(name, self.tips(name)?, self.seen(name)?)?);
        self.audits.borrow_mut().insert(name.to_owned(), audit.clone());
        if audit.damage.is_empty() && self.trust_audit()?.damage.is_empty() {
            self.see(name, audit.checkpoint.seen())?;
        }
        Ok(audit)
    }

    fn check_from_root(&self, name: &str, tips: Tips, seen: Seen) -> Result<StackAudit> {
        stack::audit(&self.repo.objects(), self.trust_so_far()?, &*self.scan()?, name, tips, seen)
    }

    pub fn see(&self, name: &str, now: Seen) -> Result<()> {
        let before = self.seen(name)?;
        let now = if self.is_final() { now } else { Seen { receipt: now.receipt, ..before.clone() } };
        if !self.is_trial && now != before {
            self.memory.see(self.trust_so_far()?.root, name, now);
        }
        Ok(())
    }

    /// Notes trust, and proposals that were verified a moment ago, so that losing them is a rollback.
    pub fn remember<'a>(&self, accepted: impl Iterator<Item = (&'a str, Id)>) -> Result<()> {
        self.trust()?;
        for (name, id) in accepted {
            let seen = self.seen(name)?;
            self.see(name, Seen { proposal: Some(id), beside: seen.proposals().collect(), ..seen })?;
        }
        Ok(())
    }

    pub fn stack(&self, name: &str) -> Result<Rc<Stack>> {
        Ok(self.verified(name)?.1)
    }

    /// The verified stack, and the epoch of its index.
    pub(super) fn verified(&self, name: &str) -> Result<(Id, Rc<Stack>)> {
        if let Some(found) = self.stacks.borrow().get(name) {
            return Ok(found.clone());
        }
        let (epoch, audit) = self.check(name)?;
        let found = (epoch, Rc::new(audit.into_stack(&self.repo.objects(), name)?));
        self.stacks.borrow_mut().insert(name.to_owned(), found.clone());
        Ok(found)
    }

    /// A stack's newest proposals, whether or not it is damaged.
    pub fn recent(&self, name: &str) -> Result<Recent> {
        self.stack(name)
            .map(|stack| stack.recent.clone())
            .or_else(|_| Ok(self.audit(name)?.checkpoint.recent.clone()))
    }

    pub fn damage(&self, name: &str) -> Result<Vec<Damage>> {
        Ok(self.check(name)?.1.damage)
    }

    fn check(&self, name: &str) -> Result<(Id, StackAudit)> {
        let (trust, tips, seen) = (self.trust()?, self.tips(name)?, self.seen(name)?);
        // A branch that waits for approvals is the usual trial. On the ledger itself that is damage, and rare.
        let news = self.check_what_is_new(name, tips, seen.clone())?;
        let (epoch, audit, is_news) =
            match news.filter(|(_, audit, _)| self.is_trial || audit.damage.is_empty()) {
                Some(found) => found,
                None => {
                    let epoch = Id::of(format!("{} {tips:?}", trust.current).as_bytes());
                    (epoch, self.check_from_root(name, tips, seen.clone())?, true)
                }
            };
        if audit.damage.is_empty() {
            if is_news && !self.is_trial {
                self.memory.keep(name, Stamp { epoch, seen }, &audit);
            }
            self.see(name, audit.checkpoint.seen())?;
        }
        Ok((epoch, audit))
    }

    fn check_what_is_new(
        &self,
        name: &str,
        tips: Tips,
        seen: Seen,
    ) -> Result<Option<(Id, StackAudit, bool)>> {
        let (objects, trust) = (self.repo.objects(), self.trust()?);
        let kept = self.uses_cache.then(|| self.memory.checkpoint(name)).flatten();
        let (stamp, from) = match kept {
            Some(kept) => kept,
            // No commit has ever named it, so its history starts here.
            None if self.uses_cache
                && !trust.stacks.contains(name)
                && tips.receipts.is_none()
                && objects.folder_at(self.tip, &Chain::stack(name).folder())?.is_none() =>
            {
                let stamp = Stamp { epoch: Id::of(self.tip.0.as_bytes()), seen: Seen::default() };
                let start = stack::Checkpoint::start(trust, self.tip);
                let audit = stack::advance(&objects, trust, &Scan::default(), name, tips, seen, start)?;
                return Ok(audit.map(|audit| (stamp.epoch, audit, true)));
            }
            None => return Ok(None),
        };
        let is_news = (from.ledger, from.receipts.tip) != (tips.ledger, tips.receipts);
        let seen = seen.beyond(&stamp.seen).beyond(&from.seen());
        if !is_news && from.trust == trust.current && seen == Seen::default() {
            return Ok(Some((stamp.epoch, StackAudit::at(from), false)));
        }
        let Some(scan) = self.scan_since(Some(from.ledger))? else { return Ok(None) };
        let audit = stack::advance(&objects, trust, &scan, name, tips, seen, from)?;
        Ok(audit.map(|audit| (stamp.epoch, audit, is_news)))
    }

    /// Counts an accepted proposal's approvals again, under the current trust entry.
    pub fn recount(&self, accepted: &Accepted) -> Result<Tally> {
        let (objects, scan, trust, id) = (self.objects(), self.scan()?, self.trust()?, accepted.id());
        let newest = trust.entries.last().map(|link| link.load(&objects)).transpose()?;
        let reader = Reader::at(&objects, &scan, Chain::stack(&accepted.proposal().stack), self.tip)?;
        // A tally that needs nobody is met.
        let Some(found) =
            reader.find(id)?.filter(|_| newest.is_none_or(|entry| !entry.repair.ratify.contains(&id)))
        else {
            return Ok(Tally::default());
        };
        let attested = accepted.acceptance().commit.parse().ok();
        let (proposal, stack) = (accepted.proposal(), self.stack(&accepted.proposal().stack)?);
        reader
            .tally(
                &trust.policy,
                id,
                &found,
                proposal.destroys(),
                attested,
                Some(Claim { proposal, recent: &stack.recent }),
            )
            .map(|tally| Tally { emergency: None, ..tally })
    }

    /// Forgets a stack, since its receipts have moved.
    pub fn forget(&self, name: &str) {
        self.stacks.borrow_mut().remove(name);
        self.audits.borrow_mut().remove(name);
        self.links.borrow_mut().remove(name);
    }
}
