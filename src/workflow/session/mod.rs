//! One command's hold on a repository: its verified ledger, its remote and the user's keys.

mod fetch;
mod keys;
mod remote;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Ui;
use super::source::Options;
use super::verified::{Memory, VerifiedLedger};
use crate::error::{Context, Error, Result};
use crate::estate::Estate;
use crate::ledger::objects::Oid;
use crate::ledger::{Entry, Signed, Stack};
use crate::record::Id;
use crate::repo::Repo;
use crate::resolve::files::Listing;

/// A checkout's tracked paths, and those of them whose line endings git has converted.
pub(super) type Tracked = (Rc<Listing>, Rc<std::collections::BTreeSet<String>>);

pub struct Session {
    ui: Rc<dyn Ui>,
    pub(super) repo: Rc<Repo>,
    folder: String,
    data_dir: PathBuf,
    ledger: RefCell<Option<Rc<VerifiedLedger>>>,
    /// The index of stacks, kept until a branch moves.
    pub(super) estate: RefCell<Option<Rc<Estate>>>,
    /// The checkout's tracked paths, and the same with its untracked ones, kept until a branch moves.
    pub(super) checkout: RefCell<Option<Tracked>>,
    pub(super) whole_listing: RefCell<Option<Rc<Listing>>>,
    /// The ledgers of other repositories, each fetched once.
    others: RefCell<BTreeMap<PathBuf, Rc<VerifiedLedger>>>,
}

impl Session {
    /// Opens the repository of the current folder. Nothing is verified until it is asked for.
    pub fn open(ui: Rc<dyn Ui>) -> Result<Self> {
        let here = std::env::current_dir().and_then(|here| here.canonicalize());
        let here = here.context(|| "cannot find the current folder")?;
        let repo = Rc::new(Repo::discover(&here)?);
        let folder = here.strip_prefix(repo.top()).unwrap_or(Path::new("")).to_string_lossy().into_owned();
        let data_dir = repo.common_dir().join("ubx");
        let (ledger, estate, others, checkout, whole_listing) = Default::default();
        Ok(Self { ui, repo, folder, data_dir, ledger, estate, others, checkout, whole_listing })
    }

    pub fn ui(&self) -> &Rc<dyn Ui> {
        &self.ui
    }

    pub fn warn(&self, warning: &Error) {
        warning.problems.iter().for_each(|problem| self.ui.warn(problem));
    }

    pub fn top(&self) -> &Path {
        self.repo.top()
    }

    /// The current folder, from the top.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// `.git/ubx`, which all worktrees share.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    pub fn author(&self) -> Result<String> {
        let (name, email) = self.repo.person("author");
        Ok(format!("{name} <{email}>"))
    }

    pub fn branch(&self) -> Result<Option<String>> {
        self.repo.branch()
    }

    pub fn root(&self) -> Result<Id> {
        Ok(self.ledger()?.trust()?.root)
    }

    pub fn trust_id(&self) -> Result<Id> {
        Ok(self.ledger()?.trust()?.current)
    }

    /// Whether a repair has voided this record.
    pub fn is_void(&self, id: Id) -> bool {
        self.ledger().is_ok_and(|ledger| ledger.is_void(id))
    }

    pub fn ledger_branch(&self) -> Result<String> {
        Ok(self.ledger()?.branch.clone())
    }

    /// The ledger, after fetching whatever a shallow or single-branch clone has left out.
    pub(super) fn ledger(&self) -> Result<Rc<VerifiedLedger>> {
        if self.ledger.borrow().is_none() && self.is_incomplete()? {
            self.ui.note("Fetching the ledger's history and receipts, which this clone lacks.");
            self.fetch()?;
        }
        let ledger = self.ledger.borrow().clone().map_or_else(|| self.locate().map(Rc::new), Ok)?;
        self.ledger.replace(Some(ledger.clone()));
        Ok(ledger)
    }

    /// Forgets what was loaded, since a branch has moved.
    pub fn reload(&self) {
        self.ledger.take();
        self.forget_checkout();
    }

    /// Forgets one stack, since its receipts have moved.
    pub(super) fn forget(&self, stack: &str) {
        self.ledger.borrow().iter().for_each(|ledger| ledger.forget(stack));
    }

    fn forget_checkout(&self) {
        self.estate.take();
        self.checkout.take();
        self.whole_listing.take();
    }

    /// Forgets what a commit on `branch` may have changed.
    pub(super) fn committed(&self, branch: &str) {
        self.ledger.borrow_mut().take_if(|ledger| ledger.branch == branch);
        self.forget_checkout();
    }

    /// The commit that is checked out.
    pub(super) fn head(&self) -> Result<Oid> {
        let unborn = || {
            Error::new("the current branch has no commit")
                .hint("switch to the ledger branch, or to one made from it")
        };
        self.repo.resolve("HEAD")?.ok_or_else(unborn)
    }

    /// The options for reading source without running its program.
    pub fn source_options(&self) -> Options<'_> {
        Options::new(self.data_dir(), &*self.ui)
    }

    fn memory(&self) -> Memory {
        Memory::new(&self.data_dir)
    }

    pub fn stack_names(&self) -> Result<Vec<String>> {
        self.ledger()?.stack_names()
    }

    /// The verified stack, which is empty for a new name. Damage is an error that says how to recover.
    pub fn stack(&self, name: &str) -> Result<Rc<Stack>> {
        self.ledger()?.stack(name)
    }

    /// A stack's proposals and receipts, oldest first, damaged or not.
    pub fn history(&self, name: &str) -> Result<(Vec<Entry>, Vec<Signed>)> {
        let (audit, objects) = (self.ledger()?.audit(name)?, self.repo.objects());
        let entries = audit.proposals.iter().map(|link| link.load(&objects)).collect::<Result<_>>()?;
        Ok((entries, audit.receipts.iter().map(|link| link.load(&objects)).collect::<Result<_>>()?))
    }

    pub fn entry(&self, name: &str, id: Id) -> Result<Entry> {
        self.ledger()?.proposal(name, id)?.load(&self.repo.objects())
    }

    pub fn receipt(&self, name: &str, number: u64) -> Result<Signed> {
        self.ledger()?.receipt(name, number)?.load(&self.repo.objects())
    }
}
