//! The user's index and work tree. Only the paths that a commit changes are ever touched.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use gix::objs::tree::EntryKind;

use super::git::failure;
use super::{Edits, Git, Item, Repo, local};
use crate::error::{Context, Error, Result};
use crate::ledger::objects::Oid;

/// A disk with fewer free blocks than this counts as full.
const ROOM_BLOCKS: libc::fsblkcnt_t = 16;

pub struct Merged {
    pub tree: Oid,
    pub conflicts: BTreeSet<String>,
}

impl Repo {
    /// Stages `paths` as they are in the work tree, and gives `then` the edits that would commit them.
    /// If that fails, the index is put back.
    pub fn staging<T>(&self, paths: &BTreeSet<String>, then: impl FnOnce(Edits) -> Result<T>) -> Result<T> {
        let paths = self.committable(paths);
        if paths.is_empty() {
            return then(Edits::new());
        }
        let index = self.gix.index_path();
        let backup = index.with_extension(format!("ubx-{}", std::process::id()));
        // Git replaces the index and never edits it, so a link is as good as a copy.
        let has_backup =
            std::fs::hard_link(&index, &backup).is_ok() || std::fs::copy(&index, &backup).is_ok();
        let outcome = self.stage_paths(&paths).and_then(then);
        if outcome.is_err() && has_backup {
            std::fs::rename(&backup, &index).context(|| "cannot put the index back")?;
        }
        let _ = std::fs::remove_file(&backup);
        outcome
    }

