//! What trust and stacks share: following parents from the heads, and counting approvals.

use std::collections::{BTreeSet, HashSet};

use super::damage::{Damage, DamageKind};
use super::emergency;
use super::layout::{ACCEPT, Chain, proposal_file, trailers, value_file};
use super::objects::{Objects, Oid};
use super::policy::EVERY;
use super::recent::Recent;
use super::scan::Scan;
use super::signature::{self, APPROVALS, COMMITS};
use crate::error::Result;
use crate::record::large::{self, Large};
use crate::record::trust::{Policy, Role};
use crate::record::{Acceptance, Emergency, Id, Proposal};

/// One chain as a commit of the ledger branch holds it.
pub struct Reader<'a> {
    pub objects: &'a Objects<'a>,
    pub scan: &'a Scan,
    pub chain: Chain,
    pub folder: Option<Oid>,
}

/// A record whose bytes hash to its id.
pub struct Hashed {
    pub blob: Oid,
    pub bytes: Vec<u8>,
    /// The form of the chain's folder that holds the record.
    pub folder: Oid,
    /// The large values of a proposal, as far as that holds them too.
    pub large: Large,
}

impl Hashed {
    pub fn proposal(&self) -> Result<Proposal> {
        large::unpack(&self.bytes, &self.large)
    }
}

/// The approvals of one proposal under one policy.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub needed: usize,
    pub approvers: BTreeSet<String>,
    pub forge: Option<String>,
    /// The signed commit that counted, if one did.
    pub commit: Option<Oid>,
    /// The merge by which one person accepted it alone, if one did.
    pub emergency: Option<(Oid, Emergency)>,
    /// Why each other signature does not count.
    pub ignored: BTreeSet<String>,
}

impl Tally {
    pub fn is_met(&self) -> bool {
        self.approvers.len() >= self.needed || self.forge.is_some() || self.emergency.is_some()
    }

    pub fn acceptance(&self, arrival: Oid) -> Acceptance {
        let alone = self.emergency.as_ref().map(|(merge, _)| *merge);
        let commit = alone.or(self.commit).unwrap_or(arrival).to_string();
        Acceptance { commit, approvers: self.approvers.clone(), forge: self.forge.clone() }
    }

    /// Says what is missing, as in "has 1 of the 2 approvals that it needs", and why.
    pub fn shortfall(&self) -> String {
        let mut text =
            format!("has {} of the {} approval(s) that it needs", self.approvers.len(), self.needed);
        if !self.approvers.is_empty() {
            text += &format!(" ({})", Vec::from_iter(self.approvers.iter().cloned()).join(", "));
        }
        self.ignored.iter().fold(text, |text, why| format!("{text}; {why}"))
    }
}

/// What a proposal says about approvals that were given to its earlier drafts.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub proposal: &'a Proposal,
    /// The proposals of its stack that were accepted before it.
    pub recent: &'a Recent,
}

impl Claim<'_> {
    /// Says why signatures over these bytes are no approvals of the proposal, if they are not.
    fn judge(&self, bytes: &[u8], read: impl FnOnce() -> Option<Proposal>) -> Result<(), String> {
        let id = Id::of(bytes);
        let earlier = self.proposal.renews().contains(&id).then(read).flatten();
        match earlier.filter(|earlier| earlier.footprint.is_some() && self.proposal.has_delta_of(earlier)) {
            None => Err(format!("the draft {} had another delta", id.short())),
            // A withdrawal or a repair may name any of them.
            Some(earlier) if !earlier.renews().is_subset(&self.proposal.renews()) => {
                Err(format!("it leaves out a draft that {} renews", id.short()))
            }
            Some(earlier)
                if self
                    .recent
                    .is_spent(id, &earlier, &self.proposal.base())
                    .map_err(|error| error.to_string())? =>
            {
                Err(format!("an approval of {} is spent", id.short()))
            }
            Some(_) => Ok(()),
        }
    }
}

