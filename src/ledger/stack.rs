//! Verifies one stack: its proposals, their approvals, its receipts, and that they agree.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::chain::{Claim, Hashed, Reader, Tally};
use super::damage::{Damage, DamageKind};
use super::emergency;
use super::layout::{Chain, VALUES, is_pointer, proposal_file};
use super::objects::{Objects, Oid};
use super::receipts::{self, Folded, ReceiptLink};
use super::recent::{News, Recent};
use super::scan::Scan;
use super::succession;
use super::terms::Terms;
use super::trust::Trust;
use crate::error::Result;
use crate::record::{self, Acceptance, Emergency, Id, Proposal};

/// Where a proposal is, and how it was judged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProposalLink {
    pub id: Id,
    pub blob: Oid,
    /// The form of the chain's folder that holds its large values, and those of the proposals before it.
    pub folder: Option<Oid>,
    pub acceptance: Result<Acceptance, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emergency: Option<Emergency>,
    /// The proposals that it follows directly.
    pub base: BTreeSet<Id>,
    pub has_footprint: bool,
}

impl ProposalLink {
    /// The link of a proposal that has not been judged.
    pub fn new(id: Id, blob: Oid, proposal: &Proposal) -> Self {
        Self {
            id,
            blob,
            folder: None,
            acceptance: Err(String::new()),
            emergency: None,
            base: proposal.base(),
            has_footprint: proposal.footprint.is_some(),
        }
    }
}

/// The two commits that a stack is read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tips {
    pub ledger: Oid,
    pub receipts: Option<Oid>,
}

/// The newest records that a clone has verified. The ledger may never lose them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    pub proposal: Option<Id>,
    /// The earlier proposals that `proposal` does not follow.
    #[serde(default, skip_serializing_if = "record::is_default")]
    pub beside: BTreeSet<Id>,
    pub receipt: Option<Id>,
}

/// What a verification found, and all that the next one needs to check only what is new.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub trust: Id,
    pub ledger: Oid,
    folder: Option<Oid>,
    pub recent: Recent,
    pub receipts: Folded,
    pub emergencies: BTreeMap<Id, Emergency>,
}

impl Seen {
    /// Keeps only the records that `checked` does not name too, since those need no second look.
    pub fn beyond(self, checked: &Self) -> Self {
        let beyond = |id: Option<Id>, checked| id.filter(|_| id != checked);
        Self {
            proposal: beyond(self.proposal, checked.proposal),
            beside: &self.beside - &checked.proposals().collect(),
            receipt: beyond(self.receipt, checked.receipt),
        }
    }

    pub fn proposals(&self) -> impl Iterator<Item = Id> {
        self.proposal.iter().chain(&self.beside).copied()
    }
}

impl Checkpoint {
    /// The checkpoint before the stack's first record.
    pub fn start(trust: &Trust, ledger: Oid) -> Self {
        Self {
            trust: trust.current,
            ledger,
            folder: None,
            recent: Recent::default(),
            receipts: Folded::default(),
            emergencies: BTreeMap::new(),
        }
    }

    pub fn seen(&self) -> Seen {
        let proposal = self.recent.newest().map(|newest| newest.id);
        let beside = self.recent.heads.iter().copied().filter(|id| Some(*id) != proposal).collect();
        Seen { proposal, beside, receipt: self.receipts.state.receipt }
    }
}

pub struct StackAudit {
    /// How far the audit got. This may be kept only if there is no damage.
    pub checkpoint: Checkpoint,
    /// The proposals that were checked this time, oldest first.
    pub proposals: Vec<ProposalLink>,
    pub receipts: Vec<ReceiptLink>,
    /// The count for each of those proposals that lacks approvals.
    pub waiting: BTreeMap<Id, Tally>,
    pub damage: Vec<Damage>,
}

impl StackAudit {
    /// An audit that has found nothing beyond its checkpoint.
    pub fn at(checkpoint: Checkpoint) -> Self {
        let (proposals, receipts, waiting, damage) = Default::default();
        Self { checkpoint, proposals, receipts, waiting, damage }
    }
}

struct Verifier<'a> {
    reader: Reader<'a>,
    terms: &'a Terms<'a>,
    name: &'a str,
    audit: StackAudit,
    /// The receipt that each proposal saw.
    cited: Vec<(Id, Id)>,
    /// What the proposals that were checked follow.
    parents: HashSet<Option<Id>>,
    /// The stack's folder when it was last verified.
    before: Option<Oid>,
}

