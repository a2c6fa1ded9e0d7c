//! Committing records, and the source that they were made from, on the user's branch.

use std::collections::BTreeSet;

use super::files::with_deleted;
use super::{approvals, message, new_heads, records_at};
use crate::error::{Error, Result};
use crate::ledger::layout::{Chain, OWN_BRANCHES, PROPOSAL, REPLACES, value_file};
use crate::ledger::objects::Oid;
use crate::record::large::{self, Packed};
use crate::record::{Id, Intent, Proposal, footprint};
use crate::repo::{Edits, Item, local};
use crate::workflow::session::Session;

pub struct Draft {
    pub stack: String,
    /// None withdraws the branch's proposal for the stack, if it has one.
    pub proposal: Option<Proposal>,
    /// The source, by paths from the top.
    pub files: BTreeSet<String>,
}

pub struct Published {
    /// Empty if HEAD is detached, and there was nothing to commit.
    pub branch: String,
    /// The stacks whose proposal the branch held already, and which keeps its approvals.
    pub kept: BTreeSet<String>,
    /// The proposals as they were committed.
    pub proposals: Vec<(Id, Proposal)>,
}

/// A proposal gives this many of the blocks that it writes a file. `check` and `accept` compare them all.
const MAX_BLOCK_FILES: usize = 500;

