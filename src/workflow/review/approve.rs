//! Adding a detached signature to a proposal's branch.

use serde::Serialize;

use super::confirm;
use super::gate::Review;
use super::sources::Beside;
use crate::error::{Error, Result};
use crate::ledger::admission::Gate;
use crate::ledger::chain::Tally;
use crate::ledger::signature::{APPROVALS, approval_file};
use crate::render;
use crate::render::comment::Approvals;
use crate::repo::Edits;
use crate::workflow::branch::{self, BranchRecords};
use crate::workflow::session::Session;
use crate::workflow::verified::Copies;

#[derive(Serialize)]
pub struct Approved {
    pub branch: String,
    pub approved: Vec<Approvals>,
    /// The remote that has yet to be sent the approval.
    pub unpushed: Option<String>,
    /// What was approved is on the ledger branch already.
    pub is_late: bool,
}

pub fn approve(session: &Session, id: Option<&str>, yes: bool, reveal: bool, push: bool) -> Result<Approved> {
    session.try_fetch(id.or(session.branch()?.as_deref()));
    sign(session, id, Some(Showing { yes, reveal }), push)
}

/// Approves what the user has just proposed, and is shown by that command.
pub fn approve_own(session: &Session) -> Result<Approved> {
    sign(session, None, None, false)
}

#[derive(Clone, Copy)]
struct Showing {
    yes: bool,
    reveal: bool,
}

fn sign(session: &Session, id: Option<&str>, showing: Option<Showing>, push: bool) -> Result<Approved> {
    let yes = showing.is_none_or(|showing| showing.yes);
    let (ledger, repo) = (session.ledger()?, &session.repo);
    let review = Review::new(session, place(session, branch::records(session, id)?)?)?;
    let Some(branch) = review.held.branch.clone() else {
        return Err(Error::new("HEAD is detached, so there is no branch for the approval")
            .hint("run `git ubx approve BRANCH`"));
    };
    let (signer, names) = review.approver()?;
    let mut tallies = review.tallies()?;
    let emergency = review.past_emergency().filter(|(.., emergency)| emergency.is_open());
    review.introduce_remotes(yes)?;
    review.admit(Gate::Approve, &tallies, &Beside::commit(session, review.held.commit))?;
    let (mut approved, mut unsigned) = (Vec::new(), Vec::new());
    let countersigns = emergency.is_some();
    if let Some(open) = emergency {
        approved.push(review.countersign(
            open,
            &branch,
            &review.diff(showing.is_some_and(|showing| showing.reveal))?,
            yes,
        )?);
    }
    for ((record, name), tally) in
        review.held.records.iter().zip(&names).zip(&mut tallies).filter(|_| !countersigns)
    {
        match name {
            Some(name) if tally.approvers.insert(name.clone()) => unsigned.push((record, name)),
            Some(name) => session.ui().note(&format!("{name} has approved {} already.", record.id.short())),
            None => session.ui().note(&format!(
                "You are no approver of {}, so {} is left as it is.",
                record.chain,
                record.id.short()
            )),
        }
        let (stack, Tally { approvers, needed, .. }) = (record.chain.clone().into_stack(), tally.clone());
        approved.push(Approvals { id: record.id, stack, approvers, needed, by_button: false });
    }
    if let Some((_, name)) = unsigned.first() {
        repo.refuse_unfinished()?;
        if let Some(Showing { reveal, .. }) = showing {
            session.ui().show(&(review.diff(reveal)? + &render::rules::verdicts(&review.verdicts(&tallies))));
        }
        if !yes {
            confirm(session, "Sign your approval of this?", "yes", "--yes")?;
        }
        let (mut edits, mut body) = (Edits::new(), Vec::new());
        for (record, _) in &unsigned {
            let path = format!("{}/{}", record.chain.approvals(record.id), approval_file(&signer.key));
            edits.insert(path, repo.file(signer.sign(APPROVALS, &record.bytes)?)?);
            body.push(format!("For {}: {}", record.chain, record.id));
        }
        review.commit_signatures(&branch, &edits, "Approve", &body, name)?;
    }
    // With nothing new, the local branch may only be behind.
    let is_pushed = Copies::of(repo, ledger.remote.as_deref(), &branch)?.remote == Some(review.held.commit);
    if let Some(remote) =
        ledger.remote.as_ref().filter(|_| push && (countersigns || !unsigned.is_empty() || !is_pushed))
    {
        repo.push(remote, &branch).map_err(|error| {
            error.hint(format!("the approval is on {branch}; pull it, and push it again"))
        })?;
    }
    Ok(Approved {
        branch,
        approved,
        unpushed: ledger.remote.clone().filter(|_| !push),
        is_late: review.held.is_merged,
    })
}

/// A late approval goes on the current branch if that is up to date, so that it can reach a protected
/// ledger by pull request.
fn place(session: &Session, mut held: BranchRecords) -> Result<BranchRecords> {
    let ledger = session.ledger()?;
    if !held.is_merged {
        return branch::with_pushed_approvals(session, held);
    }
    match session.branch()? {
        Some(branch) if branch::fork_point(session)? == ledger.tip => {
            (held.branch, held.commit) = (Some(branch), session.head()?)
        }
        _ => held.commit = ledger.to_build_on()?,
    }
    Ok(held)
}
