//! `why`, `blame` and `log`. They work offline, with no reader's key, and on a damaged ledger.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::archive::{Damaged, Indexed};
use super::{across, several_stacks, stacks};
use crate::error::{Error, Result};
use crate::ledger::provenance::{self, Archive, Logged, NAMING, Step, holders, lineage};
use crate::ledger::receipts::ReceiptLink;
use crate::ledger::stack::ProposalLink;
use crate::ledger::{self, Entry, Signed};
use crate::record::Counterpart;
use crate::render;
use crate::value::text::quote;
use crate::value::{Address, Target};
use crate::workflow::select;
use crate::workflow::session::Session;

/// An error lists at most this many addresses.
const CHOICES: usize = 10;

pub struct History {
    pub stack: String,
    /// Where the resource is, or last was.
    pub address: Address,
    /// The proposals on the ledger that would change it, and have not tried to yet.
    pub waiting: Vec<Step>,
    /// Newest first, with the proposals that only read it again.
    pub lineage: Vec<Step>,
}

impl History {
    fn direct(&self) -> Vec<&Step> {
        self.lineage.iter().filter(|step| step.is_direct()).collect()
    }

    /// What `why --json` prints.
    pub fn json(&self) -> Json {
        json!({"address": self.address, "stack": self.stack, "waiting": self.waiting, "history": self.direct()})
    }

    pub fn text(&self) -> String {
        render::provenance::why(&self.stack, &self.address, self.waiting.iter().chain(self.direct()))
    }
}

/// The history of the resource with this address, cloud id or ARN.
pub fn history(session: &Session, named: Option<&str>, subject: &str) -> Result<History> {
    let stacks = stacks(session, named)?;
    let mut found = Vec::new();
    for stack in &stacks {
        found.extend(search(session, stack, subject)?);
    }
    let ask = |at: &Counterpart| Ok(search(session, &at.stack, &at.address.to_string())?.pop());
    let mut found = across::follow(found, &ask)?;
    let among: BTreeSet<&String> = found.iter().map(|history| &history.stack).collect();
    if among.len() > 1 {
        return Err(several_stacks(&format!("{} is", quote(subject)), among));
    }
    if found.len() > 1 {
        let error = Error::usage(format!("{} names {} resources", quote(subject), found.len()));
        return Err(found
            .iter()
            .take(CHOICES)
            .fold(error, |error, each| error.hint(format!("ask for {}", each.address))));
    }
    let mut history = found.pop().ok_or_else(|| unheard_of(session, &stacks, subject))?;
    for steps in history.lineage.chunk_by_mut(|one, other| one.stack == other.stack) {
        let stack = steps.first().and_then(|step| step.stack.clone()).unwrap_or(history.stack.clone());
        let attempts = steps.iter_mut().flat_map(|step| &mut step.attempts);
        session.open_messages(&stack, attempts.map(|attempt| &mut attempt.message));
    }
    Ok(history)
}

/// Each stack's proposals, newest first, with their large values left out. There may be more than `most`.
pub fn log(
    session: &Session,
    named: Option<&str>,
    all: bool,
    most: usize,
) -> Result<Vec<(String, Vec<Logged>)>> {
    let log = |stack: String| {
        let sound = verified(session, &stack);
        let (entries, receipts) = outlines(session, &stack, sound.as_deref(), most)?;
        let sound = sound.unwrap_or_default();
        let mut log = provenance::log(entries, &receipts, &sound.owed);
        session.open_messages(&stack, log.iter_mut().map(|logged| &mut logged.message));
        Ok((stack, log))
    };
    select::stacks(session, named, all)?.into_iter().map(log).collect()
}

/// The newest proposals and all receipts, oldest first. A sound stack's index spares a check from the root, which
/// would read every value that it has ever held.
fn outlines(
    session: &Session,
    name: &str,
    sound: Option<&ledger::Stack>,
    most: usize,
) -> Result<(Vec<Entry>, Vec<Signed>)> {
    let (ledger, objects) = (session.ledger()?, session.repo.objects());
    let steps = sound.map(|sound| sound.recent.last(most)).transpose()?.flatten();
    let (proposals, receipts) = match sound.zip(steps) {
        Some((sound, steps)) => {
            let link = |link: &ProposalLink| ProposalLink {
                emergency: sound.emergencies.get(&link.id).cloned(),
                ..link.clone()
            };
            let receipts = (1..=sound.state.receipts).map(|number| ledger.receipt(name, number));
            (steps.iter().map(|step| link(&step.link)).collect(), receipts.collect::<Result<_>>()?)
        }
        None => ledger.audit(name).map(|audit| (audit.proposals.clone(), audit.receipts.clone()))?,
    };
    let entries = proposals.into_iter().map(|link| ProposalLink { folder: None, ..link }.load(&objects));
    let receipts = receipts.into_iter().map(|link| ReceiptLink { tree: None, ..link }.load(&objects));
    Ok((entries.collect::<Result<_>>()?, receipts.collect::<Result<_>>()?))
}