    /// The paths that a commit can hold. A path through a link stands for the link and its target. A
    /// submodule keeps its own files.
    fn committable(&self, paths: &BTreeSet<String>) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for path in paths.iter().map(Path::new) {
            let real = self.top.join(path).canonicalize().ok().filter(|real| !real.is_dir());
            let real = real.as_ref().and_then(|real| real.strip_prefix(&self.top).ok());
            let link = path.ancestors().filter(|part| self.top.join(part).is_symlink()).last();
            for path in [link.unwrap_or(path)].into_iter().chain(real.filter(|_| link.is_some())) {
                let mut folders = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
                if !folders.any(|folder| self.top.join(folder).join(".git").exists()) {
                    found.insert(path.to_string_lossy().into_owned());
                }
            }
        }
        found
    }

    fn stage_paths(&self, paths: &BTreeSet<String>) -> Result<Edits> {
        let listed: String = paths.iter().map(|path| format!("{path}\0")).collect();
        let update = ["-c", "core.safecrlf=false", "update-index", "--add", "--remove", "-z", "--stdin"];
        self.git.feed(&update, listed.as_bytes())?;
        let mut edits: Edits = paths.iter().map(|path| (path.clone(), None)).collect();
        for some in Vec::from_iter(paths.iter().map(String::as_str)).chunks(1000) {
            let list = ["--literal-pathspecs", "ls-files", "--stage", "-z", "--"];
            for line in self.git.fields(&[&list[..], some].concat())? {
                let Some((entry, path)) = line.split_once('\t') else { continue };
                let [mode, id, _] = Vec::from_iter(entry.split(' '))[..] else { continue };
                let kind = match mode {
                    "100755" => EntryKind::BlobExecutable,
                    "120000" => EntryKind::Link,
                    _ => EntryKind::Blob,
                };
                if let Some(edit) = edits.get_mut(path) {
                    *edit = Some(Item(kind, id.parse()?));
                }
            }
        }
        Ok(edits)
    }

    /// Points `branch` at a saved commit and checks it out, carrying uncommitted work along.
    pub fn switch(&self, branch: &str, commit: Oid) -> Result<()> {
        let output =
            self.git.output(&["checkout", "--quiet", "-B", branch, &commit.to_string(), "--"], b"")?;
        // The status is that of the post-checkout hook, which has no say.
        if self.branch()?.as_deref() == Some(branch) && self.resolve("HEAD")? == Some(commit) {
            return Ok(());
        }
        let error = failure("git checkout", &output);
        Err(match self.has_room() {
            true => error.hint("commit those changes, or put them aside with `git stash`"),
            false => error.hint("the disk is full: free some space, and run the command again"),
        })
    }

    fn has_room(&self) -> bool {
        // SAFETY: the call writes only to `space`, which is plain data, and the descriptor is open.
        let is_full = |top: std::fs::File| unsafe {
            let mut space = std::mem::zeroed::<libc::statvfs>();
            libc::fstatvfs(top.as_raw_fd(), &mut space) == 0 && space.f_bavail < ROOM_BLOCKS
        };
        !std::fs::File::open(&self.top).is_ok_and(is_full)
    }

    /// Runs `work`, and if that fails, puts the files at and under `paths` back as they were. A checkout that
    /// runs out of space stops halfway.
    pub fn restoring<'p, T>(
        &self,
        paths: impl Iterator<Item = &'p String>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let paths: Vec<PathBuf> = paths.map(|path| self.top.join(path)).collect();
        let files = || {
            let all = paths.iter().flat_map(|path| walkdir::WalkDir::new(path).follow_root_links(false));
            all.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
        };
        let before: BTreeMap<PathBuf, Option<Vec<u8>>> =
            files().map(|path| (path.clone(), std::fs::read(path).ok())).collect();
        work().inspect_err(|_| {
            // The new files go first, which frees the space that the old ones need.
            for path in files().filter(|path| !before.contains_key(path)).collect::<Vec<_>>() {
                let _ = std::fs::remove_file(&path);
                let _ = path.ancestors().skip(1).try_for_each(std::fs::remove_dir);
            }
            for (path, bytes) in &before {
                if let Some(bytes) = bytes.as_ref().filter(|_| std::fs::read(path).ok() != *bytes) {
                    let _ = std::fs::create_dir_all(path.parent().unwrap_or(path));
                    let _ = std::fs::write(path, bytes);
                }
            }
        })
    }

    /// The other worktree that has `branch` checked out.
    pub fn worktree_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        if self.branch()?.as_deref() == Some(branch) || !self.common.join("worktrees").exists() {
            return Ok(None);
        }
        let (mut folder, wanted) = (None, format!("branch {}", local(branch)));
        for field in self.git.fields(&["worktree", "list", "--porcelain", "-z"])? {
            if field == wanted {
                return Ok(folder);
            }
            folder = field.strip_prefix("worktree ").map(PathBuf::from).or(folder);
        }
        Ok(None)
    }

    /// Fast-forwards `branch` to a saved commit, wherever it is checked out.
    pub fn advance(&self, branch: &str, commit: Oid) -> Result<()> {
        if self.branch()?.as_deref() == Some(branch) {
            return self.switch(branch, commit);
        }
        let merge = [
            "merge",
            "--quiet",
            "--ff-only",
            "--no-verify-signatures",
            "--no-autostash",
            &commit.to_string(),
        ];
        match self.worktree_of(branch)? {
            Some(folder) => Git::new(&folder, None).line(&merge).map(drop),
            None => self.move_ref(&local(branch), self.resolve(&local(branch))?, commit),
        }
    }

    /// The tree of a merge, made without the work tree.
    pub fn merge(&self, ours: Oid, theirs: Oid) -> Result<Merged> {
        let base = self.merge_base(theirs, ours)?;
        if let Some((_, ahead)) =
            [(ours, theirs), (theirs, ours)].into_iter().find(|(behind, _)| base == Some(*behind))
        {
            return Ok(Merged { tree: self.objects().tree_of(ahead)?, conflicts: BTreeSet::new() });
        }
        let (ours, theirs) = (ours.to_string(), theirs.to_string());
        let merge = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &ours, &theirs];
        let output = self.git.output(&merge, b"")?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut fields = text.split('\0').filter(|field| !field.is_empty());
        match fields.next().and_then(|tree| tree.parse().ok()) {
            Some(tree) => Ok(Merged { tree, conflicts: fields.map(str::to_owned).collect() }),
            None => Err(failure("git merge-tree", &output).hint("git-ubx needs git 2.38 or newer")),
        }
    }

    /// The other side of a merge that git has begun and the user has not finished.
    pub fn merging(&self) -> Option<Oid> {
        std::fs::read_to_string(self.gix.git_dir().join("MERGE_HEAD")).ok()?.lines().next()?.parse().ok()
    }

    /// Starts a merge that has conflicts for the user to resolve, with these paths as `theirs` has them.
    pub fn begin_merge<'a>(
        &self,
        theirs: Oid,
        message: &str,
        settled: impl Iterator<Item = &'a String>,
    ) -> Result<()> {
        let theirs = theirs.to_string();
        let output = self.git.output(
            &["merge", "--no-ff", "--no-commit", "--no-verify-signatures", "-m", message, &theirs],
            b"",
        )?;
        if self.merging().is_none() {
            return Err(failure("git merge", &output)
                .hint("commit those changes, or put them aside with `git stash`"));
        }
        for path in settled {
            self.git.line(&["rm", "-r", "--quiet", "--force", "--ignore-unmatch", "--", path])?;
            self.git.output(&["checkout", "--quiet", &theirs, "--", path], b"")?;
        }
        Ok(())
    }

    pub fn conclude_merge(&self) -> Result<()> {
        let unmerged = self.git.fields(&["diff", "--name-only", "--diff-filter=U", "-z"])?;
        if let Some(path) = unmerged.first() {
            return Err(Error::new(format!("{path} still has a conflict"))
                .hint("resolve it, `git add` it, and run this again"));
        }
        self.git.line(&["commit", "--quiet", "--no-verify", "--no-edit", "--cleanup=strip"]).map(drop)
    }

    /// Checks a commit out under `scratch`, in a repository of its own.
    pub fn export(&self, commit: Oid, scratch: &Path) -> Result<()> {
        let (git, format) = (Git::new(scratch, None), format!("--object-format={}", commit.0.kind()));
        git.line(&["init", "--quiet", "--template=", &format.to_lowercase()])?;
        let objects =
            self.gix.objects.store_ref().path().canonicalize().context(|| "cannot find the objects")?;
        super::files::replace(
            &scratch.join(".git/objects/info/alternates"),
            objects.as_os_str().as_encoded_bytes(),
            false,
        )?;
        // A filter, such as that of Git LFS, would look for this repository's remote and keys.
        super::files::replace(&scratch.join(".git/info/attributes"), b"* -filter\n", false)?;
        git.line(&["read-tree", "--reset", "-u", &commit.to_string()]).map(drop)
    }

    pub fn refuse_unfinished(&self) -> Result<()> {
        let marks = [("MERGE_HEAD", "merge"), ("rebase-merge", "rebase"), ("rebase-apply", "rebase")];
        match marks.into_iter().find(|(mark, _)| self.gix.git_dir().join(mark).exists()) {
            Some((_, verb)) => Err(Error::new(format!("a {verb} is in progress")).hint(format!(
                "finish it with `git {verb} --continue`, or drop it with `git {verb} --abort`"
            ))),
            None => Ok(()),
        }
    }

    /// The files in which the work tree differs from a commit, untracked ones too.
    pub fn changed_since(&self, commit: Oid) -> Result<BTreeSet<String>> {
        let tracked = [
            "diff",
            "--name-only",
            "--no-renames",
            "--no-relative",
            "--ignore-submodules=untracked",
            "-z",
            &commit.to_string(),
            "--",
        ];
        let untracked = ["ls-files", "--others", "--exclude-standard", "-z"];
        // Each walks the whole work tree, so they go side by side.
        let (git, mut new) = (&self.git, Ok(Default::default()));
        let edited = std::thread::scope(|scope| {
            scope.spawn(|| new = git.fields(&untracked));
            git.fields(&tracked)
        });
        Ok(edited?.into_iter().chain(new?).collect())
    }

    /// Saves a commit that needs no signature of ours, and signs it as git would if the user signs all.
    /// The inner error says why it could not be signed.
    pub fn save_ordinary(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<(Oid, Result<()>)> {
        let commit = self.commit(tree, parents, message, None)?;
        self.save(commit)?;
        if !self.is_set("commit.gpgsign") {
            return Ok((commit, Ok(())));
        }
        let mut words = vec!["commit-tree".to_owned(), "-S".to_owned(), tree.to_string()];
        words.extend(parents.iter().flat_map(|parent| ["-p".to_owned(), parent.to_string()]));
        let signed = self.git.feed(&Vec::from_iter(words.iter().map(String::as_str)), message.as_bytes());
        Ok(match signed.and_then(|id| id.trim().parse()) {
            Ok(signed) => (signed, Ok(())),
            Err(error) => (commit, Err(error)),
        })
    }
}
