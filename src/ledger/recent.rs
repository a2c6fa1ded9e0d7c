//! A stack's newest proposals in ledger order: which follow which, and which are still owed.

use std::collections::{BTreeSet, HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::State;
use super::deferred::Deferred;
use super::objects::Oid;
use super::stack::ProposalLink;
use crate::error::Result;
use crate::record::footprint::{self, BlockEdits, Blocks};
use crate::record::{Id, Proposal, is_default};

/// A proposal goes stale once this many have been accepted after its base, so that no command reads all of history.
pub const WINDOW: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recent {
    /// The oldest steps, as far as they are over and give nothing to another stack. Few commands need them,
    /// so a cache keeps them beside the rest.
    #[serde(skip)]
    pub settled: Deferred<VecDeque<Step>>,
    /// The steps after those. The newest is always here.
    open: Vec<Step>,
    is_side_by_side: bool,
    /// Those that no other follows.
    pub heads: BTreeSet<Id>,
    /// The source as the proposals before these left it, if there are any.
    older: Option<Blocks>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub link: ProposalLink,
    #[serde(default, skip_serializing_if = "is_default")]
    renews: BTreeSet<Id>,
    #[serde(default, skip_serializing_if = "is_default")]
    edits: BlockEdits,
    /// The stacks to which it gives resources.
    #[serde(default, skip_serializing_if = "is_default")]
    takers: BTreeSet<String>,
    /// The proposals that were accepted between its base and itself, with where they are. There is no saying
    /// where its base is too old.
    pub beside: Option<Vec<(Id, Oid)>>,
    /// Whether it has shipped, or a later one has taken its place.
    is_over: bool,
}

/// What [`Recent`] keeps of a proposal besides its link.
pub struct News {
    replaces: BTreeSet<Id>,
    renews: BTreeSet<Id>,
    edits: BlockEdits,
    takers: BTreeSet<String>,
}

impl News {
    pub fn of(proposal: &Proposal) -> Self {
        let edits = proposal.footprint.as_ref().map(|footprint| footprint.edits.clone()).unwrap_or_default();
        let takers = proposal.takers().into_iter().cloned().collect();
        Self { replaces: proposal.replaces(), renews: proposal.renews(), edits, takers }
    }
}

impl Step {
    pub fn is_withdrawn(&self, state: &State) -> bool {
        state.withdrawn.contains(&self.link.id) || !state.withdrawn.is_disjoint(&self.renews)
    }

    fn is_owed(&self, state: &State) -> bool {
        !self.is_over && !state.is_shipped(self.link.id) && !self.is_withdrawn(state)
    }
}

impl Recent {
    /// Takes in the next proposal in ledger order.
    pub fn push(&mut self, link: ProposalLink, News { replaces, renews, edits, takers }: News) -> Result<()> {
        let since = self.since(&link.base)?;
        let beside = since.map(|since| since.iter().map(|step| (step.link.id, step.link.blob)).collect());
        // One that it does not follow is none of its business.
        let may_replace = |id: &Id| {
            beside.iter().all(|beside: &Vec<(Id, Oid)>| beside.iter().all(|(other, _)| other != id))
        };
        self.close(|id| replaces.contains(&id) && may_replace(&id));
        self.heads.retain(|id| !link.base.contains(id));
        self.heads.insert(link.id);
        self.is_side_by_side |= link.has_footprint;
        self.open.push(Step { link, renews, edits, takers, beside, is_over: false });
        Ok(())
    }

    /// Notes that these are owed no longer.
    pub fn close(&mut self, is_over: impl Fn(Id) -> bool) {
        self.open.iter_mut().for_each(|step| step.is_over |= is_over(step.link.id));
    }

    /// Lets go of the oldest steps, as far as they are beyond the window and nothing more can come of them.
    pub fn trim(&mut self, state: &State) -> Result<()> {
        let settled = self.settled.get_mut()?;
        let all = settled.iter().chain(&self.open);
        let beyond = all.take((settled.len() + self.open.len()).saturating_sub(WINDOW));
        let count = beyond.take_while(|step| !step.is_owed(state)).count();
        settled.extend(self.open.drain(..count.saturating_sub(settled.len())));
        for step in settled.drain(..count) {
            footprint::edit(self.older.get_or_insert_default(), &step.edits);
        }
        let earlier = self.open.split_last().map_or(&[][..], |(_, earlier)| earlier);
        let count = earlier.iter().take_while(|step| step.is_over && step.takers.is_empty()).count();
        settled.extend(self.open.drain(..count));
        Ok(())
    }

    /// All the steps, oldest first.
    pub fn steps(&self) -> Result<impl DoubleEndedIterator<Item = &Step> + Clone> {
        Ok(self.settled.get()?.iter().chain(&self.open))
    }

    /// The steps that were accepted after `id`, which is owed.
    pub fn after(&self, id: Id) -> impl Iterator<Item = &Step> {
        self.open.iter().skip_while(move |step| step.link.id != id).skip(1)
    }

    pub fn newest(&self) -> Option<&ProposalLink> {
        self.open.last().map(|step| &step.link)
    }

    /// The newest `most` proposals, or all if there are fewer. There is no answer beyond the window.
    pub fn last(&self, most: usize) -> Result<Option<Vec<&Step>>> {
        let steps = self.steps()?;
        let start = steps.clone().count().checked_sub(most).or(self.older.is_none().then_some(0));
        Ok(start.map(|start| steps.skip(start).collect()))
    }

    /// The newest step that is among `ids`.
    pub fn find(&self, ids: &BTreeSet<Id>) -> Result<Option<&Step>> {
        Ok(self.steps()?.rfind(|step| ids.contains(&step.link.id)))
    }

    /// Whether the stack has accepted a proposal with a footprint.
    pub fn is_side_by_side(&self) -> bool {
        self.is_side_by_side
    }

    /// The proposals that have yet to ship, and that no other has taken the place of.
    pub fn owed<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Step> {
        self.open.iter().filter(|step| step.is_owed(state))
    }

    /// The stacks that may have taken over resources which are still on record here.
    pub fn takers(&self, state: &State) -> BTreeSet<&String> {
        self.open
            .iter()
            .filter(|step| !step.takers.is_empty() && !state.has_begun(step.link.id))
            .flat_map(|step| &step.takers)
            .collect()
    }

    /// The steps that are in `base` or that those follow, and the others. Both lists have the oldest first.
    fn split(&self, base: &BTreeSet<Id>) -> Result<(Vec<&Step>, Vec<&Step>)> {
        let mut behind: HashSet<Id> = base.iter().copied().collect();
        for step in self.steps()?.rev() {
            if behind.contains(&step.link.id) {
                behind.extend(&step.link.base);
            }
        }
        Ok(self.steps()?.partition(|step| behind.contains(&step.link.id)))
    }

    /// The proposals that have been accepted since `base`. There is no answer for a base beyond the window.
    pub fn since(&self, base: &BTreeSet<Id>) -> Result<Option<Vec<&Step>>> {
        if *base == self.heads {
            return Ok(Some(Vec::new()));
        }
        let is_near = match base.is_empty() {
            true => self.older.is_none() && self.steps()?.count() <= WINDOW,
            false => self.steps()?.rev().take(WINDOW).any(|step| base.contains(&step.link.id)),
        };
        Ok(is_near.then_some(self.split(base)?.1))
    }

    /// The source as the proposals up to `base` were made from it.
    pub fn sources(&self, base: &BTreeSet<Id>) -> Result<Blocks> {
        let mut blocks = self.older.clone().unwrap_or_default();
        self.split(base)?.0.iter().for_each(|step| footprint::edit(&mut blocks, &step.edits));
        Ok(blocks)
    }

    /// Whether a proposal up to `base` was accepted on the approvals of the draft `id`, or that is too long ago to
    /// tell. Two that renew one draft side by side overlap, so only the first ships.
    pub fn is_spent(&self, id: Id, draft: &Proposal, base: &BTreeSet<Id>) -> Result<bool> {
        let Some(since) = self.since(&draft.base())? else { return Ok(true) };
        let behind: HashSet<Id> = self.split(base)?.0.iter().map(|step| step.link.id).collect();
        let spends = |step: &&Step| {
            behind.contains(&step.link.id) && (step.link.id == id || step.renews.contains(&id))
        };
        Ok(since.iter().any(spends))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::footprint::tests::proposal;

    fn id(number: usize) -> Id {
        Id::of(&number.to_be_bytes())
    }

    fn ids(numbers: &[usize]) -> BTreeSet<Id> {
        numbers.iter().copied().map(id).collect()
    }

    /// Accepts proposal `number`, which edits a block of that name.
    fn accept(recent: &mut Recent, number: usize, base: &[usize], replaces: &[usize], renews: &[usize]) {
        let footprint = json!({"base": ids(base), "replaces": ids(replaces), "renews": ids(renews), "edits": {number.to_string(): ""}});
        let (proposal, blob) =
            (proposal("", json!({ "footprint": footprint })), "0".repeat(40).parse().unwrap());
        recent.push(ProposalLink::new(id(number), blob, &proposal), News::of(&proposal)).unwrap();
        recent.trim(&State::default()).unwrap();
        recent.settled = Deferred::from_json(recent.settled.to_json().unwrap());
    }

    fn listed<'a>(steps: impl IntoIterator<Item = &'a Step>) -> BTreeSet<Id> {
        steps.into_iter().map(|step| step.link.id).collect()
    }

    #[test]
    fn each_is_owed_until_one_that_follows_it_replaces_it() {
        let mut recent = Recent::default();
        accept(&mut recent, 1, &[], &[], &[]);
        accept(&mut recent, 2, &[1], &[1], &[]);
        accept(&mut recent, 3, &[1], &[2], &[]);
        assert_eq!((listed(recent.owed(&State::default())), &recent.heads), (ids(&[2, 3]), &ids(&[2, 3])));
        assert_eq!(listed(recent.since(&ids(&[3])).unwrap().unwrap()), ids(&[2]));
        assert_eq!(Vec::from_iter(recent.sources(&ids(&[3])).unwrap().into_keys()), ["1", "3"]);
    }

    #[test]
    fn a_draft_is_spent_once_accepted_or_renewed_and_an_old_base_is_out_of_sight() {
        let (mut recent, draft) = (Recent::default(), proposal("", json!({"parent": id(0)})));
        accept(&mut recent, 0, &[], &[], &[]);
        accept(&mut recent, 1, &[0], &[0], &[9000]);
        let spent = |recent: &Recent| {
            [1, 9000, 9001].map(|number| recent.is_spent(id(number), &draft, &recent.heads).unwrap())
        };
        assert_eq!(spent(&recent), [true, true, false]);
        (2..=WINDOW).for_each(|number| accept(&mut recent, number, &[number - 1], &[number - 1], &[]));
        assert_eq!((spent(&recent), recent.steps().unwrap().count()), ([true; 3], WINDOW));
        assert_eq!([0, 1].map(|base| recent.since(&ids(&[base])).unwrap().is_some()), [false, true]);
        assert_eq!(recent.sources(&recent.heads).unwrap().len(), WINDOW + 1);
    }

    #[test]
    fn what_is_owed_is_known_without_reading_the_settled_steps() {
        let mut recent = Recent::default();
        accept(&mut recent, 0, &[], &[], &[]);
        (1..5).for_each(|number| accept(&mut recent, number, &[number - 1], &[number - 1], &[]));
        accept(&mut recent, 5, &[4], &[], &[]);
        assert_eq!(listed(recent.settled.get().unwrap()), ids(&[0, 1, 2, 3]));
        recent.settled = Deferred::from_json(Vec::new());
        assert_eq!(listed(recent.owed(&State::default())), ids(&[4, 5]));
        assert_eq!((listed(recent.after(id(4))), recent.newest().unwrap().id), (ids(&[5]), id(5)));
        assert!(recent.is_side_by_side() && recent.sources(&recent.heads).is_err());
    }
}
