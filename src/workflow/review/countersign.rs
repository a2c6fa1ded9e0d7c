//! Emergencies at the gates: who may declare one, and what a countersignature is made of.

use super::confirm;
use super::gate::Review;
use crate::error::{Error, Result};
use crate::ledger::emergency::{FOLDER, NAMESPACE};
use crate::ledger::layout::Chain;
use crate::ledger::signature::approval_file;
use crate::record::trust::Role;
use crate::record::{Emergency, Id, Proposal};
use crate::render::comment::Approvals;
use crate::repo::{Edits, Signer};
use crate::value::text::printable;

const REASON_BYTES: usize = 1000;

impl Review<'_> {
    /// Declares an emergency, if the user has that role in every stack of the branch. It gives their key, and
    /// their name for each record that they may approve as well.
    pub fn declare(&mut self, reason: &str) -> Result<(Signer, Vec<Option<String>>)> {
        let reason = printable(&Vec::from_iter(reason.split_whitespace()).join(" "));
        if !(1..=REASON_BYTES).contains(&reason.len()) {
            return Err(Error::usage(format!(
                "an emergency needs a reason, of at most {REASON_BYTES} bytes"
            )));
        }
        if self.entry.is_some() {
            return Err(Error::new("an emergency never applies to trust, and this branch changes it")
                .hint("have the change to trust approved as usual, on a branch of its own"));
        }
        let mut found: Option<(Signer, String)> = None;
        for (_, proposal) in &self.proposals {
            let policy = self.policy_of(&Chain::stack(&proposal.stack));
            let signer = self.session.signer(policy, Role::Emergency, &proposal.stack)?;
            let name = signer.1.clone();
            if found.get_or_insert(signer).1 != name {
                return Err(Error::new("no one person has the emergency role in all of the branch's stacks"));
            }
        }
        let (signer, name) = found.ok_or_else(|| {
            Error::new("this branch holds no proposal that the ledger lacks")
                .hint("make one with `git ubx propose -m WHY`")
        })?;
        self.emergency = Some(Emergency::new(&name, &reason));
        let as_approver = |(_, proposal): &(Id, Proposal)| {
            let policy = self.policy_of(&Chain::stack(&proposal.stack));
            policy.authorise(&signer.key, Role::Approver, &proposal.stack).ok().map(str::to_owned)
        };
        let names = self.proposals.iter().map(as_approver).collect();
        Ok((signer, names))
    }

    /// The stack and the emergency, if what is under review is a proposal that was accepted alone.
    pub fn past_emergency(&self) -> Option<(Id, String, Emergency)> {
        let (id, proposal) = self.proposals.first().filter(|_| self.held.is_merged)?;
        let emergency = self.session.stack(&proposal.stack).ok()?.emergencies.get(id)?.clone();
        Some((*id, proposal.stack.clone(), emergency))
    }

    /// Commits the user's countersignature on `branch`, unless it would add nothing.
    pub fn countersign(
        &self,
        open: (Id, String, Emergency),
        branch: &str,
        diff: &str,
        yes: bool,
    ) -> Result<Approvals> {
        let ((id, stack, mut emergency), Self { session, .. }) = (open, self);
        let (chain, repo, needed) =
            (Chain::stack(&stack), &session.repo, emergency.countersigners.len() + emergency.lacking);
        let (policy, objects) = (self.policy_of(&chain), repo.objects());
        let (signer, name) = session.signer(policy, Role::Approver, &stack)?;
        // The branch may hold countersignatures that have yet to reach the ledger.
        let folder = objects.folder_at(self.held.commit, &chain.folder())?;
        emergency.count(&objects, folder, id, policy, &stack, false)?;
        if !emergency.eligible(policy, &stack).contains(name.as_str()) {
            session
                .ui()
                .note(&format!("{name} declared this emergency, so another approver must countersign it."));
        } else if !emergency.countersigners.insert(name.clone()) {
            session.ui().note(&format!("{name} has countersigned {} already.", id.short()));
        } else {
            repo.refuse_unfinished()?;
            session.ui().show(diff);
            session.ui().note(&format!(
                "{} accepted this alone, in an emergency: {}",
                emergency.by, emergency.reason
            ));
            if !yes {
                confirm(session, "Countersign it?", "yes", "--yes")?;
            }
            let path = format!("{}/{FOLDER}/{}", chain.approvals(id), approval_file(&signer.key));
            let edits = Edits::from([(path, repo.file(signer.sign(NAMESPACE, &emergency.statement(id))?)?)]);
            self.commit_signatures(branch, &edits, "Countersign", &[format!("For {chain}: {id}")], &name)?;
        }
        Ok(Approvals {
            id,
            stack: Some(stack),
            approvers: emergency.countersigners,
            needed,
            by_button: false,
        })
    }
}