/// Checks everything from the root. `scan` covers the whole history.
pub fn audit(
    objects: &Objects,
    trust: &Trust,
    scan: &Scan,
    name: &str,
    tips: Tips,
    seen: Seen,
) -> Result<StackAudit> {
    let terms = Terms::load(objects, trust, name)?;
    let start = Checkpoint::start(trust, tips.ledger);
    let mut verifier = Verifier::new(objects, &terms, scan, name, tips, start)?;
    verifier.run(tips, seen, true)?;
    Ok(verifier.audit)
}

/// Checks what is new since `from`, where `scan` starts. None unless that is plainly in order, or lacks only
/// approvals; only [`audit`] says what else is wrong.
pub fn advance(
    objects: &Objects,
    trust: &Trust,
    scan: &Scan,
    name: &str,
    tips: Tips,
    seen: Seen,
    from: Checkpoint,
) -> Result<Option<StackAudit>> {
    let (chain, before, heads) = (Chain::stack(name), from.folder, from.recent.heads.clone());
    if from.trust != trust.current {
        return Ok(None);
    }
    let terms = Terms::current(trust);
    let mut verifier = Verifier::new(objects, &terms, scan, name, tips, from)?;
    let is_waiting = |damage: &Damage| matches!(damage.kind, DamageKind::Unapproved(_));
    if !verifier.run(tips, seen, false)? || !verifier.audit.damage.iter().all(is_waiting) {
        return Ok(None);
    }
    let new: HashSet<String> = verifier.audit.proposals.iter().map(|link| link.id.to_string()).collect();
    let only_adds = objects.diff(before, verifier.reader.folder)?.iter().all(|change| {
        let id = change.path.split(['/', '.']).nth(1);
        let is_new = id.is_some_and(|id| new.contains(id)) || change.path.split('/').next() == Some(VALUES);
        is_pointer(&change.path) || change.before.is_none() && is_new
    });
    let approved_again =
        scan.sightings(&chain).any(|(id, seen)| !seen.merges.is_empty() && !new.contains(&id.to_string()));
    let (head, others) = objects.pointers(verifier.reader.folder)?;
    let is_kept = |id: &Id| head == Some(*id) || others.contains(id) || verifier.parents.contains(&Some(*id));
    Ok((only_adds && !approved_again && heads.iter().all(is_kept)).then_some(verifier.audit))
}

impl<'a> Verifier<'a> {
    fn new(
        objects: &'a Objects,
        terms: &'a Terms,
        scan: &'a Scan,
        name: &'a str,
        tips: Tips,
        from: Checkpoint,
    ) -> Result<Self> {
        let chain = Chain::stack(name);
        let folder = objects.folder(objects.tree_of(tips.ledger)?, &chain.folder())?;
        let before = from.folder;
        let checkpoint = Checkpoint { ledger: tips.ledger, folder, ..from };
        Ok(Self {
            reader: Reader { objects, scan, chain, folder },
            terms,
            name,
            audit: StackAudit::at(checkpoint),
            cited: Vec::new(),
            parents: HashSet::new(),
            before,
        })
    }

    /// Audits what is new, and gives false if the stack does not go on from the checkpoint.
    fn run(&mut self, tips: Tips, seen: Seen, from_root: bool) -> Result<bool> {
        let from = std::mem::take(&mut self.audit.checkpoint.receipts);
        let recent = self.audit.checkpoint.recent.steps()?.map(|step| step.link.id);
        let known: HashSet<Id> = recent.chain(self.reader.objects.pointers(self.before)?.0).collect();
        let mut proposals: HashSet<Id> = from.state.shipments.keys().chain(&known).copied().collect();
        let mut receipts: HashSet<Id> = from.state.receipt.into_iter().collect();
        let Some(found) = receipts::audit(&self.reader, self.terms, self.name, tips.receipts, from)? else {
            return Ok(false);
        };
        (self.audit.checkpoint.receipts, self.audit.receipts) = (found.folded, found.links);
        let whole = self.follow(tips.ledger, &known)?;
        proposals.extend(self.audit.proposals.iter().map(|link| link.id));
        receipts.extend(self.audit.receipts.iter().map(|link| link.id));
        if whole {
            self.strays(&proposals, &seen, from_root)?;
        }
        if found.damage.is_empty() {
            self.lost(&receipts, seen.receipt, tips.receipts);
        }
        self.audit.damage.extend(found.damage);
        Ok(whole)
    }

