//! The ledger order of a stack's proposals, and which of them that order makes stale.

use std::collections::{BTreeSet, HashMap};

use super::State;
use super::objects::Objects;
use super::recent::{Recent, Step, WINDOW};
use super::verified::load;
use crate::error::Result;
use crate::record::{Id, Proposal};

/// A message names this many of the things that two proposals share.
const NAMED: usize = 3;

/// The items by `rank`, but each after those that it follows.
pub(super) fn ordered<T>(
    mut items: HashMap<Id, T>,
    rank: impl Fn(Id) -> usize,
    base: impl Fn(&T) -> &BTreeSet<Id>,
) -> Vec<T> {
    let (mut waiting, mut order) = (Vec::from_iter(items.keys().copied()), Vec::new());
    waiting.sort_by_cached_key(|id| std::cmp::Reverse((rank(*id), *id)));
    while let Some(&id) = waiting.last() {
        let earlier = items.get(&id).into_iter().flat_map(&base).filter(|id| items.contains_key(id));
        match earlier.min_by_key(|id| rank(**id)) {
            Some(first) => waiting.push(*first),
            None => order.extend(waiting.pop().and_then(|id| items.remove(&id))),
        }
    }
    order
}

/// Says what a proposal shares with another. `place` may know where a block is in the source.
pub fn overlap(
    own: &Proposal,
    id: Id,
    other: &Proposal,
    place: &dyn Fn(&str) -> Option<String>,
) -> Option<String> {
    let shared = own.overlap(other);
    let names = Vec::from_iter(shared.iter().take(NAMED).map(|name| match place(name) {
        Some(place) => format!("{name}, at {place}"),
        None => name.clone(),
    }));
    let more =
        if shared.len() > NAMED { format!("; and {} more", shared.len() - NAMED) } else { String::new() };
    let summary = other.intent.summary.lines().next().unwrap_or_default();
    (!names.is_empty())
        .then(|| format!("it overlaps proposal {} ({summary}) in {}{more}", id.short(), names.join("; ")))
}

pub fn too_old() -> String {
    format!("the ledger lacks its base, or has accepted more than {WINDOW} proposals since")
}

pub const OLD_FORMAT: &str =
    "an older release of git-ubx made it, and the stack has moved on to a newer format";

/// Why an owed proposal can never ship, if a merge has put it beside one that it overlaps. The earlier of the two
/// stands, unless the other has begun: a fast-forward can change which came first.
pub(super) fn conflict(
    objects: &Objects,
    recent: &Recent,
    state: &State,
    step: &Step,
    own: &Proposal,
) -> Result<Option<String>> {
    let id = step.link.id;
    // Two that overlap have both begun only if a shipper has started a stale one.
    let has_begun = state.has_begun(id);
    if !step.link.has_footprint && recent.is_side_by_side() {
        return Ok((!has_begun).then(|| OLD_FORMAT.into()));
    }
    let Some(beside) = &step.beside else { return Ok((!has_begun).then(too_old)) };
    let is_ahead = |other: &&Step| {
        state.has_begun(other.link.id) && other.beside.iter().flatten().any(|(earlier, _)| *earlier == id)
    };
    let later =
        recent.after(id).filter(is_ahead).map(|other| (other.link.id, other.link.blob, other.link.folder));
    let earlier = beside.iter().filter(|(other, _)| !has_begun || state.has_begun(*other));
    for (other, blob, folder) in
        earlier.map(|&(id, blob)| (id, blob, step.link.folder)).chain(later.filter(|_| !has_begun))
    {
        if let Some(why) = overlap(own, other, &load(objects, blob, other, folder)?, &|_| None) {
            return Ok(Some(why));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proposal_comes_when_it_arrived_and_never_before_its_base() {
        let id = |number: u8| Id([number; 32]);
        let bases: [(u8, &[u8]); 4] = [(1, &[4]), (2, &[]), (3, &[1, 2]), (4, &[9])];
        let items =
            bases.map(|(number, base)| (id(number), (number, base.iter().copied().map(id).collect())));
        let order = ordered(items.into(), |id| id.0[0].into(), |(_, base)| base);
        assert_eq!(Vec::from_iter(order.iter().map(|(number, _)| *number)), [4, 1, 2, 3]);
    }
}
