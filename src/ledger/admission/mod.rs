//! May this proposal go on? `approve`, `check`, `accept` and `ship` all get their answer here.

mod fields;
mod provisioners;
#[cfg(test)]
mod tests;

use super::chain::Tally;
use super::layout::Chain;
use super::rules::{self, Verdict};
use super::trust::Trust;
use super::{Stack, succession};
use crate::error::{Error, Result};
use crate::record::trust::{Policy, Repair, TrustEntry};
use crate::record::{Id, Proposal};

/// The step that a record is about to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Approve,
    /// The forge is about to merge it.
    Check,
    Accept,
    Ship,
}

/// Where a record would go.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub root: Id,
    /// The current trust entry.
    pub trust: Id,
    /// The chain whose folder holds the record.
    pub chain: &'a Chain,
    /// The policy that judges it.
    pub policy: &'a Policy,
    /// Its stack. A late approval has none, since a stack does not verify until it has that approval.
    pub stack: Option<&'a Stack>,
}

/// What takes work to find out about a proposal. Admission asks only for what its answer depends on.
pub trait Facts {
    /// Its approvals under the destination's policy, with that of whoever is about to sign a merge.
    fn approvals(&self) -> Result<Tally>;
    /// The name of its stack's sealing key in the trust entry that it cites.
    fn cited_key(&self) -> Result<Option<String>>;
    /// Fails if a neighbour is not as it pins them, or if it would break one.
    fn neighbours(&self) -> Result<()>;
    /// Fails unless the files beside it are the ones that it binds, and it binds all that it must.
    fn files(&self) -> Result<()>;
    /// Whether the source that would be merged with it is known to differ from what it was made from.
    fn source_differs(&self) -> Result<bool>;
    /// Whether someone who has the emergency role under the destination's policy accepts it alone.
    fn is_emergency(&self) -> Result<bool>;
    /// What the rules of the destination's policy say of it.
    fn verdicts(&self) -> Result<Vec<Verdict>>;
    /// Whether a repair has voided this record.
    fn is_void(&self, _id: Id) -> bool {
        false
    }
    /// Another of its stack's accepted proposals.
    fn accepted(&self, id: Id) -> Result<Proposal> {
        Err(Error::new(format!("proposal {} is not at hand", id.short())))
    }
    /// The other proposals for its stack that would be merged with it, as in a forge's merge queue.
    fn siblings(&self) -> Vec<&(Id, Proposal)> {
        Vec::new()
    }
    /// Where a block is in the source that goes with it.
    fn place(&self, _block: &str) -> Option<String> {
        None
    }
    /// Fails if it would touch what another stack has on record, or if a move between stacks may not go on.
    fn handovers(&self, _gate: Gate) -> Result<()> {
        Ok(())
    }
    /// The owed proposal of a stack that it ships after, if that has one.
    fn owed_by(&self, _stack: &str) -> Result<Option<Id>> {
        Ok(None)
    }
}

/// Fails with every reason for which the proposal may not pass the gate.
pub fn proposal(gate: Gate, id: Id, proposal: &Proposal, to: Destination, facts: &dyn Facts) -> Result<()> {
    let named = format!("{}: proposal {}", to.chain, id.short());
    if proposal.root != to.root || *to.chain != Chain::stack(&proposal.stack) {
        return Err(Error::new(format!("{named} was made for another stack or ledger")).hint(PROPOSE_AGAIN));
    }
    let forged =
        |error: Error| error.within(format!("{named} is not as `propose` makes one")).hint(PROPOSE_AGAIN);
    fields::consistent(proposal).map_err(forged)?;
    let Some(stack) = to.stack else { return Ok(()) };
    // What has begun is finished under the trust that it began with.
    let has_begun = stack.state.has_begun(id);
    let is_under_old_trust = proposal.trust != to.trust && !has_begun;
    let is_under_old_rule = proposal.destroys() != proposal.destroyed_when_accepted() && !has_begun;
    let fresh = || {
        if stack.state.is_withdrawn(id, proposal) {
            return Err(Error::new(format!("{named} is withdrawn, and can never ship")).hint(PROPOSE_AGAIN));
        }
        if let Some(draft) = proposal.renews().into_iter().find(|draft| !has_begun && facts.is_void(*draft)) {
            let message = format!("{named} renews {}, whose approvals a repair has voided", draft.short());
            return Err(Error::new(message).hint(PROPOSE_AGAIN));
        }
        freshness(gate, &named, id, proposal, stack, facts)?;
        if !has_begun {
            fields::grounded(proposal, &stack.state).map_err(forged)?;
        }
        if is_under_old_trust
            && facts.cited_key()?.as_deref() != to.policy.sealing_key(&proposal.stack)
            && proposal.has_sealed()
        {
            let message = format!("{named} holds secrets under a sealing key that has been replaced");
            return Err(Error::stale(message).hint(PROPOSE_AGAIN));
        }
        // A stack that it takes from ships after it, and may have nothing else to do.
        let givers = proposal.givers();
        for earlier in proposal.setup.after.iter().filter(|it| gate == Gate::Ship && !givers.contains(it)) {
            if let Some(owed) = facts.owed_by(earlier)?
                && !facts.is_emergency()?
            {
                let message = format!(
                    "{} ships after {earlier}, whose proposal {} has not shipped",
                    to.chain,
                    owed.short()
                );
                return Err(Error::new(message)
                    .hint(format!("see `git ubx status --stack {earlier}`, and ship that first")));
            }
        }
        if !has_begun {
            facts.handovers(gate)?;
        }
        facts.neighbours()?;
        facts.files()
    };
    let mut errors = Vec::from_iter(fresh().err());
    let (is_fresh, is_ordinary) = (errors.is_empty(), gate != Gate::Approve && !facts.is_emergency()?);
    // Verification has counted the approvals of what is on the ledger, under the entry of that time.
    if is_ordinary && (gate != Gate::Ship || is_under_old_trust || is_under_old_rule) {
        errors.extend(approvals(gate, id, to, &facts.approvals()?).err());
    }
    if is_ordinary && is_fresh && !has_begun {
        errors.extend(rules::require_passed(&named, &facts.verdicts()?).err());
        let open =
            stack.emergencies.iter().filter(|(_, emergency)| gate == Gate::Ship && emergency.is_open());
        errors.extend(open.map(|(id, emergency)| emergency.holds_back(*id, &named)));
    }
    if matches!(gate, Gate::Check | Gate::Accept) {
        let differs = || format!("{named} does not match the source in ./{}", proposal.setup.folder);
        errors.extend(match facts.source_differs() {
            Ok(is_other) => is_other.then(|| Error::new(differs()).hint(PROPOSE_AGAIN)),
            Err(error) => Some(error),
        });
    }
    Error::gather(errors)
}

