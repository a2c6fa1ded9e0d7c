//! Whether the neighbours are still as a proposal pinned them, and their outputs when it ships.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{NeighbourLedger, order, place};
use crate::error::{Error, Result};
use crate::record::{Codec, Id, NeighbourPin, Proposal, Setup, Stored};
use crate::render::recorded::readable;
use crate::resolve::mentions;
use crate::value::Value;
use crate::workflow::session::Session;

/// Values by neighbour, then by output.
pub type Outputs = BTreeMap<String, BTreeMap<String, Value>>;

/// Fails as stale if a neighbour has moved. `together` are accepted in the same merge.
///
/// It needs no reader's key: a secret output that cannot be opened here is compared by [`shipped`].
pub fn check(session: &Session, proposal: &Proposal, together: &[(Id, Proposal)]) -> Result<()> {
    let mut moves = Vec::new();
    for (name, pin) in &proposal.pins.neighbours {
        let pinned = together.iter().filter(|(id, _)| pin.proposal == Some(*id));
        let neighbour = NeighbourLedger::open(session, name, pin.remote.as_ref(), pinned.chain(together))?;
        moves.extend(neighbour.moves(&session.codec(&proposal.stack, &proposal.setup)?, pin, false)?);
    }
    stale(proposal, moves)?;
    // Another branch may have been accepted since this one was guarded.
    let unaccepted: Vec<&Proposal> =
        [proposal].into_iter().chain(together.iter().map(|(_, other)| other)).collect();
    order::refuse_breakage(session, proposal, &unaccepted)
}

/// What the proposal's expressions read of its neighbours. It fails while one has still to ship.
pub fn shipped(session: &Session, proposal: &Proposal) -> Result<Outputs> {
    let mut all = Outputs::new();
    for (name, pin) in &proposal.pins.neighbours {
        let neighbour = NeighbourLedger::open(session, name, pin.remote.as_ref(), [])?;
        stale(proposal, neighbour.moves(&session.codec(&proposal.stack, &proposal.setup)?, pin, true)?)?;
        // A proposal that gives this one a resource ships after it, so its outputs count as they were signed.
        let is_giver = pin.remote.is_none() && proposal.givers().contains(name);
        let (gifts, others): (Vec<_>, Vec<_>) = neighbour
            .unshipped()
            .partition(|(_, theirs)| is_giver && theirs.takers().contains(&proposal.stack));
        if let Some((id, waiting)) = others.first().filter(|_| pin.proposal.is_some()) {
            let (reader, stack) = (&proposal.stack, &waiting.stack);
            let there = pin
                .remote
                .as_ref()
                .map(|remote| format!(" in a clone of {}", remote.url))
                .unwrap_or_default();
            return Err(Error::new(format!(
                "stack {reader} waits for proposal {} of stack {stack} to ship",
                id.short()
            ))
            .hint(format!("run `git ubx ship --stack {stack}`{there}, then ship this stack again")));
        }
        let signed = gifts.iter().flat_map(|(_, gift)| &gift.outputs).filter_map(|(output, change)| {
            Some((output.clone(), neighbour.decode(output, change.after.as_ref()?)))
        });
        let read =
            neighbour.shipped_outputs().chain(signed).filter(|(output, _)| pin.outputs.contains_key(output));
        let read: Vec<_> = read.map(|(output, value)| Ok((output, value?))).collect::<Result<_>>()?;
        all.entry(name.clone()).or_default().extend(read);
    }
    Ok(all)
}

/// The neighbours' outputs as they are now, for the expressions that are evaluated afresh at each run.
pub fn for_providers(session: &Session, setup: &Setup, codec: &Codec) -> Result<Outputs> {
    let mut read = BTreeSet::new();
    for (place, config) in setup.evaluated().filter(|(_, config)| config.has_computed()) {
        // A provider whose configuration cannot be opened cannot start, and so reads nothing.
        if let Ok(config) = codec.decode(config, &place) {
            read.extend(mentions::neighbours(&config)?);
        }
    }
    let mut all = Outputs::new();
    let local = setup.neighbours.keys().map(|name| (name, None));
    for (name, remote) in local.chain(setup.remotes.iter().map(|(name, remote)| (name, Some(remote)))) {
        // A neighbour that is damaged or out of reach stops only the stacks whose providers need it.
        let is_needed = read.iter().any(|(stack, _)| stack == name);
        if !is_needed && remote.is_some() {
            continue;
        }
        let neighbour = match NeighbourLedger::open(session, name, remote, []) {
            Err(_) if !is_needed => continue,
            neighbour => neighbour?,
        };
        let is_named = |output: &String| read.contains(&(name.clone(), Some(output.clone())));
        let wanted = neighbour.shipped_outputs().filter(|(output, value)| value.is_ok() || is_named(output));
        all.insert(name.clone(), wanted.map(|(output, value)| Ok((output, value?))).collect::<Result<_>>()?);
    }
    Ok(all)
}

