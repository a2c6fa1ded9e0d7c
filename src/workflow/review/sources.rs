//! Whether a branch's source and its proposals say the same.

use std::cell::{LazyCell, OnceCell};
use std::collections::BTreeSet;
use std::path::Path;

use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::intent;
use crate::ledger::chain::last_change;
use crate::ledger::layout::Chain;
use crate::ledger::objects::Oid;
use crate::record::{Footprint, Id, Proposal, footprint};
use crate::render::abridged;
use crate::resolve::blocks::{self, Named};
use crate::resolve::files::{Checkout, Entry};
use crate::workflow::files::{self, WorkTree};
use crate::workflow::propose::{self, Request};
use crate::workflow::session::Session;
use crate::workflow::source::{self, Inputs, Located, Options};
use crate::workflow::{branch, select};

/// The stack, if the folder holds it. A branch's programs run only where credentials are given.
fn load(top: &Path, stack: &Located, options: Options) -> Result<Option<intent::Stack>> {
    source::stacks_in(top, &stack.folder)?
        .contains(stack)
        .then(|| source::load(top, stack, &options))
        .transpose()
}

/// The branch's other proposals for the same stack.
type Siblings<'a> = &'a [&'a (Id, Proposal)];

/// The source that stands beside a branch's proposals.
pub struct Beside<'a> {
    session: &'a Session,
    /// The commit to read it from, in place of the work tree.
    commit: Option<Oid>,
    run_programs: bool,
    exported: OnceCell<Result<Option<TempDir>>>,
}

impl<'a> Beside<'a> {
    pub fn work_tree(session: &'a Session, run_programs: bool) -> Self {
        Self { session, commit: None, run_programs, exported: OnceCell::new() }
    }

    pub fn commit(session: &'a Session, commit: Oid) -> Self {
        Self { commit: Some(commit), ..Self::work_tree(session, false) }
    }

    /// The top of the files. The work tree stands in for a commit that it does not differ from.
    fn top(&self) -> Result<&Path> {
        let export = || match self.commit {
            Some(commit) if !self.session.repo.changed_since(commit)?.is_empty() => {
                branch::export(self.session, commit).map(Some)
            }
            _ => Ok(None),
        };
        let exported = self.exported.get_or_init(export).as_ref().map_err(Error::clone)?;
        Ok(exported.as_ref().map_or(self.session.top(), TempDir::path))
    }

    /// Fails unless these files are the ones that the proposal binds. Format 1 binds the commit that accepts it.
    pub fn require_bound(&self, id: Id, proposal: &Proposal, siblings: Siblings) -> Result<()> {
        let Self { session, .. } = self;
        if proposal.setup.scope.is_none() {
            return Ok(());
        }
        let (stack, codec) =
            (session.stack(&proposal.stack)?, session.codec(&proposal.stack, &proposal.setup)?.keyless());
        let (top, own) = (self.top()?, WorkTree::of(session)?);
        let exported = (top != session.top()).then(|| WorkTree::exported(session, top)).transpose()?;
        let mut moved = files::moved(&stack, Some(proposal), exported.as_ref().unwrap_or(&own), &codec)?;
        // An author who accepts may have an edit that is bound and not yet committed. Ship compares it again.
        if exported.is_some() && !moved.is_empty() && self.commit == Some(session.head()?) {
            let here = files::moved(&stack, Some(proposal), &own, &codec)?;
            moved.retain(|path, _| here.contains_key(path));
        }
        // The merge brings the files of the proposals that this branch lacks, and ship compares them again.
        let is_own = |path: &String| proposal.files.contains_key(path);
        for lacking in stack.recent.since(&self.held(id, proposal, siblings)?)?.into_iter().flatten() {
            if !moved.is_empty() {
                let theirs = session.entry(&stack.name, lacking.link.id)?.proposal.files;
                moved.retain(|path, _| !theirs.contains_key(path) || is_own(path));
            }
        }
        // A sibling answers for the files that it binds.
        moved.retain(|path, _| {
            is_own(path) || !siblings.iter().any(|(_, other)| other.files.contains_key(path))
        });
        match moved.is_empty() {
            true => Ok(()),
            false => {
                Err(files::not_as_bound(&format!("proposal {}", id.short()), &moved.into_keys().collect())
                    .within(format!("stack {}", stack.name))
                    .hint("on its branch, commit the files, and run `git ubx propose` again"))
            }
        }
    }

