//! What `approve`, `accept` and `check` all ask of the records that a branch offers.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{confirm, sources};
use crate::error::{Error, Result};
use crate::ledger::admission::{self, Destination, Facts, Gate};
use crate::ledger::chain::{Claim, Evidence, Tally, tally};
use crate::ledger::layout::{APPROVED_BY, Chain};
use crate::ledger::policy::EVERY;
use crate::ledger::rules::Verdict;
use crate::record::trust::{Policy, Role, TrustEntry};
use crate::record::{Emergency, Id, Proposal};
use crate::render;
use crate::repo::{Edits, Signer};
use crate::value::text::quote;
use crate::workflow::branch::{self, BranchRecord, BranchRecords, message};
use crate::workflow::session::Session;
use crate::workflow::{handover, neighbours, rules};

pub struct Review<'a> {
    pub session: &'a Session,
    pub held: BranchRecords,
    pub proposals: Vec<(Id, Proposal)>,
    pub entry: Option<(Id, TrustEntry)>,
    /// The policy that the entry replaces.
    pub before: Option<Policy>,
    /// The policy that the stacks will be under.
    policy: Policy,
    /// What the user declares, in order to accept alone.
    pub emergency: Option<Emergency>,
    /// The rules run once for each proposal.
    verdicts: RefCell<BTreeMap<Id, Vec<Verdict>>>,
}

impl<'a> Review<'a> {
    pub fn new(session: &'a Session, held: BranchRecords) -> Result<Self> {
        let (proposals, entry) = (held.proposals()?, held.trust_entry()?);
        let (before, policy) = match &entry {
            Some((_, entry)) => (session.ledger()?.predecessor(held.commit, entry)?, entry.policy.clone()),
            None => (None, session.ledger()?.trust()?.policy.clone()),
        };
        Ok(Self {
            session,
            held,
            proposals,
            entry,
            before,
            policy,
            emergency: None,
            verdicts: RefCell::default(),
        })
    }

    pub fn policy_of(&self, chain: &Chain) -> &Policy {
        self.before.as_ref().filter(|_| *chain == Chain::Trust).unwrap_or(&self.policy)
    }

    fn proposal(&self, id: Id) -> Option<&Proposal> {
        self.proposals.iter().find(|(known, _)| *known == id).map(|(_, proposal)| proposal)
    }

    pub fn summary(&self) -> String {
        let of_stacks = self.proposals.iter().map(|(_, proposal)| &proposal.intent.summary);
        let all = of_stacks.chain(self.entry.iter().map(|(_, entry)| &entry.summary));
        Vec::from_iter(BTreeSet::from_iter(
            all.map(|summary| summary.trim().lines().next().unwrap_or_default()),
        ))
        .join("; ")
    }

    /// With `reveal`, which takes a reader's key, nothing in the diff is sealed.
    pub fn diff(&self, reveal: bool) -> Result<String> {
        let mut proposals = Cow::Borrowed(&self.proposals);
        if reveal {
            self.session.reveal(proposals.to_mut())?;
        }
        let entry = self
            .entry
            .iter()
            .map(|(id, entry)| render::trust::entry(*id, entry, self.before.as_ref()).coloured());
        let proposals = proposals.iter().map(|(id, proposal)| render::proposal(Some(*id), proposal));
        Ok(entry.chain(proposals).map(|diff| diff + "\n").collect())
    }