const PROPOSE_AGAIN: &str = "run `git ubx propose` again";

fn freshness(
    gate: Gate,
    named: &str,
    id: Id,
    proposal: &Proposal,
    stack: &Stack,
    facts: &dyn Facts,
) -> Result<()> {
    let stale = |why: String| {
        Err(Error::stale(format!("{named} is stale: {why}"))
            .hint("on its branch, run `git ubx propose --update`"))
    };
    if let Some(why) = stack.owes(id).and_then(|owed| owed.conflict.clone()) {
        return stale(why);
    }
    if gate != Gate::Ship {
        if proposal.footprint.is_none() && stack.recent.is_side_by_side() {
            return stale(succession::OLD_FORMAT.into());
        }
        let Some(since) = stack.recent.since(&proposal.base())? else { return stale(succession::too_old()) };
        let apart = |id: Id, other: &Proposal| {
            succession::overlap(proposal, id, other, &|block| facts.place(block)).map_or(Ok(()), stale)
        };
        since.iter().try_for_each(|step| apart(step.link.id, &facts.accepted(step.link.id)?))?;
        facts.siblings().into_iter().try_for_each(|(id, other)| apart(*id, other))?;
    }
    match stack.state.is_as_pinned(id, proposal) {
        true => Ok(()),
        false => stale("the recorded state has changed since it was resolved".into()),
    }
}

/// Fails unless the trust entry may pass the gate. `current` is absent where it need not follow that:
/// the entry is on the ledger already, or no trust verifies yet.
pub fn entry(gate: Gate, id: Id, entry: &TrustEntry, current: Option<&Trust>, tally: &Tally) -> Result<()> {
    entry.policy.check()?;
    let is_behind = |trust: &&Trust| entry.parent != Some(trust.current) && id != trust.current;
    let stale = current.filter(is_behind).filter(|_| entry.repair == Repair::default()).map(|trust| {
        let (id, newest) = (id.short(), trust.current.short());
        Error::stale(format!("trust: entry {id} does not follow the ledger's newest, {newest}"))
            .hint(format!("make the change again from an up-to-date {}", trust.policy.branch))
    });
    let lacking =
        (gate != Gate::Approve && !tally.is_met()).then(|| shortfall(gate, &Chain::Trust, id, tally));
    Error::gather(stale.into_iter().chain(lacking))
}

fn approvals(gate: Gate, id: Id, to: Destination, tally: &Tally) -> Result<()> {
    match tally.is_met() || gate == Gate::Check && to.policy.lets_forge_accept(to.chain, tally.needed) {
        true => Ok(()),
        false => Err(shortfall(gate, to.chain, id, tally)),
    }
}

fn shortfall(gate: Gate, chain: &Chain, id: Id, tally: &Tally) -> Error {
    let (noun, id, lack) = (chain.noun(), id.short(), tally.shortfall());
    match gate {
        Gate::Approve | Gate::Check => Error::new(format!("{chain}: {noun} {id} {lack}"))
            .hint(format!("have an approver run `git ubx approve --push {id}`")),
        Gate::Accept => Error::new(format!("{chain}: even with your signature, {noun} {id} {lack}"))
            .hint(format!("have another approver run `git ubx approve {id}`")),
        Gate::Ship => Error::new(format!("{chain}: trust has changed, and {noun} {id} now {lack}"))
            .hint(format!("add the missing approvals with `git ubx approve {id}`")),
    }
}

impl Policy {
    /// Whether a forge's merge accepts by itself: only for a stack, and against a threshold of one.
    pub fn lets_forge_accept(&self, chain: &Chain, needed: usize) -> bool {
        *chain != Chain::Trust && needed == 1 && !self.forges.is_empty()
    }
}