    /// The accepted proposals whose source stands beside proposal `id`: its base, and any that were merged in since.
    fn held(&self, id: Id, proposal: &Proposal, siblings: Siblings) -> Result<BTreeSet<Id>> {
        let (objects, commit) =
            (self.session.repo.objects(), self.commit.map_or_else(|| self.session.head(), Ok)?);
        let heads = objects.heads(objects.tree_of(commit)?, &Chain::stack(&proposal.stack))?;
        let bases = siblings.iter().flat_map(|(_, other)| other.base()).chain(proposal.base());
        Ok(heads.into_iter().filter(|head| *head != id).chain(bases).collect())
    }

    fn source(&self, proposal: &Proposal) -> Result<Option<intent::Stack>> {
        let stack = Located { name: proposal.stack.clone(), folder: proposal.setup.folder.clone() };
        let (run_programs, signed) = (self.run_programs, source::readable(&proposal.intent.inputs));
        load(self.top()?, &stack, Options { run_programs, signed, ..self.session.source_options() })
    }

    /// The file and line of one of the blocks of a proposal's stack.
    pub fn place(&self, proposal: &Proposal, block: &str) -> Option<String> {
        let source = self.source(proposal).ok()??;
        Some(Named::new(&source, &BTreeSet::new()).ok()?.place(block)?.to_string())
    }

    /// Whether the source is anything but that of the proposals which it has merged, with the edits of this one
    /// and its siblings.
    fn has_other_edits(
        &self,
        id: Id,
        proposal: &Proposal,
        siblings: Siblings,
        source: &intent::Stack,
    ) -> Result<bool> {
        let is_as_made = proposal.intent.digest == Some(Id(source.digest()));
        let Some(Footprint { edits, reads, .. }) = &proposal.footprint else { return Ok(!is_as_made) };
        let (held, stack) = (self.held(id, proposal, siblings)?, self.session.stack(&proposal.stack)?);
        // A base that is out of sight makes it stale, and that says all.
        if stack.recent.since(&proposal.base())?.is_none() {
            return Ok(!is_as_made);
        }
        let mut expected = stack.recent.sources(&held)?;
        for theirs in siblings.iter().flat_map(|(_, other)| &other.footprint) {
            footprint::edit(&mut expected, &theirs.edits);
        }
        footprint::edit(&mut expected, edits);
        let hides_reads =
            || Ok::<_, Error>(!Named::new(source, &BTreeSet::new())?.reads(proposal).is_subset(reads));
        Ok(blocks::differ(source, expected)
            || held == proposal.base() && (!is_as_made || !proposal.is_whole() && hides_reads()?))
    }

    /// Whether no source file has changed since the commit that brought proposal `id`.
    fn is_untouched(&self, id: Id, proposal: &Proposal) -> Result<bool> {
        let (objects, Some(commit)) = (self.session.repo.objects(), self.commit) else { return Ok(false) };
        let made = last_change(&objects, commit, &Chain::stack(&proposal.stack).proposal(id), |_| true)?;
        let changes = objects.diff(objects.folder_at(made, "")?, objects.folder_at(commit, "")?)?;
        Ok(!changes.iter().any(|change| source::is_source(&change.path) || change.path.ends_with(".hcl")))
    }

    /// Whether the source is known to say something other than what the proposal was made from.
    pub fn differs(&self, id: Id, proposal: &Proposal, siblings: Siblings) -> Result<bool> {
        if proposal.intent.digest.is_none() {
            return Ok(false);
        }
        // Whoever accepts need not be able to reach the modules that the author fetched.
        if !proposal.intent.modules.is_empty() && self.is_untouched(id, proposal)? {
            return Ok(false);
        }
        match self.source(proposal)? {
            Some(source) if source.partial => {
                let what = format!(
                    "stack {}: its program was not run, so its source was not compared with the proposal",
                    proposal.stack
                );
                self.session.warn(&Error::new(what).hint("`git ubx check --live` runs it"));
                Ok(false)
            }
            source => source.map_or(Ok(true), |source| self.has_other_edits(id, proposal, siblings, &source)),
        }
    }
}

/// Fails if the branch links source to something outside the repository, which an error would quote.
pub fn refuse_outward_links(session: &Session) -> Result<()> {
    let checkout = WorkTree::of(session)?;
    let is_source = |path: &Path| {
        path.to_str().is_some_and(|path| source::is_source(path) || intent::files::may_hold_secrets(path))
    };
    let holds_source = |folder: &Path| {
        folder.read_dir().into_iter().flatten().flatten().any(|entry| is_source(&entry.path()))
    };
    let leads_out = |path: &&String| {
        let real = session.top().join(path).canonicalize();
        real.is_ok_and(|real| {
            let is_inside = real.starts_with(session.top()) && !real.starts_with(session.top().join(".git"));
            !is_inside && (is_source(Path::new(path)) || holds_source(&real))
        })
    };
    let links = checkout.listing().iter().filter(|(_, entry)| matches!(entry, Entry::Link(_)));
    let outward = BTreeSet::from_iter(links.map(|(path, _)| path).filter(leads_out).cloned());
    if outward.is_empty() {
        return Ok(());
    }
    Error::gather(outward.intersection(&branch::changed_files(session)?).map(|path| {
        Error::new(format!("{path} is a link that leads out of the repository, so nobody can review it"))
            .hint("commit what it leads to in its place")
    }))
}