/// The places where approvals of a proposal may be.
pub struct Evidence<'a> {
    pub id: Id,
    pub bytes: &'a [u8],
    pub destroys: bool,
    /// The forms that the chain's folder has had.
    pub folders: &'a [Oid],
    pub merges: &'a [Oid],
    /// The commits that brought the record onto the first-parent line.
    pub arrivals: &'a [Oid],
    pub claim: Option<Claim<'a>>,
}

/// Counts distinct people. A forge counts only alone, for a stack, and against a threshold of one.
pub fn tally(objects: &Objects, chain: &Chain, policy: &Policy, evidence: &Evidence) -> Result<Tally> {
    let (stacks, needed) = match chain {
        Chain::Trust => (EVERY, policy.trust_threshold()),
        Chain::Stack(name) => (&**name, policy.threshold(name, evidence.destroys)),
    };
    let mut tally = Tally { needed, ..Tally::default() };
    let mut count = |key: Result<String, &str>, commit: Option<Oid>| match key
        .map_err(str::to_owned)
        .and_then(|key| policy.authorise(&key, Role::Approver, stacks))
    {
        Ok(name) => {
            tally.approvers.insert(name.to_owned());
            tally.commit = tally.commit.or(commit);
        }
        Err(why) => drop(tally.ignored.insert(why)),
    };
    for &merge in evidence.merges {
        let commit = objects.commit(merge)?;
        if commit.parents.len() > 1 && trailers(&commit.message, ACCEPT).contains(&evidence.id) {
            count(commit_signer(objects, merge)?.ok_or("the merge has no good SSH signature"), Some(merge));
        }
    }
    let (mut blobs, mut drafts) = (BTreeSet::new(), BTreeSet::new());
    for &folder in evidence.folders {
        let approvals = objects.folder(folder, &format!("approvals/{}", evidence.id))?;
        for (name, blob) in objects.list(approvals)?.files {
            if name.ends_with(".json") { &mut drafts } else { &mut blobs }.insert(blob);
        }
    }
    let mut earlier = Vec::new();
    for (claim, draft) in
        evidence.claim.iter().flat_map(|claim| drafts.iter().map(move |draft| (claim, draft)))
    {
        let bytes = objects.blob(*draft)?;
        let read = || evidence.folders.iter().find_map(|folder| objects.unpack(*folder, &bytes).ok()?.ok());
        earlier.push((claim.judge(&bytes, read), bytes));
    }
    for blob in blobs {
        let signed = objects.blob(blob)?;
        let signer = |bytes: &[u8]| signature::signer(&signed, APPROVALS, bytes);
        let carried = || {
            earlier.iter().find_map(|(verdict, bytes)| {
                signer(bytes).map(|key| verdict.as_ref().map(|()| key).map_err(String::as_str))
            })
        };
        let key = signer(evidence.bytes).map(Ok).or_else(carried);
        count(key.unwrap_or(Err("an approval is not a signature over this proposal")), None);
    }
    for &merge in evidence.merges.iter().filter(|_| *chain != Chain::Trust) {
        let declared = emergency::declared(objects, policy, stacks, evidence.id, merge)?;
        tally.emergency = tally.emergency.or(declared.map(|emergency| (merge, emergency)));
    }
    if tally.is_met() || *chain == Chain::Trust || policy.forges.is_empty() {
        return Ok(tally);
    }
    for &arrival in evidence.arrivals {
        let Some((signature, message)) = objects.signature(arrival)? else { continue };
        match policy.forges.iter().find(|(_, key)| signature::is_by_forge(key, &signature, &message)) {
            Some((name, _)) if policy.lets_forge_accept(chain, needed) => {
                (tally.forge, tally.commit) = (Some(name.clone()), Some(arrival))
            }
            Some((name, _)) => drop(tally.ignored.insert(format!("{name} meets only a threshold of one"))),
            None => drop(tally.ignored.insert("no trusted forge signed the commit".to_owned())),
        }
    }
    Ok(tally)
}

/// The SSH key that signed a commit.
pub fn commit_signer(objects: &Objects, commit: Oid) -> Result<Option<String>> {
    objects.signer(commit, |signature, message| signature::signer(signature.as_bytes(), COMMITS, message))
}