/// The stack if its ledger verifies. If not, the user is told why.
fn verified(session: &Session, stack: &str) -> Option<Rc<ledger::Stack>> {
    session.stack(stack).inspect_err(|damage| session.warn(damage)).ok()
}

fn search(session: &Session, stack: &str, subject: &str) -> Result<Vec<History>> {
    let Some(sound) = verified(session, stack) else {
        let archive = Damaged::open(session, stack)?;
        let last_sound = archive.entries.iter().rposition(|entry| entry.acceptance.is_ok()).unwrap_or(0);
        return trace(&archive, stack, subject, archive.entries.get(last_sound..).unwrap_or_default());
    };
    let archive = Indexed::open(session, stack, sound.state.receipts)?;
    let unshipped =
        sound.owed.iter().map(|owed| archive.entry(owed.accepted.id())).collect::<Result<Vec<_>>>()?;
    let mut found = trace(&archive, stack, subject, &unshipped)?;
    if found.is_empty() {
        for address in sealed_holders(session, &sound, subject) {
            found.extend(trace(&archive, stack, &address.to_string(), &unshipped)?);
        }
    }
    Ok(found)
}

/// `newest` are the entries that may not have shipped, oldest first.
fn trace(archive: &dyn Archive, stack: &str, subject: &str, newest: &[Rc<Entry>]) -> Result<Vec<History>> {
    let follow = |address: Address| {
        let lineage = lineage(archive, &address)?;
        let address = lineage.first().map_or(address, |step| step.address.clone());
        let untried =
            newest.iter().rev().filter(|entry| !lineage.iter().any(|step| step.origin.proposal == entry.id));
        let waiting: Vec<Step> = untried.filter_map(|entry| Step::intended(entry, &address)).collect();
        let is_known = !(lineage.is_empty() && waiting.is_empty());
        Ok(is_known.then(|| History { stack: stack.to_owned(), address, waiting, lineage }))
    };
    // A host name is an id that also reads as an address.
    if let Some(history) = subject.parse().ok().map(follow).transpose()?.flatten() {
        return Ok(vec![history]);
    }
    let found: Vec<Option<History>> =
        holders(archive, subject)?.into_iter().map(follow).collect::<Result<_>>()?;
    let mut seen = BTreeSet::new();
    Ok(found.into_iter().flatten().filter(|history| seen.insert(history.address.clone())).collect())
}

/// The resources with this id among those whose ids are sealed, as far as this user can open them.
fn sealed_holders(session: &Session, stack: &ledger::Stack, name: &str) -> Vec<Address> {
    let Ok(codec) = session.codec(&stack.name, &stack.state.setup) else { return Vec::new() };
    let objects =
        stack.state.resources.iter().filter_map(|(address, r)| Some((address, r.current.as_ref()?)));
    let named = objects.filter(|(_, object)| object.values.has_sealed()).filter(|(address, object)| {
        let values = codec.decode(&object.values, &address.to_string());
        values.is_ok_and(|values| NAMING.iter().any(|attribute| values.get(attribute).as_str() == Some(name)))
    });
    named.map(|(address, _)| address.clone()).collect()
}

fn unheard_of(session: &Session, stacks: &[String], subject: &str) -> Error {
    let sound: Vec<_> = stacks.iter().filter_map(|name| session.stack(name).ok()).collect();
    let addresses = || sound.iter().flat_map(|stack| stack.state.resources.keys());
    let message =
        format!("no resource in {} has had the address or id {}", stacks.join(", "), quote(subject));
    let error = Error::new(message).suggest(subject, addresses().map(Address::to_string));
    match subject.parse::<Target>() {
        Ok(block) => (addresses().filter(|address| block.covers(address)).take(CHOICES))
            .fold(error, |error, instance| error.hint(format!("ask for one resource, such as {instance}")))
            .hint("`git ubx graph` shows what is on record"),
        Err(_) => {
            error.hint("the id of a resource that holds a secret is sealed, and only a reader finds it")
        }
    }
}