/// Names each stack whose source the branch changes in meaning, with no proposal that was made from it.
pub async fn require_proposed(
    session: &Session,
    proposals: &[(Id, Proposal)],
    live: Option<&Inputs>,
) -> Result<()> {
    let changed = branch::changed_files(session)?;
    if changed.is_empty() {
        return Ok(());
    }
    let is_proposed = |name: &str| {
        proposals
            .iter()
            .any(|(_, each)| each.stack == name && (each.intent.digest.is_some() || each.intent.destroy))
    };
    let (before, mut unproposed) =
        (LazyCell::new(|| branch::export(session, branch::fork_point(session)?)), Vec::new());
    let earlier = |stack: &Located| {
        let top = before.as_ref().map_err(Error::clone)?.path();
        Ok::<_, Error>(load(top, stack, session.source_options()).ok().flatten())
    };
    let (affected, mut ahead) = (select::affected(session, live.is_some())?, BTreeSet::new());
    for now in affected {
        // A stack may lag behind one that the branch proposes for. They come in order, so it is enough to look back one.
        if is_proposed(&now.name) || now.after.keys().any(|earlier| ahead.contains(earlier)) {
            ahead.insert(now.name);
            continue;
        }
        let accepted = session.stack(&now.name)?.head.as_ref().and_then(|head| head.proposal().intent.digest);
        let has_new_values = |file: &String| {
            let way = source::Way::detour(session.top(), file);
            let mut holders = way.iter().chain([file]).flat_map(|path| source::around(path));
            holders.any(|path| changed.contains(path) && source::is_tracked(session.top(), path))
        };
        let has_changed = match live {
            Some(inputs) => {
                let request = Request { inputs: inputs.clone(), ..Request::default() };
                propose::plan_source(session, &now, &request).await?.proposal.is_some()
            }
            None if now.var_files.iter().any(has_new_values)
                || now.partial && !now.files.is_disjoint(&changed) =>
            {
                true
            }
            None => {
                let stack = Located { name: now.name.clone(), folder: now.folder.clone() };
                accepted != Some(Id(now.digest()))
                    && earlier(&stack)?.is_none_or(|then| then.digest() != now.digest())
            }
        };
        let bound =
            if has_changed { BTreeSet::new() } else { files::edited_among(session, &now.name, &changed)? };
        let has_proposal = proposals.iter().any(|(_, each)| each.stack == now.name);
        unproposed.extend((!bound.is_empty() && !has_proposal).then(|| {
            let what = format!("it could read or run {}, and the branch changes that with no proposal", abridged(&bound));
            let error = Error::new(format!("stack {}: {what}", now.name)).hint("run `git ubx propose --affected -m WHY`");
            match now.file_globs {
                Some(_) => error,
                None => error.hint("if its programs use no such file, list those that they do under `files:` in its ubx.yaml"),
            }
        }));
        let is_new = session.stack(&now.name)?.head.is_none();
        unproposed.extend(has_changed.then(|| {
            Error::new(format!(
                "stack {}: its source has changed, and the branch has no proposal for it",
                now.name
            ))
            .hint("run `git ubx propose --affected -m WHY`")
            .hint(match is_new {
                true => format!("if ./{} is no stack, write `stack: false` in a ubx.yaml there", now.folder),
                false => format!(
                    "if that finds nothing to change, run `git ubx propose --allow-empty --stack {} -m WHY`",
                    now.name
                ),
            })
        }));
    }
    for stack in select::everywhere(session)?.values().filter(|stack| !is_proposed(&stack.name)) {
        if !source::stacks_in(session.top(), &stack.folder)?.contains(stack)
            && !session.stack(&stack.name)?.state.resources.is_empty()
            && earlier(stack)?.is_some()
        {
            unproposed.push(
                Error::new(format!("stack {}: its source is gone, and its resources are not", stack.name))
                    .hint(format!("run `git ubx propose --destroy --stack {} -m WHY`", stack.name)),
            );
        }
    }
    Error::gather(unproposed)
}