impl<'a> Reader<'a> {
    pub fn at(objects: &'a Objects<'a>, scan: &'a Scan, chain: Chain, tip: Oid) -> Result<Self> {
        Ok(Self { objects, scan, folder: objects.folder_at(tip, &chain.folder())?, chain })
    }

    pub fn damage(&self, kind: DamageKind, commit: Option<Oid>, message: impl Into<String>) -> Damage {
        Damage::new(&self.chain, kind, commit, message)
    }

    /// Damage that is about one record, blamed on the commit that brought it.
    pub fn damage_to(&self, kind: fn(Id) -> DamageKind, id: Id, what: impl std::fmt::Display) -> Damage {
        let sighting = self.scan.sighting(&self.chain, id);
        let commit = sighting.map(|sighting| match kind(id) {
            DamageKind::Stray(_) => sighting.departure.unwrap_or(sighting.arrival),
            _ => sighting.arrival,
        });
        self.damage(kind(id), commit, format!("{} {} {what}", self.chain.noun(), id.short()))
    }

    /// Looks in the ledger's tip, and then wherever the record was a head, for a folder that holds all of it.
    pub fn find(&self, id: Id) -> Result<Option<Hashed>> {
        let earlier = self.scan.sighting(&self.chain, id).into_iter().flat_map(|sighting| &sighting.folders);
        let mut partial = None;
        for &folder in self.folder.iter().chain(earlier) {
            if let Some((blob, bytes)) = self.objects.record(folder, &proposal_file(id), id)? {
                let wanted = large::wanted::<Proposal>(&bytes);
                let found = Hashed { blob, bytes, folder, large: self.objects.large(folder, &wanted)? };
                if found.large.len() == wanted.len() {
                    return Ok(Some(found));
                }
                partial.get_or_insert(found);
            }
        }
        Ok(partial)
    }

    /// Visits each record from the heads back, short of those that are `known`. `visit` gives the records that
    /// one follows. True if every way could be followed to its end.
    pub fn follow(
        &self,
        tip: Oid,
        known: impl Fn(Id) -> Result<bool>,
        damage: &mut Vec<Damage>,
        mut visit: impl FnMut(Id, Hashed) -> Result<Result<BTreeSet<Id>>>,
    ) -> Result<bool> {
        let file = self.objects.file(self.folder, "HEAD")?;
        let (head, others) = self.objects.pointers(self.folder)?;
        if head.is_none() && (file.is_some() || !others.is_empty()) {
            damage.push(self.damage(
                DamageKind::Head,
                self.blame(tip, &self.chain.head())?,
                "HEAD holds no id",
            ));
            return Ok(false);
        }
        let others = others.into_iter().filter(|_| self.chain != Chain::Trust);
        let (mut waiting, mut visited, mut is_whole) =
            (Vec::from_iter(head.into_iter().chain(others)), HashSet::new(), true);
        while let Some(id) = waiting.pop() {
            if !visited.insert(id) || known(id)? {
                continue;
            }
            let found = self.find(id)?;
            if found.as_ref().is_none_or(|found| Some(found.folder) != self.folder) {
                let kind = if found.is_some() { DamageKind::Altered } else { DamageKind::Invalid };
                let (file, what) = self.altered_file(id, found.as_ref())?;
                let commit = self.blame(tip, &format!("{}/{file}", self.chain.folder()))?;
                let edited =
                    self.damage_to(kind, id, format!("{what} edited or removed: no file has that hash"));
                damage.push(Damage { commit: commit.or(edited.commit), ..edited });
            }
            let Some(found) = found else {
                is_whole = false;
                continue;
            };
            match visit(id, found)? {
                Ok(base) => waiting.extend(base),
                Err(error) => {
                    let hints = error.problems.iter().flat_map(|problem| &problem.hints);
                    let why = hints.fold(error.to_string(), |why, hint| format!("{why}; {hint}"));
                    damage.push(self.damage_to(DamageKind::Invalid, id, format!("cannot be read: {why}")));
                    is_whole = false;
                }
            }
        }
        Ok(is_whole)
    }

