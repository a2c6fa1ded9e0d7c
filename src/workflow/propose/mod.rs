//! Plans and proposals.

mod commit;
mod generate;
mod place;
mod reads;
mod restore;
mod run;

use crate::record::FileHash;
use crate::resolve::blocks::LISTED;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

pub use commit::{Proposed, commit, prepare};

pub use run::{Subject, preview, propose};

use super::files::WorkTree;
use super::runtime::{Providers, Purpose};
use super::session::Session;
use super::source::{self, Inputs, Located};
use super::{drift, handover, neighbours, select};
use crate::error::{Error, Place, Result};
use crate::intent::{self, Given};
use crate::provider::Launcher;
use crate::record::seal::Keyring;
use crate::record::{Action, Codec, FORMAT, Id, Intent, Kind, Places, Proposal, Setup, Stored, Time};
use crate::resolve::files::Clues;
use crate::resolve::{self, Adopted};
use crate::value::{Address, Target};

#[derive(Clone, Default)]
pub struct Request {
    pub summary: String,
    pub inputs: Inputs,
    pub targets: BTreeSet<Target>,
    pub excludes: BTreeSet<Target>,
    pub replace: BTreeSet<Address>,
    pub destroy: bool,
    pub cancel: bool,
    /// Make a proposal even if there is nothing to do.
    pub allow_empty: bool,
    /// Whether to read only what changes. By default, the stack file says.
    pub refreshes_changed: Option<bool>,
    /// A revert or an adoption of drift, limited to `targets`.
    pub drift: Option<Kind>,
    /// The resources whose drift the branch adopts, and that a proposal from source goes on adopting.
    pub adopts: BTreeSet<Target>,
    pub restores: Option<Id>,
    pub request: String,
    pub assumptions: Vec<String>,
    /// The proposal only records these objects.
    pub adopted: Option<Adopted>,
    /// An earlier proposal's variables, for those that get no value now.
    pub earlier_inputs: BTreeMap<String, Stored>,
    /// What `plantimestamp()` gave in an earlier proposal, and is to give again.
    pub time: Option<Time>,
    /// The new file in which to write a block for each import that has none.
    pub generate: Option<PathBuf>,
    /// The other stacks of this command whose source takes resources from this one.
    pub takers: BTreeSet<String>,
}

pub struct Resolved {
    pub stack: String,
    /// None if there is nothing to do.
    pub proposal: Option<Proposal>,
    pub files: BTreeSet<String>,
    /// It knows what the lock file is to gain.
    launcher: Option<Rc<Launcher>>,
}

impl Request {
    /// What asks for the same as `proposal` did.
    fn repeating(proposal: &Proposal, inputs: &Inputs) -> Result<Self> {
        if proposal.changes.iter().any(|change| change.action == Action::Import && change.object.is_some()) {
            return Err(Error::new(format!(
                "the proposal for stack {} was made from a state file",
                proposal.stack
            ))
            .hint("make it again with `git ubx import --tfstate FILE`"));
        }
        let Intent {
            summary,
            targets,
            excludes,
            replace,
            destroy,
            cancel,
            restores,
            request,
            assumptions,
            ..
        } = proposal.intent.clone();
        Ok(Self {
            inputs: inputs.clone(),
            drift: (matches!(proposal.kind, Kind::DriftRevert | Kind::DriftAdopt)
                && proposal.intent.digest.is_none())
            .then_some(proposal.kind),
            adopts: place::adopted_by(proposal),
            adopted: None,
            generate: None,
            takers: BTreeSet::new(),
            time: proposal.intent.time,
            allow_empty: proposal.changes.is_empty() && proposal.outputs.is_empty(),
            refreshes_changed: Some(proposal.intent.unread.is_some()),
            earlier_inputs: proposal.intent.inputs.clone(),
            summary,
            targets,
            excludes,
            replace,
            destroy,
            cancel,
            restores,
            request,
            assumptions,
        })
    }

    fn reads_source(&self) -> bool {
        !self.cancel && self.drift.is_none()
    }
}

/// Warnings go to the session's user.
pub async fn plan(session: &Session, stack: &Located, request: &Request) -> Result<Resolved> {
    plan_source(session, &source_for(session, stack, request)?, request).await
}

/// For a source that need not be on disk.
pub async fn plan_source(session: &Session, source: &intent::Stack, request: &Request) -> Result<Resolved> {
    plan_beside(session, source, request, &[]).await
}

/// The same intent, resolved now.
pub async fn resolve_again(
    session: &Session,
    proposal: &Proposal,
    inputs: &Inputs,
) -> Result<Option<Proposal>> {
    let stack = Located { name: proposal.stack.clone(), folder: proposal.setup.folder.clone() };
    let mut again = plan(session, &stack, &Request::repeating(proposal, inputs)?).await?.proposal;
    if let Some(Proposal { intent, .. }) = &mut again {
        intent.author.clone_from(&proposal.intent.author);
    }
    Ok(again)
}