    /// Judges each proposal that is new, and takes them all in, in ledger order.
    fn follow(&mut self, tip: Oid, known: &HashSet<Id>) -> Result<bool> {
        let Self { reader, terms, name, audit, cited, parents, before } = self;
        let StackAudit { checkpoint, proposals, receipts, waiting, damage } = audit;
        let attested: HashMap<Id, Oid> =
            receipts.iter().rev().filter_map(|link| Some((link.proposal, link.acceptance?))).collect();
        let mut emergencies = BTreeMap::new();
        let mut judge = |id, found: &Hashed, proposal: &Proposal, arrival, recent: &Recent| {
            let ((policy, pinned), claim) = (terms.for_proposal(id), Some(Claim { proposal, recent }));
            let destroys = proposal.destroyed_when_accepted();
            let mut tally = reader.tally(policy, id, found, destroys, attested.get(&id).copied(), claim)?;
            tally.approvers.retain(|name| pinned.is_none_or(|pinned| pinned.contains(name)));
            let emergency = emergency::audit(reader, terms, id, proposal, &mut tally)?;
            emergencies.extend(emergency.map(|emergency| (id, emergency)));
            if let Some(ratifiers) = terms.ratifiers(id).filter(|_| !tally.is_met()) {
                tally = Tally { approvers: ratifiers.clone(), ..Tally::default() };
            }
            let verdict = match misplaced(terms, name, id, proposal) {
                Some(why) => Err(reader.damage_to(DamageKind::Invalid, id, why)),
                None if tally.is_met() => Ok(tally.acceptance(arrival)),
                None => Err(reader.damage_to(DamageKind::Unapproved, id, tally.shortfall())),
            };
            waiting.extend((!tally.is_met()).then_some((id, tally)));
            Ok::<_, crate::error::Error>(verdict)
        };
        let is_known =
            |id| Ok(known.contains(&id) || reader.objects.file(*before, &proposal_file(id))?.is_some());
        let (mut walked, mut arrival, recent) = (HashMap::new(), tip, &mut checkpoint.recent);
        let whole = reader.follow(tip, is_known, damage, |id, found| {
            let proposal = match found.proposal() {
                Ok(proposal) => proposal,
                Err(error) => return Ok(Err(error)),
            };
            arrival = reader.scan.sighting(&reader.chain, id).map_or(arrival, |sighting| sighting.arrival);
            cited.extend(proposal.receipt.map(|receipt| (id, receipt)));
            parents.extend(proposal.base().into_iter().map(Some).chain([proposal.parent]));
            // Whether carried approvals are spent depends on the proposals before it, which are still to be found.
            let verdict = match proposal.renews().is_empty() {
                true => Ok(judge(id, &found, &proposal, arrival, recent)?),
                false => Err((found.folder, arrival)),
            };
            let link =
                ProposalLink { folder: Some(found.folder), ..ProposalLink::new(id, found.blob, &proposal) };
            walked.insert(id, (link, News::of(&proposal), verdict));
            Ok(Ok(proposal.base()))
        })?;
        let shipped: HashSet<Id> =
            receipts.iter().filter(|link| link.completes).map(|link| link.proposal).collect();
        let rank = |id| reader.scan.sighting(&reader.chain, id).map_or(usize::MAX, |sighting| sighting.order);
        recent.close(|id| shipped.contains(&id));
        for (mut link, news, verdict) in succession::ordered(walked, rank, |(link, ..)| &link.base) {
            let verdict = verdict.or_else(|(folder, arrival)| {
                let found = Hashed {
                    blob: link.blob,
                    bytes: reader.objects.blob(link.blob)?,
                    folder,
                    large: Default::default(),
                };
                judge(link.id, &found, &link.load(reader.objects)?.proposal, arrival, recent)
            })?;
            link.acceptance = verdict.clone().map_err(|damage| damage.message);
            damage.extend(verdict.err());
            proposals.push(link.clone());
            let id = link.id;
            recent.push(link, news)?;
            if shipped.contains(&id) {
                recent.close(|other| other == id);
            }
            recent.trim(&checkpoint.receipts.state)?;
        }
        proposals.iter_mut().for_each(|link| link.emergency = emergencies.get(&link.id).cloned());
        checkpoint.emergencies.extend(emergencies);
        Ok(whole)
    }