    /// Which of a record's files the tip lacks, and how to say so.
    fn altered_file(&self, id: Id, found: Option<&Hashed>) -> Result<(String, &'static str)> {
        if self.objects.record(self.folder, &proposal_file(id), id)?.is_some() {
            for value in found.iter().flat_map(|found| found.large.keys()) {
                if self.objects.record(self.folder, &value_file(*value), *value)?.is_none() {
                    return Ok((value_file(*value), "has a large value that was"));
                }
            }
        }
        Ok((proposal_file(id), "was"))
    }

    /// The newest commit of the first-parent line that changed a file.
    fn blame(&self, tip: Oid, path: &str) -> Result<Option<Oid>> {
        last_change(self.objects, tip, path, |commit| self.scan.holds(commit))
    }

    /// The ids that have a file under `proposals/` or were ever a head, and are not among `chain`.
    /// Each comes with whether it still has a file.
    pub fn outsiders(&self, chain: &HashSet<Id>, with_files: bool) -> Result<Vec<(Id, bool)>> {
        let mut files = BTreeSet::new();
        if with_files {
            let names = self.objects.list(self.objects.folder(self.folder, "proposals")?)?.files.into_keys();
            files.extend(names.filter_map(|name| name.strip_suffix(".json")?.parse::<Id>().ok()));
        }
        let ids: BTreeSet<Id> =
            self.scan.sightings(&self.chain).map(|(id, _)| id).chain(files.clone()).collect();
        Ok(ids.into_iter().filter(|id| !chain.contains(id)).map(|id| (id, files.contains(&id))).collect())
    }

    /// Counts the approvals in the tip or, for a record that has left it, wherever it was a head.
    /// `attested` is the accepting commit that a receipt names.
    pub fn tally(
        &self,
        policy: &Policy,
        id: Id,
        found: &Hashed,
        destroys: bool,
        attested: Option<Oid>,
        claim: Option<Claim>,
    ) -> Result<Tally> {
        let sighting = self.scan.sighting(&self.chain, id);
        let mut folders = Vec::from_iter(self.folder);
        if Some(found.folder) != self.folder {
            folders.extend(sighting.iter().flat_map(|sighting| &sighting.folders));
        }
        let mut arrivals = Vec::from_iter(sighting.filter(|s| s.on_first_parent_line).map(|s| s.arrival));
        // "Update branch" and a fast-forward can move a forge's merge off the first-parent line later.
        if let Some(commit) =
            attested.filter(|commit| !arrivals.contains(commit) && !policy.forges.is_empty())
            && self.brings(commit, id)?
        {
            arrivals.push(commit);
        }
        let merges = sighting.map_or(&[][..], |sighting| &sighting.merges);
        let evidence = Evidence {
            id,
            bytes: &found.bytes,
            destroys,
            folders: &folders,
            merges,
            arrivals: &arrivals,
            claim,
        };
        tally(self.objects, &self.chain, policy, &evidence)
    }

    fn brings(&self, commit: Oid, id: Id) -> Result<bool> {
        if !self.scan.holds(commit) {
            return Ok(false);
        }
        let holds = |commit| {
            self.objects.heads(self.objects.tree_of(commit)?, &self.chain).map(|heads| heads.contains(&id))
        };
        let parent = self.objects.commit(commit)?.parents.first().copied();
        Ok(holds(commit)? && !parent.map_or(Ok(false), holds)?)
    }
}

/// The newest commit on the first-parent line of `tip` that changed a file, among those in `range`.
pub fn last_change(
    objects: &Objects,
    tip: Oid,
    path: &str,
    range: impl Fn(Oid) -> bool,
) -> Result<Option<Oid>> {
    let (mut at, mut commit) = (tip, objects.commit(tip)?);
    let now = objects.file(commit.tree, path)?;
    while let Some(&parent) = commit.parents.first().filter(|_| range(at)) {
        commit = objects.commit(parent)?;
        // A reader of its own, so that one tree for each commit is not kept.
        if objects.afresh().file(commit.tree, path)? != now {
            return Ok(Some(at));
        }
        at = parent;
    }
    Ok(now.map(|_| at))
}