/// Checks schemas and references. It needs no ledger and no credentials.
pub async fn validate(session: &Session, source: &intent::Stack) -> Result<()> {
    let codec = Codec::new(Keyring::throwaway(0), &source.name, Places::default());
    let Providers { launcher, runtime, .. } = Providers::new(session, &source.folder, codec);
    let outcome = resolve::check(source, &launcher.pins(&source.requirements()).await?, &runtime).await;
    runtime.take_warnings().iter().for_each(|warning| session.ui().warn(warning));
    outcome
}

/// What works from the ledger alone gets an empty source.
fn source_for(session: &Session, stack: &Located, request: &Request) -> Result<intent::Stack> {
    match request.reads_source() && (!request.destroy || select::has_source(session, stack)?) {
        true => select::load(session, stack),
        false => {
            let (name, folder) = (stack.name.clone(), stack.folder.clone());
            Ok(intent::Stack { name, folder, medium: "ledger".into(), ..Default::default() })
        }
    }
}

/// Where a proposal stands, and what is asked of it.
fn outline(session: &Session, source: &intent::Stack, request: &Request) -> Result<Proposal> {
    let stack = session.stack(&source.name)?;
    let modules = source.fetched.iter().map(|(path, module)| (path.clone(), module.to_string()));
    let intent = Intent {
        summary: request.summary.clone(),
        author: session.author()?,
        medium: source.medium.clone(),
        digest: (request.reads_source() && !request.destroy).then(|| Id(source.digest())),
        inputs: BTreeMap::new(),
        modules: modules.collect(),
        targets: request.targets.clone(),
        excludes: request.excludes.clone(),
        replace: request.replace.clone(),
        destroy: request.destroy,
        cancel: request.cancel,
        restores: request.restores,
        unread: None,
        time: None,
        request: request.request.clone(),
        assumptions: request.assumptions.clone(),
    };
    Ok(Proposal {
        format: FORMAT,
        root: session.root()?,
        stack: source.name.clone(),
        parent: None,
        trust: session.trust_id()?,
        receipt: stack.state.receipt,
        kind: Kind::Change,
        intent,
        setup: Setup::default(),
        providers_before: BTreeMap::new(),
        pins: Default::default(),
        postponed: BTreeMap::new(),
        changes: Vec::new(),
        outputs: BTreeMap::new(),
        conditions: Vec::new(),
        files: BTreeMap::new(),
        outlines: BTreeMap::new(),
        footprint: None,
    })
}

/// `drafts` were resolved earlier in this command.
async fn plan_beside(
    session: &Session,
    source: &intent::Stack,
    request: &Request,
    drafts: &[(Id, Proposal)],
) -> Result<Resolved> {
    let mut resolved =
        Resolved { stack: source.name.clone(), proposal: None, files: source.files.clone(), launcher: None };
    let mut read = None;
    if let Some(kind) = request.drift {
        let outline = Proposal { kind, ..outline(session, source, request)? };
        let proposal = drift::proposal(session, outline, &request.inputs, false).await?;
        resolved.proposal = proposal.map(|proposal| with_files(session, proposal)).transpose()?;
    } else if request.cancel {
        let setup =
            Setup { folder: source.folder.clone(), ..session.stack(&source.name)?.state.setup.clone() };
        let empty = Proposal { setup, ..outline(session, source, request)? };
        resolved.proposal = commit::unshipped(session, &source.name)?
            .first()
            .map(|_| with_files(session, empty))
            .transpose()?;
    } else {
        place::require_earlier_stacks(session, source)?;
        let adoption = place::adoption(session, outline(session, source, request)?, request).await?;
        let asked = Request { allow_empty: request.allow_empty || adoption.is_some(), ..request.clone() };
        let (proposal, launcher, files) = resolve_source(session, source, &asked, drafts).await?;
        (resolved.proposal, resolved.launcher) =
            (proposal.map(|own| place::adopting(session, own, adoption)), Some(launcher));
        read = (!request.destroy).then_some((source, files));
        resolved.proposal.iter().try_for_each(|proposal| select::require_own_ledger(session, proposal))?;
    }
    let placed = resolved
        .proposal
        .take()
        .map(|proposal| place::among_others(session, proposal, read, request.allow_empty));
    Ok(Resolved { proposal: placed.transpose()?.flatten(), ..resolved })
}

/// Binds the files of a proposal that is made from the record, and not from source.
fn with_files(session: &Session, mut proposal: Proposal) -> Result<Proposal> {
    proposal.setup.scope.get_or_insert_default();
    let (stack, codec) = (session.stack(&proposal.stack)?, session.codec(&proposal.stack, &proposal.setup)?);
    let checkout = WorkTree::of(session)?;
    let selected =
        Clues::of(&stack.state, Some(&proposal), &codec)?.select(&proposal.setup, &checkout, &codec)?;
    resolve::files::bind(&mut proposal, &stack.state, &selected, &checkout, false)?;
    Ok(proposal)
}