    /// Finds the proposals that should be in the chain, and are not.
    fn strays(&mut self, chain: &HashSet<Id>, seen: &Seen, from_root: bool) -> Result<()> {
        let mut strays = BTreeMap::new();
        strays.extend(
            seen.proposals()
                .map(|id| (id, "was verified by this clone, and the ledger branch has been rolled back")),
        );
        let pinned = self.terms.pins().flat_map(|pin| pin.accepted.keys().chain(&pin.proposal));
        strays.extend(pinned.map(|id| (*id, "is pinned by a trust entry, and is not in the chain")));
        let shipped = self.audit.receipts.iter().filter(|link| link.has_run());
        strays.extend(shipped.map(|link| {
            (link.proposal, "has receipts, and is not on the ledger branch: it was reverted or rolled back")
        }));
        for (id, has_file) in self.reader.outsiders(chain, from_root)? {
            if has_file {
                strays.insert(
                    id,
                    "is beside the chain: no head leads to it, as when two proposals have one parent",
                );
            } else if !self.terms.is_void(id) && self.was_accepted(id)? {
                strays.insert(id, "was accepted, and is no longer in the chain: it was reverted or replaced");
            }
        }
        strays.retain(|id, _| !chain.contains(id) && !self.terms.is_void(*id));
        self.audit
            .damage
            .extend(strays.into_iter().map(|(id, why)| self.reader.damage_to(DamageKind::Stray, id, why)));
        Ok(())
    }

    /// Whether a proposal that has left the chain was more than a draft on some branch.
    fn was_accepted(&self, id: Id) -> Result<bool> {
        let Reader { objects, scan, chain, .. } = &self.reader;
        let Some(sighting) = scan.sighting(chain, id) else { return Ok(false) };
        if !sighting.on_first_parent_line && sighting.merges.is_empty() {
            return Ok(false);
        }
        // An older proposal of the chain is an outsider to a check of what is new.
        if objects.file(self.reader.folder, &proposal_file(id))?.is_some() {
            return Ok(true);
        }
        let Some(found): Option<Hashed> = self.reader.find(id)? else { return Ok(false) };
        let Ok(proposal) = found.proposal() else { return Ok(false) };
        let Some(cited) = self.terms.trust.entries.iter().find(|link| link.id == proposal.trust) else {
            return Ok(false);
        };
        let (mut accepted, claim) =
            (false, Some(Claim { proposal: &proposal, recent: &self.audit.checkpoint.recent }));
        for policy in [&cited.load(objects)?.policy, &self.terms.trust.policy] {
            let tally =
                self.reader.tally(policy, id, &found, proposal.destroyed_when_accepted(), None, claim)?;
            // A rebase brings a branch's earlier drafts, and their approvals, onto the first-parent line.
            let draft = tally.commit.is_none()
                && scan.replaced.contains(&id)
                && self.parents.contains(&proposal.parent);
            accepted |= tally.is_met() && !draft;
        }
        Ok(accepted)
    }

    /// Finds the receipts that should be on the branch, and are not.
    fn lost(&mut self, held: &HashSet<Id>, seen: Option<Id>, tip: Option<Oid>) {
        let mut named = BTreeMap::new();
        named.extend(self.cited.iter().map(|(by, id)| (*id, format!("which proposal {} saw", by.short()))));
        named.extend(
            self.terms.pins().filter_map(|pin| Some((pin.receipt?, "which a trust entry pins".to_owned()))),
        );
        named.extend(seen.map(|id| (id, "which this clone has verified".to_owned())));
        let what = if tip.is_some() { "has been rolled back, and lacks" } else { "is gone, and with it" };
        for (id, by) in named.into_iter().filter(|(id, _)| !held.contains(id) && !self.terms.is_void(*id)) {
            let message = format!("the receipts branch {what} receipt {}, {by}", id.short());
            self.audit.damage.push(self.reader.damage(DamageKind::Lost(id), tip, message));
        }
    }
}

fn misplaced(terms: &Terms, name: &str, id: Id, proposal: &Proposal) -> Option<&'static str> {
    if terms.is_void(id) {
        Some("was voided by a repair, and is back in the chain")
    } else if proposal.root != terms.trust.root || proposal.stack != name {
        Some("was made for another stack or ledger")
    } else if !terms.trust.holds(proposal.trust) && !terms.is_void(proposal.trust) {
        Some("cites a trust entry that the ledger lacks")
    } else {
        None
    }
}