/// What a proposal read of its neighbours, for looking into a call that it has sent. They may have
/// moved on since, so a value that was signed stands, and only one that was computed is read now.
pub fn as_signed(session: &Session, proposal: &Proposal, codec: &Codec) -> Outputs {
    let read = |name: &String, pin: &NeighbourPin| {
        let neighbour = LazyCell::new(|| NeighbourLedger::open(session, name, pin.remote.as_ref(), []).ok());
        let value = |output: &str, pinned: &Stored| match pinned.has_computed() {
            false => codec.decode(pinned, &place(name, output)).ok(),
            true => neighbour
                .as_ref()
                .and_then(|now| now.decode(output, now.stack.state.outputs.get(output)?).ok()),
        };
        pin.outputs
            .iter()
            .filter_map(|(output, pinned)| Some((output.clone(), value(output, pinned)?)))
            .collect()
    };
    proposal.pins.neighbours.iter().map(|(name, pin)| (name.clone(), read(name, pin))).collect()
}

fn stale(proposal: &Proposal, moves: Vec<String>) -> Result<()> {
    if moves.is_empty() {
        return Ok(());
    }
    let stack = &proposal.stack;
    Err(Error::stale(format!("the proposal for stack {stack} is stale: {}", moves.join("\n")))
        .hint(format!("resolve it again with `git ubx propose --stack {stack} --update -m WHY`")))
}

impl NeighbourLedger<'_> {
    /// A sentence for each way in which the neighbour is not as pinned. `reader` sealed the pin.
    fn moves(&self, reader: &Codec, pin: &NeighbourPin, needs_key: bool) -> Result<Vec<String>> {
        let mut moves = Vec::new();
        let newest = self.newest();
        if let Some(pinned) = pin.proposal.filter(|pinned| !self.is_head(*pinned)) {
            let now = newest.map_or("has no accepted proposal".to_owned(), |(id, proposal)| {
                format!(
                    "is at {} ({})",
                    id.short(),
                    proposal.intent.summary.lines().next().unwrap_or_default()
                )
            });
            moves.push(format!(
                "it pins its neighbour {} at proposal {}, and that stack {now}",
                self.name,
                pinned.short()
            ));
        }
        // What it would have computed is not what an older proposal left on record.
        if let Some(pinned) =
            pin.proposal.filter(|_| moves.is_empty() && pin.outputs.values().any(Stored::has_computed))
        {
            let is_withdrawn = self
                .stack
                .recent
                .find(&[pinned].into())?
                .is_some_and(|step| step.is_withdrawn(&self.stack.state));
            if is_withdrawn || self.stack.owes(pinned).is_some_and(|owed| owed.conflict.is_some()) {
                moves.push(format!(
                    "it waits for proposal {} of its neighbour {}, which can never ship",
                    pinned.short(),
                    self.name
                ));
            }
        }
        for (output, pinned) in pin.outputs.iter().filter(|(_, pinned)| !pinned.has_computed()) {
            let (place, was) = (place(self.name, output), readable(pinned));
            let changing = self.unshipped().find(|(_, proposal)| proposal.outputs.contains_key(output));
            let signed = changing.and_then(|(_, proposal)| proposal.outputs.get(output)?.after.as_ref());
            let signed = signed.filter(|after| !after.has_computed());
            match (changing, self.stack.state.outputs.get(output)) {
                // A move between stacks lets its outputs be read before it ships.
                _ if signed.is_some_and(|after| {
                    self.is_unchanged(reader, output, pinned, after).unwrap_or(!needs_key)
                }) => {}
                (Some((id, _)), _) => {
                    moves.push(format!("{place} was {was}, and proposal {} changes it", id.short()))
                }
                (None, None) => moves.push(format!("{place} was {was}, and is gone")),
                (None, Some(now)) => match self.is_unchanged(reader, output, pinned, now) {
                    Ok(false) if now.has_sealed() => {
                        moves.push(format!("{place}, which is secret, has changed"))
                    }
                    Ok(false) => moves.push(format!("{place} was {was}, and is {}", readable(now))),
                    Err(error) if needs_key => return Err(error),
                    Ok(true) | Err(_) => {}
                },
            }
        }
        Ok(moves)
    }

    fn is_unchanged(&self, reader: &Codec, output: &str, pinned: &Stored, now: &Stored) -> Result<bool> {
        let pinned = reader.decode(pinned, &place(self.name, output))?;
        Ok(pinned.reveal_json()? == self.decode(output, now)?.reveal_json()?)
    }
}