fn variables(
    session: &Session,
    source: &intent::Stack,
    request: &Request,
    codec: &Codec,
) -> Result<BTreeMap<String, Given>> {
    let mut given = source::variables(session.top(), source, &request.inputs, &**session.ui())?;
    for (name, Given { place, .. }) in
        given.iter().filter(|(name, _)| !source.root.variables.contains_key(*name))
    {
        let unused = Error::new(format!("the stack has no variable `{name}`"))
            .suggest(name, source.root.variables.keys());
        session.warn(&unused.at(place));
    }
    crate::workflow::files::warn_of_tracked_secrets(session, source, &given)?;
    for (name, stored) in request.earlier_inputs.iter().filter(|(_, stored)| !stored.is_null()) {
        let value = codec.decode(stored, &format!("var.{name}"))?;
        given.entry(name.clone()).or_insert(Given { place: Place::new("the earlier proposal", 0), value });
    }
    Ok(given)
}

async fn resolve_source(
    session: &Session,
    source: &intent::Stack,
    request: &Request,
    drafts: &[(Id, Proposal)],
) -> Result<(Option<Proposal>, Rc<Launcher>, BTreeSet<String>)> {
    source.notes.iter().for_each(|note| session.ui().warn(note));
    let drafting = request.generate.as_ref().map(|file| generate::prepare(source, file)).transpose()?;
    let source = drafting.as_ref().unwrap_or(source);
    let (stack, mut outline) = (session.stack(&source.name)?, outline(session, source, request)?);
    let needs = resolve::needs(source)?;
    outline.setup.symbolic = &needs.symbolic | &stack.state.setup.symbolic;
    let codec = session.codec(&source.name, &outline.setup)?;
    let providers = Providers::new(session, &source.folder, codec.clone());
    providers.keep_time(request.time);
    let (runtime, pins) = (&providers.runtime, providers.launcher.pins(&source.requirements()).await?);
    let functions =
        needs.functions.iter().filter_map(|(name, source)| Some((name.clone(), pins.get(source)?.clone())));
    outline.setup.functions = functions.collect();

    let mut neighbours = BTreeMap::new();
    for (name, place) in &needs.neighbours {
        neighbours.insert(
            name.clone(),
            neighbours::read(session, source, name, drafts).map_err(|error| error.at(place))?,
        );
    }
    let variables = variables(session, source, request, &codec)?;
    let recorded = |setup: &Setup| providers.live(&stack, Purpose::Read(setup), &request.inputs);
    let adopted = request.adopted.as_ref();
    let arriving = match request.destroy || adopted.is_some() {
        true => BTreeMap::new(),
        false => handover::arriving(session, source, drafts)?,
    };
    let leaving = LazyCell::new(|| handover::leaving(session, &source.name, &request.takers));
    let inputs = resolve::Inputs {
        source,
        state: &stack.state,
        outline,
        pins,
        variables,
        recorded: &recorded,
        neighbours,
        states: &neighbours::States::new(session, source, drafts),
        adopted,
        arriving,
        taker_of: &|address| Ok(leaving.as_ref().map_err(Error::clone)?.get(address).cloned()),
        allow_empty: request.allow_empty,
        refresh: reads::refresh(source, &stack, request),
        checkout: &WorkTree::with_untracked(session)?,
    };
    let could_spare = inputs.refresh == resolve::Refresh::All && adopted.is_none() && !request.destroy;
    let outcome = reads::watched(session, runtime, could_spare, resolve::resolve(&inputs, runtime)).await;
    if let (Ok(None), unread @ 1..) = (&outcome, runtime.unread.get()) {
        session.ui().note(&format!("Stack {}: {}.", source.name, crate::render::not_read(unread)));
    }
    runtime.close().await;
    let mut read = providers.files_read();
    read.retain(|path| !path.ends_with(LISTED));
    let bound = outcome.iter().flatten().flat_map(|proposal| &proposal.files);
    read.extend(
        bound
            .filter(|(_, hash)| hash.is_some_and(|hash| !hash.untracked && hash != FileHash::LEFT_OUT))
            .map(|(path, _)| path.clone()),
    );
    read.extend(source.var_files.iter().cloned());
    for file in source::modified(session.top(), read.iter()) {
        let warning = Error::new(format!(
            "{file} has changes that are not committed, and `propose` does not commit it"
        ));
        session.warn(
            &warning.hint("commit it on the proposal's branch, or the next proposal will undo this one"),
        );
    }
    runtime.take_warnings().iter().for_each(|warning| session.ui().warn(warning));
    let mut proposal = outcome?;
    proposal.iter_mut().for_each(|proposal| proposal.intent.time = providers.time_given());
    if let Some(file) = &request.generate {
        generate::write(session, source, file, &runtime.drafted.borrow())?;
    }
    Ok((proposal, providers.launcher.clone(), providers.files_read()))
}
