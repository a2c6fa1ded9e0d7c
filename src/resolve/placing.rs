//! Giving a resolved proposal its place among the others: its base, its footprint, and what it supersedes.

use std::collections::BTreeSet;

use super::blocks::{self, Named};
use crate::error::Result;
use crate::intent;
use crate::ledger::{Accepted, Owed, Stack};
use crate::record::footprint::{Blocks, differences, file_name};
use crate::record::{Change, Footprint, Id, Proposal};
use crate::value::Address;

pub struct Ground<'a> {
    pub stack: &'a Stack,
    /// The accepted proposals that no other follows, among those that the branch holds.
    pub held: &'a BTreeSet<Id>,
    /// The source that was resolved, if one was, and the tracked files that its expressions read.
    pub source: Option<(&'a intent::Stack, Blocks)>,
    /// The files that a ship of a proposal could read or run.
    pub uses: &'a dyn Fn(&Proposal) -> Result<BTreeSet<String>>,
    /// Whether a ship would still try an owed proposal.
    pub can_ship: &'a dyn Fn(&Owed) -> bool,
}

/// The proposal with its footprint. It leaves out what an owed proposal will ship, unless it overlaps that one, and
/// then it takes that one's place. There is none if that leaves it nothing to do.
pub fn place(mut full: Proposal, ground: &Ground, allow_empty: bool) -> Result<Option<Proposal>> {
    let Ground { stack, held, .. } = *ground;
    let parent = stack.recent.find(held)?.map(|step| step.link.id);
    full.parent = parent.or(held.first().copied());
    let (earlier, mut footprint) = (stack.recent.sources(held)?, Footprint::default());
    footprint.base = held.iter().copied().filter(|id| Some(*id) != full.parent).collect();
    footprint.recorded_setup = (stack.state.setup != full.setup).then(|| stack.state.setup.clone());
    let mut named = None;
    if let Some((source, files)) = &ground.source {
        let mut now = blocks::of_source(source);
        // A file that is not read this time may be read by what `--target` leaves out.
        now.extend(earlier.clone().into_iter().filter(|(name, _)| blocks::file_of(name).is_some()));
        now.extend(files.clone().into_iter().chain(blocks::of_inputs(&full)));
        footprint.edits = differences(&earlier, &now);
        named = Some(Named::new(source, &now.keys().filter_map(|name| blocks::file_of(name)).collect())?);
    }
    let has_edits = !footprint.edits.is_empty();
    full.footprint = Some(footprint);

    let lacking = stack.recent.since(held)?.unwrap_or_default();
    let owed = Vec::from_iter(
        stack.owed.iter().filter(|owed| lacking.iter().all(|step| step.link.id != owed.accepted.id())),
    );
    let is_left = |owed: &&&Owed| {
        !full.intent.cancel && (ground.can_ship)(owed) && !asks_for(&full, owed.accepted.proposal())
    };
    let mut left = Vec::from_iter(owed.iter().filter(is_left).map(|owed| &owed.accepted));
    loop {
        let is_replaced = |owed: &&&Owed| left.iter().all(|other| other.id() != owed.accepted.id());
        let replaced = Vec::from_iter(owed.iter().filter(is_replaced).map(|owed| &owed.accepted));
        let own = settle(&full, ground, named.as_ref(), &left, &replaced)?;
        let (before, is_idle) = (left.len(), own.changes.is_empty() && own.outputs.is_empty());
        let is_stripped = (own.changes.len(), own.outputs.len()) != (full.changes.len(), full.outputs.len());
        // Whoever proposes the same source again means to have it resolved again.
        let is_again = is_idle && is_stripped && !has_edits;
        left.retain(|other| !is_again && own.overlap(other.proposal()).is_empty());
        if left.len() == before {
            let is_theirs = |other: &&Accepted| {
                other.proposal().files == own.files && other.proposal().setup == own.setup
            };
            let is_needless = is_idle && is_stripped && replaced.is_empty() && left.iter().any(is_theirs);
            return Ok((allow_empty || !is_needless).then_some(own));
        }
    }
}

/// Whether the command line names something that `other` changes.
fn asks_for(own: &Proposal, other: &Proposal) -> bool {
    let is_named = |address: &Address| {
        own.intent.replace.contains(address) || own.intent.targets.iter().any(|target| target.covers(address))
    };
    other.changes.iter().any(|change| is_named(&change.address))
}

/// The proposal without what is `left` to others, and with its footprint filled in.
fn settle(
    full: &Proposal,
    ground: &Ground,
    named: Option<&Named>,
    left: &[&Accepted],
    replaced: &[&Accepted],
) -> Result<Proposal> {
    let (stack, mut own) = (ground.stack, full.clone());
    // A change made from the record alone is nobody else's.
    let others = || left.iter().map(|other| other.proposal()).filter(|_| named.is_some());
    let theirs = BTreeSet::from_iter(others().flat_map(Proposal::changed));
    let is_theirs = |change: &Change| theirs.contains(&change.address.block().to_string());
    own.changes.retain(|change| !is_theirs(change));
    own.outputs.retain(|name, _| !theirs.contains(&format!("output.{name}")));
    own.conditions.retain(|condition| {
        others().flat_map(|other| &other.conditions).all(|theirs| theirs.test != condition.test)
    });
    let mut reads = named.filter(|_| !own.is_whole()).map(|named| named.reads(&own)).unwrap_or_default();
    let is_read = |address: &Address| reads.contains(&address.block().to_string());
    own.pins.resources.retain(|at, drift| {
        is_read(at) || !drift.is_empty() || others().all(|other| !other.pins.resources.contains_key(at))
    });
    own.pins.data.retain(|at, _| is_read(at) || others().all(|other| !other.pins.data.contains_key(at)));
    own.postponed.retain(|at, _| is_read(at) || others().all(|other| !other.postponed.contains_key(at)));

    if !own.is_whole() {
        reads.extend((ground.uses)(&own)?.iter().map(|path| file_name(path)));
    }
    // It is stale if one of those that it replaces gets any further.
    reads.extend(replaced.iter().filter(|_| !own.is_whole()).flat_map(|other| other.proposal().changed()));
    let unfinished = |id: &Id| stack.state.shipments.contains_key(id) && !stack.state.is_shipped(*id);
    let inherited = replaced.iter().flat_map(|other| other.proposal().replaces()).filter(unfinished);
    let replaces = replaced.iter().map(|other| other.id()).chain(inherited).collect();
    own.footprint = own.footprint.map(|footprint| Footprint { reads, replaces, ..footprint });
    let record = (!own.is_whole()).then(|| stack.state.under(&own));
    own.footprint = own.footprint.map(|footprint| Footprint { record, ..footprint });
    Ok(own)
}
