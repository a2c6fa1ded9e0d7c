//! The stacks that ship after others, and whose source has moved on without them.

use super::reach::accepted_inputs;
use super::{estate, in_order, load_with};
use crate::error::Result;
use crate::estate::Located;
use crate::intent;
use crate::record::footprint::mark_of;
use crate::resolve::blocks;
use crate::resolve::files::Checkout;
use crate::workflow::files;
use crate::workflow::session::Session;
use crate::workflow::source::Options;

/// With the values of the stack's last proposal, a module's `source` needs no `--var` again.
fn read(session: &Session, stack: &Located, run_programs: bool) -> Result<intent::Stack> {
    load_with(
        session,
        stack,
        &Options { run_programs, earlier: accepted_inputs(session, &stack.name), ..session.source_options() },
    )
}

/// The source of a stack that ships after others, if no accepted proposal was made from it.
fn lagging(session: &Session, name: &str) -> Result<Option<intent::Stack>> {
    let stack = session.stack(name)?;
    let Some(head) = stack.head.as_ref().filter(|head| !head.proposal().setup.after.is_empty()) else {
        return Ok(None);
    };
    let source = read(
        session,
        &Located { name: name.to_owned(), folder: head.proposal().setup.folder.clone() },
        false,
    )?;
    let (accepted, checkout) = (stack.recent.sources(&stack.recent.heads)?, files::WorkTree::of(session)?);
    let is_edited = |(name, hash): (&String, &String)| {
        blocks::file_of(name)
            .is_some_and(|path| checkout.hash(path).ok().flatten().is_some_and(|now| mark_of(now) != *hash))
    };
    let differs = accepted.iter().any(is_edited)
        || !source.partial && blocks::differ(&source, accepted)
        || !files::unproposed(session, &stack, &session.codec(name, &stack.state.setup)?.keyless())?
            .is_empty();
    Ok(differs.then_some(source))
}

/// Whether a stack lags its source. What cannot be loaded is reported by the commands that need it.
pub fn is_behind(session: &Session, name: &str) -> bool {
    lagging(session, name).is_ok_and(|source| source.is_some())
}

/// The stacks that lag their source, while none of those that they ship after does.
pub fn promotable(session: &Session) -> Result<Vec<intent::Stack>> {
    let behind =
        Vec::from_iter(estate(session)?.names().iter().filter_map(|name| lagging(session, name).ok()?));
    let is_next =
        |source: &&intent::Stack| !behind.iter().any(|other| source.after.contains_key(&other.name));
    let located =
        |source: &intent::Stack| Located { name: source.name.clone(), folder: source.folder.clone() };
    in_order(
        behind
            .iter()
            .filter(is_next)
            .map(|source| read(session, &located(source), true))
            .collect::<Result<_>>()?,
    )
}
