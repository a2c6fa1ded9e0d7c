//! A pull request's gate. Without `live` it needs no key, no provider and no credentials.

use super::gate::Review;
use super::sources;
use crate::error::{Error, Kind, Result};
use crate::ledger::admission::Gate;
use crate::ledger::chain::Tally;
use crate::ledger::layout::Chain;
use crate::ledger::rules::Verdict;
use crate::record::{Id, Proposal};
use crate::render::comment::{self, Approvals};
use crate::render::{self, listed};
use crate::workflow::branch::{self, BranchRecord};
use crate::workflow::propose;
use crate::workflow::session::Session;
use crate::workflow::source::Inputs;

pub struct Checked {
    pub proposals: Vec<Approvals>,
    pub verdicts: Vec<Verdict>,
    /// Why the branch must not be merged as it is.
    pub outcome: Result<()>,
    pub comment: String,
}

/// Checks the current branch and the work tree. With `live`, it also resolves again with these inputs.
pub async fn check(session: &Session, live: Option<&Inputs>) -> Result<Checked> {
    session.try_fetch(None);
    let review = match sources::refuse_outward_links(session)
        .and_then(|()| Review::new(session, branch::records(session, None)?))
    {
        Ok(review) => review,
        Err(error) => {
            let comment = comment::of(&[], &[], &[], None, &error.problems);
            return Ok(Checked { proposals: Vec::new(), verdicts: Vec::new(), outcome: Err(error), comment });
        }
    };
    let tallies = review.tallies()?;
    let admitted = review.admit(Gate::Check, &tallies, &sources::Beside::work_tree(session, live.is_some()));
    let verdicts = review.verdicts(&tallies);
    // A stale branch conflicts too, and that says nothing more.
    let is_stale = admitted.as_ref().is_err_and(|error| error.kind == Kind::Stale);
    let mut errors = Vec::from_iter(admitted.err());
    errors.extend((!is_stale).then(|| merge(session, &review).err()).flatten());
    let approvals = |(BranchRecord { chain, id, .. }, tally): (&BranchRecord, Tally)| Approvals {
        id: *id,
        stack: chain.clone().into_stack(),
        by_button: review.policy_of(chain).lets_forge_accept(chain, tally.needed),
        approvers: tally.approvers,
        needed: tally.needed,
    };
    let proposals = Vec::from_iter(review.held.records.iter().zip(tallies).map(approvals));
    for (id, proposal) in &review.proposals {
        if let Some(inputs) = live {
            errors.extend(resolve_again(session, *id, proposal, inputs).await.err());
        }
    }
    errors.extend(sources::require_proposed(session, &review.proposals, live).await.err());
    let outcome = Error::gather(errors);
    let entry =
        review.entry.as_ref().map(|(id, entry)| render::trust::entry(*id, entry, review.before.as_ref()));
    let problems = outcome.as_ref().err().map_or(&[][..], |error| &error.problems);
    let comment = comment::of(&proposals, &verdicts, &review.proposals, entry.as_ref(), problems);
    Ok(Checked { proposals, verdicts, outcome, comment })
}

/// Fails unless merging the branch would leave the ledger sound.
fn merge(session: &Session, review: &Review) -> Result<()> {
    let tip = session.ledger()?.tip;

    let merge = session.repo.commit(review.merged(tip)?, &[tip, review.held.commit], "Merge", None)?;
    review.require_sound(merge, true)
}

async fn resolve_again(session: &Session, id: Id, proposal: &Proposal, inputs: &Inputs) -> Result<()> {
    // Trust, receipts and other proposals may have moved in ways that leave this one valid, which is checked apart.
    let mut again = propose::resolve_again(session, proposal, inputs).await?;
    let (stack, held) = (
        session.stack(&proposal.stack)?,
        branch::held(session, session.head()?, &Chain::stack(&proposal.stack))?,
    );
    // The source of a branch that lacks some proposal would undo it.
    if let Some((again, lacking)) =
        again.as_mut().zip(stack.recent.since(&held)?.filter(|since| !since.is_empty()))
    {
        for step in lacking {
            let theirs = session.entry(&stack.name, step.link.id)?.proposal.changed();
            again.changes.retain(|change| !theirs.contains(&change.address.block().to_string()));
            again.outputs.retain(|name, _| !theirs.contains(&format!("output.{name}")));
        }
        let is_same = |(at, pin): (_, _)| again.pins.data.get(at) == Some(pin);
        if (&again.changes, &again.outputs) == (&proposal.changes, &proposal.outputs)
            && proposal.pins.data.iter().all(is_same)
        {
            return Ok(());
        }
    }
    let what = match again {
        Some(again) if again.has_delta_of(proposal) => return Ok(()),
        None => "there is nothing left to do".to_owned(),
        Some(again) => {
            let differs = |one: &Proposal, other: &Proposal| {
                let others = std::collections::BTreeMap::from_iter(
                    other.changes.iter().map(|c| ((&c.address, &c.deposed), c)),
                );
                let changes = one.changes.iter().filter(|c| others.get(&(&c.address, &c.deposed)) != Some(c));
                Vec::from_iter(changes.map(|change| change.address.to_string()))
            };
            let addresses = std::collections::BTreeSet::from_iter(
                [differs(proposal, &again), differs(&again, proposal)].concat(),
            );
            match addresses.is_empty() {
                true => "its pins, providers or outputs differ".to_owned(),
                false => format!("it differs in {}", listed(addresses)),
            }
        }
    };
    Err(Error::stale(format!(
        "stack {}: resolved again, proposal {} is not the same: {what}",
        proposal.stack,
        id.short()
    ))
    .hint("run `git ubx propose` again"))
}