/// A commit in the making.
#[derive(Default)]
pub struct Commit {
    pub edits: Edits,
    pub files: BTreeSet<String>,
    pub body: Vec<String>,
    pub trailers: Vec<(&'static str, String)>,
    /// What a new branch is named after.
    pub id: Option<Id>,
}

/// Commits drafts and their source on the current branch, or on a new one if that is the ledger's.
/// The rest of the index and of the work tree stays as it is.
pub fn publish(session: &Session, drafts: Vec<Draft>, summary: &str) -> Result<Published> {
    let (mut commit, mut kept, head) = (Commit::default(), BTreeSet::new(), session.head()?);
    // A draft that cannot be read has no approvals to keep.
    let earlier =
        records_at(session, session.branch()?, head).and_then(|held| held.proposals()).unwrap_or_default();
    let (tree, mut proposals) = (session.repo.objects().tree_of(head)?, Vec::new());
    for Draft { stack, mut proposal, files } in drafts {
        let chain = Chain::stack(&stack);
        let old = earlier.iter().find(|(_, old)| old.stack == stack);
        let renewed = proposal
            .as_mut()
            .zip(old)
            .map(|(new, old)| renew(session, tree, new, old))
            .transpose()?
            .flatten();
        let packed = proposal.as_ref().map(large::pack).transpose()?;
        let (bytes, large) = packed.map(|Packed { bytes, large }| (bytes, large)).unzip();
        for (id, bytes) in large.into_iter().flatten() {
            commit.edits.insert(format!("{}/{}", chain.folder(), value_file(id)), session.repo.file(bytes)?);
        }
        let new = bytes.as_deref().map(Id::of).zip(proposal);
        if place(session, &mut commit, head, &chain, bytes)? {
            kept.insert(stack.clone());
        } else {
            commit.body.extend(new.iter().flat_map(|(_, proposal)| message::describe(proposal)));
        }
        if let Some((id, proposal)) = &new {
            point_at(session, &mut commit, *id, proposal)?;
            commit.edits.extend(
                renewed
                    .map(|old| approvals::carry(session, tree, &chain, old, *id))
                    .transpose()?
                    .unwrap_or_default(),
            );
        }
        commit.files.extend(with_deleted(session, head, &stack, &files)?);
        proposals.extend(new);
    }
    let branch = match commit.edits.is_empty() && kept.is_empty() {
        true => session.branch()?.unwrap_or_default(),
        false => commit_on_branch(session, head, commit, summary)?,
    };
    Ok(Published { branch, kept, proposals })
}

/// Has `new` renew the branch's draft, if that has the same delta and any approvals, and then gives the draft's id.
fn renew(session: &Session, tree: Oid, new: &mut Proposal, (id, old): &(Id, Proposal)) -> Result<Option<Id>> {
    let stack = session.stack(&new.stack)?;
    // Reviewers have signed the author's name too, whoever brings the draft up to date.
    let as_author = Proposal {
        intent: Intent { author: old.intent.author.clone(), ..new.intent.clone() },
        ..new.clone()
    };
    if old.footprint.is_none()
        || !as_author.has_delta_of(old)
        || [*id].iter().chain(&old.renews()).any(|draft| session.is_void(*draft))
        || stack.state.is_withdrawn(*id, old)
        || stack.recent.is_spent(*id, old, &new.base())?
    {
        return Ok(None);
    }
    *new = as_author;
    new.footprint.iter_mut().for_each(|footprint| footprint.renews = old.renews());
    let is_approved =
        session.repo.objects().folder(tree, &Chain::stack(&new.stack).approvals(*id))?.is_some();
    let renews = is_approved && new != old;
    new.footprint.iter_mut().for_each(|footprint| footprint.renews.extend(renews.then_some(*id)));
    Ok(renews.then_some(*id))
}

/// Makes a proposal its stack's head. All but the first with a footprint leave `HEAD` as it is.
fn point_at(session: &Session, commit: &mut Commit, id: Id, proposal: &Proposal) -> Result<()> {
    let (chain, repo, objects) = (Chain::stack(&proposal.stack), &session.repo, session.repo.objects());
    if !session.stack(&proposal.stack)?.recent.is_side_by_side() {
        return Ok(());
    }
    let accepted = objects.tree_of(session.ledger()?.tip)?;
    let name = |block: &str| footprint::mark(&block);
    let (own, shared): (Vec<_>, Vec<_>) =
        proposal.writes().into_iter().partition(|(_, marks)| marks.is_empty());
    let mut blocks = Edits::new();
    for (block, marks) in own
        .into_iter()
        .filter(|(block, _)| !block.starts_with(footprint::PROPOSAL))
        .chain(shared)
        .take(MAX_BLOCK_FILES)
    {
        let content = if marks.is_empty() { id.to_string() } else { String::from_iter(marks) };
        blocks.insert(name(&block), repo.file(content + "\n")?);
    }
    let heads = repo.edit(None, &[(id.to_string(), repo.file(format!("{id}\n"))?)].into())?;
    let blocks = Some(repo.edit(objects.folder(accepted, &chain.blocks())?, &blocks)?)
        .filter(|tree| !tree.0.is_empty_tree());
    commit.edits.insert(chain.head(), objects.file(accepted, &chain.head())?.map(Item::file));
    commit
        .edits
        .extend([(chain.heads(), Some(Item::folder(heads))), (chain.blocks(), blocks.map(Item::folder))]);
    Ok(())
}

/// The chain's accepted records that no other follows, among those that `commit` has merged.
pub fn held(session: &Session, commit: Oid, chain: &Chain) -> Result<BTreeSet<Id>> {
    let (tip, objects) = (session.ledger()?.tip, session.repo.objects());
    let heads = |commit: Option<Oid>| objects.heads(objects.folder_at(commit, "")?, chain);
    match heads(Some(tip))? {
        newest if newest.is_empty() || newest == heads(Some(commit))? => Ok(newest),
        _ => heads(session.repo.merge_base(commit, tip)?),
    }
}

/// Fails unless the branch holds all of the chain's accepted records. Source from before one would undo it.
pub fn require_current(session: &Session, stack: &str) -> Result<()> {
    require_follows(session, session.head()?, &Chain::stack(stack))
}

pub fn require_follows(session: &Session, commit: Oid, chain: &Chain) -> Result<()> {
    let (ledger, objects) = (session.ledger()?, session.repo.objects());
    let newest = objects.heads(objects.tree_of(ledger.tip)?, chain)?;
    let Some(newest) = newest.difference(&held(session, commit, chain)?).next().copied() else {
        return Ok(());
    };
    let error = Error::stale(format!(
        "{chain}: {} {} has reached {}, and this branch lacks it",
        chain.noun(),
        newest.short(),
        ledger.branch
    ));
    Err(match chain {
        Chain::Trust => error.hint(format!("make the change again from an up-to-date {}", ledger.branch)),
        Chain::Stack(_) => error.hint("run `git ubx propose --update`"),
    })
}

/// Makes `bytes` the chain's one new record on the branch. True if it is that already.
pub fn place(
    session: &Session,
    commit: &mut Commit,
    head: Oid,
    chain: &Chain,
    bytes: Option<Vec<u8>>,
) -> Result<bool> {
    let (ledger, objects) = (session.ledger()?, session.repo.objects());
    let heads = if session.branch()?.as_ref() == Some(&ledger.branch) {
        Vec::new()
    } else {
        new_heads(session, head)?
    };
    let olds = Vec::from_iter(heads.into_iter().filter(|(of, _)| of == chain).map(|(_, id)| id));
    let old = olds.first().copied();
    let new = bytes.as_deref().map(Id::of);
    if old.or(new).is_none() {
        return Ok(false);
    }
    require_follows(session, head, chain)?;
    for &old in olds.iter().filter(|old| Some(**old) != new) {
        commit.edits.extend([(chain.proposal(old), None), (chain.approvals(old), None)]);
        commit.trailers.push((REPLACES, old.to_string()));
    }
    if let Some((id, bytes)) = new.zip(bytes) {
        commit.edits.insert(chain.proposal(id), session.repo.file(bytes)?);
        commit.trailers.push((PROPOSAL, id.to_string()));
    }
    let newest = new.or(objects.head(objects.tree_of(ledger.tip)?, chain)?);
    commit.edits.insert(chain.head(), newest.map_or(Ok(None), |id| session.repo.file(format!("{id}\n")))?);
    for folder in [chain.heads(), chain.blocks(), chain.values()]
        .into_iter()
        .filter(|_| old.is_some() && *chain != Chain::Trust)
    {
        commit.edits.insert(folder.clone(), objects.folder_at(ledger.tip, &folder)?.map(Item::folder));
    }
    commit.id = commit.id.or(new).or(old);
    Ok(old == new)
}

/// Commits on the current branch, unless that is the ledger's or `parent` is not its tip. Gives the branch.
pub fn commit_on_branch(session: &Session, parent: Oid, commit: Commit, summary: &str) -> Result<String> {
    let (ledger, head) = (session.ledger_branch()?, session.repo.resolve("HEAD")?);
    let branch = match session.branch()?.filter(|branch| *branch != ledger && head == Some(parent)) {
        Some(branch) => branch,
        None => free_branch(session, &message::branch_name(summary, commit.id.unwrap_or(Id::of(b""))))?,
    };
    commit_to(session, &branch, Some(parent), commit, summary)?;
    Ok(branch)
}

/// Commits and checks out `branch`. It makes no commit that would change nothing.
pub fn commit_to(
    session: &Session,
    branch: &str,
    parent: Option<Oid>,
    commit: Commit,
    summary: &str,
) -> Result<Oid> {
    session.repo.refuse_unfinished()?;
    let before = session.repo.objects().folder_at(parent, "")?;
    let made = session.repo.staging(&commit.files, |mut edits| {
        let records: Vec<String> = commit.edits.keys().cloned().collect();
        edits.extend(commit.edits);
        let tree = session.repo.edit(before, &edits)?;
        let made = match parent.filter(|_| before == Some(tree)) {
            Some(parent) => parent,
            None => save_ordinary(
                session,
                tree,
                parent.as_slice(),
                &message::compose(summary, &commit.body, &commit.trailers),
            )?,
        };
        session.repo.restoring(records.iter(), || session.repo.switch(branch, made)).map(|()| made)
    })?;
    session.committed(branch);
    Ok(made)
}

pub fn save_ordinary(session: &Session, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
    let (commit, signed) = session.repo.save_ordinary(tree, parents, message)?;
    if let Err(error) = signed {
        let error =
            error.within("commit.gpgsign is set, and this commit, which needs no signature, has none");
        session.warn(&error);
    }
    Ok(commit)
}

fn free_branch(session: &Session, name: &str) -> Result<String> {
    let mut free = name.to_owned();
    for number in 2..=session.repo.refs(&local(OWN_BRANCHES))?.len() + 1 {
        if session.repo.resolve(&local(&free))?.is_some() {
            free = format!("{name}-{number}");
        }
    }
    Ok(free)
}