    /// The user's key, and their name for each record that they may approve, of which there is at least one.
    pub fn approver(&self) -> Result<(Signer, Vec<Option<String>>)> {
        let rule = |record: &'_ BranchRecord| {
            (self.policy_of(&record.chain), record.chain.clone().into_stack().unwrap_or(EVERY.to_owned()))
        };
        let mut found = Err(Error::new("this branch holds no proposal that the ledger lacks")
            .hint("make one with `git ubx propose -m WHY`, or name a branch or an id"));
        for (policy, stacks) in self.held.records.iter().map(rule) {
            found = found.or_else(|_| self.session.signer(policy, Role::Approver, &stacks));
        }
        let (signer, _) = found?;
        let name = |(policy, stacks): (&Policy, String)| {
            policy.authorise(&signer.key, Role::Approver, &stacks).ok().map(str::to_owned)
        };
        let names = self.held.records.iter().map(rule).map(name).collect();
        Ok((signer, names))
    }

    /// Commits the files of `name`'s signatures on `branch`.
    pub(super) fn commit_signatures(
        &self,
        branch: &str,
        files: &Edits,
        verb: &str,
        body: &[String],
        name: &str,
    ) -> Result<()> {
        let (repo, parent) = (&self.session.repo, self.held.commit);
        let text =
            message::compose(&format!("{verb}: {}", self.summary()), body, &[(APPROVED_BY, name.to_owned())]);
        let tree = repo.edit(repo.objects().tree_of(parent)?, files)?;
        repo.advance(branch, branch::save_ordinary(self.session, tree, &[parent], &text)?)
    }

    fn tally(&self, record: &BranchRecord) -> Result<Tally> {
        let (objects, BranchRecord { chain, id, bytes, .. }) = (self.session.repo.objects(), record);
        let folder = objects.folder_at(self.held.commit, &chain.folder())?;
        let destroys = self.proposal(*id).is_some_and(Proposal::destroys);
        // A stack that lacks a late approval does not verify, and its audit still says what came before.
        let renewing = self.proposal(*id).filter(|proposal| !proposal.renews().is_empty());
        let audit = renewing.map(|proposal| self.session.ledger()?.recent(&proposal.stack)).transpose()?;
        let claim = renewing.zip(audit.as_ref()).map(|(proposal, recent)| Claim { proposal, recent });
        let evidence = Evidence {
            id: *id,
            bytes,
            destroys,
            folders: folder.as_slice(),
            merges: &[],
            arrivals: &[],
            claim,
        };
        tally(&objects, chain, self.policy_of(chain), &evidence)
    }

    /// Asks admission about every record. `tallies` are their approvals, in order, and `beside` is
    /// where the source that goes with them is read.
    pub fn admit(&self, gate: Gate, tallies: &[Tally], beside: &sources::Beside) -> Result<()> {
        let ledger = self.session.ledger()?;
        let admit = |(record, tally): (&BranchRecord, &Tally)| {
            let BranchRecord { id, chain, .. } = record;
            let Some(proposal) = self.proposal(*id) else {
                let current = ledger.trust_so_far().ok().filter(|_| !self.held.is_merged);
                return self
                    .entry
                    .iter()
                    .try_for_each(|(_, entry)| admission::entry(gate, *id, entry, current, tally));
            };
            let trust = ledger.trust_so_far()?;
            let name = chain.clone().into_stack().filter(|_| !self.held.is_merged);
            let stack = name.map(|name| ledger.stack(&name)).transpose()?;
            let (root, stack) = (trust.root, stack.as_deref());
            let to = Destination { root, trust: trust.current, chain, policy: &self.policy, stack };
            admission::proposal(
                gate,
                *id,
                proposal,
                to,
                &OnBranch { review: self, id: *id, proposal, tally, beside },
            )
        };
        Error::gather(self.held.records.iter().zip(tallies).filter_map(|each| admit(each).err()))
    }

    /// Shows each neighbour's URL that is new to its stack's ledger, and asks before admission fetches it.
    pub fn introduce_remotes(&self, yes: bool) -> Result<()> {
        let mut news = Vec::new();
        for (_, proposal) in self.proposals.iter().filter(|_| !self.held.is_merged) {
            let stack = self.session.stack(&proposal.stack)?;
            let setups = stack.head.iter().map(|head| &head.proposal().setup).chain([&stack.state.setup]);
            let known = BTreeSet::from_iter(
                setups.flat_map(|setup| setup.remotes.values()).map(|remote| &remote.url),
            );
            let pinned = proposal.pins.neighbours.values().flat_map(|pin| &pin.remote);
            let urls =
                BTreeSet::from_iter(pinned.chain(proposal.setup.remotes.values()).map(|remote| &remote.url));
            news.extend(urls.difference(&known).map(|url| {
                format!(
                    "Stack {} reads a neighbour from {}, which is new to the ledger.",
                    stack.name,
                    quote(url)
                )
            }));
        }
        news.iter().for_each(|line| self.session.ui().note(line));
        match yes || news.is_empty() {
            true => Ok(()),
            false => confirm(self.session, "Fetch it with your credentials?", "yes", "--yes"),
        }
    }

    fn verdicts_on(&self, id: Id, proposal: &Proposal, tally: &Tally) -> Result<Vec<Verdict>> {
        if !self.verdicts.borrow().contains_key(&id) {
            let verdicts = rules::verdicts(self.session, &self.policy, proposal, &tally.approvers)?;
            self.verdicts.borrow_mut().insert(id, verdicts);
        }
        Ok(self.verdicts.borrow()[&id].clone())
    }

    /// What the rules say of each proposal, given the approvals in `tallies`. A damaged stack has no record to
    /// judge against, and admission reports that.
    pub fn verdicts(&self, tallies: &[Tally]) -> Vec<Verdict> {
        let of = |(record, tally): (&BranchRecord, _)| {
            self.verdicts_on(record.id, self.proposal(record.id)?, tally).ok()
        };
        self.held.records.iter().zip(tallies).filter_map(of).flatten().collect()
    }

    /// The detached approvals of each record, in order.
    pub fn tallies(&self) -> Result<Vec<Tally>> {
        self.held.records.iter().map(|record| self.tally(record)).collect()
    }
}

struct OnBranch<'a> {
    review: &'a Review<'a>,
    id: Id,
    proposal: &'a Proposal,
    tally: &'a Tally,
    beside: &'a sources::Beside<'a>,
}

impl Facts for OnBranch<'_> {
    fn approvals(&self) -> Result<Tally> {
        Ok(self.tally.clone())
    }

    fn cited_key(&self) -> Result<Option<String>> {
        self.review.session.ledger()?.cited_key(self.proposal)
    }

    fn neighbours(&self) -> Result<()> {
        neighbours::check(self.review.session, self.proposal, &self.review.proposals)
    }

    fn handovers(&self, gate: Gate) -> Result<()> {
        handover::check(self.review.session, gate, self.proposal, &self.review.proposals)
    }

    fn files(&self) -> Result<()> {
        self.beside.require_bound(self.id, self.proposal, &self.siblings())
    }

    fn source_differs(&self) -> Result<bool> {
        self.beside.differs(self.id, self.proposal, &self.siblings())
    }

    fn is_emergency(&self) -> Result<bool> {
        Ok(self.review.emergency.is_some())
    }

    fn verdicts(&self) -> Result<Vec<Verdict>> {
        self.review.verdicts_on(self.id, self.proposal, self.tally)
    }

    fn is_void(&self, id: Id) -> bool {
        self.review.session.is_void(id)
    }

    fn accepted(&self, id: Id) -> Result<Proposal> {
        Ok(self.review.session.entry(&self.proposal.stack, id)?.proposal)
    }

    fn siblings(&self) -> Vec<&(Id, Proposal)> {
        let all = self.review.proposals.iter();
        all.filter(|(id, other)| *id != self.id && other.stack == self.proposal.stack).collect()
    }

    fn place(&self, block: &str) -> Option<String> {
        self.beside.place(self.proposal, block)
    }
}
