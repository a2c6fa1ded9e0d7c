//! The journal: all that a stack's current run has done, kept until its last receipt is pushed.
//!
//! It is lines of `CHECKSUM JSON`: a header, then lists of events. A line is one write and one
//! fsync, so a crash can tear only the last. Each checksum covers the lines before it too.

use std::cell::Cell;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::execute::recovery::Trail;
use crate::record::{self, Event, FORMAT, Id};

/// How often a run asks for the lock, since `status` holds it for an instant.
const LOCK_TRIES: u32 = 20;
const LOCK_WAIT: Duration = Duration::from_millis(10);
/// The space that a run holds back, so that the answers of its running calls fit on a disk that has filled.
const RESERVE_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format: u32,
    run: String,
    proposal: Id,
    after: u64,
}

/// Where one stack's journal is kept, whether or not there is one.
pub struct Journal {
    stack: String,
    path: PathBuf,
}

/// The right to write a stack's journal and receipts in this clone. It ends with the process.
pub struct Held {
    pub journal: Journal,
    _lock: File,
}

/// An appender writes frames. Those that arrive during one fsync share the next, and dropping it waits for
/// them all.
pub struct Appender(Option<(mpsc::Sender<Vec<Event>>, JoinHandle<()>)>);

impl Journal {
    pub fn new(data_dir: &Path, stack: &str) -> Self {
        Self { stack: stack.to_owned(), path: data_dir.join("journal").join(stack) }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Takes the journal's lock, or gives None if another process holds it.
    pub fn hold(self) -> Result<Option<Held>> {
        let path = self.path.with_extension("lock");
        let cannot = || format!("cannot lock {}", path.display());
        std::fs::create_dir_all(self.folder()).context(cannot)?;
        let lock = File::options().create(true).append(true).open(&path).context(cannot)?;
        for _ in 0..LOCK_TRIES {
            match lock.try_lock() {
                Ok(()) => return Ok(Some(Held { journal: self, _lock: lock })),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_WAIT),
                Err(TryLockError::Error(cause)) => return Err(cause).context(cannot),
            }
        }
        Ok(None)
    }

    pub fn is_held(&self) -> bool {
        let lock = File::open(self.path.with_extension("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Reads the journal, or gives None if there is none or its run never wrote a whole line.
    pub fn read(&self) -> Result<Option<Trail>> {
        let bytes = match std::fs::read(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.context(|| format!("cannot read {}", self.path.display()))?,
        };
        parse(&bytes).map_err(|error| {
            error.within(format!("the journal {}", self.path.display())).hint(format!(
                "to go on without it, run `git ubx ship --take-over --stack {}`: \
                 whatever its run may have started is then looked for",
                self.stack
            ))
        })
    }
}

impl Held {
    /// Starts the journal of `trail`'s run. After each fsync, `report` is told how many frames are
    /// on disk. An error is the last that it is told.
    pub fn create(&self, trail: &Trail, report: impl Fn(Result<u64>) + Send + 'static) -> Appender {
        let Trail { run, proposal, after, .. } = trail;
        let header = Header { format: FORMAT, run: run.clone(), proposal: *proposal, after: *after };
        let (path, (sender, frames)) = (self.journal.path.clone(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let (reserve, has_failed) = (path.with_extension("reserve"), Cell::new(false));
            let report = |written: io::Result<u64>| {
                if !has_failed.replace(has_failed.get() || written.is_err()) {
                    report(written.context(|| format!("cannot write the journal {}", path.display())));
                }
            };
            // Random bytes take their full size on a disk that compresses. A run can do without them.
            let mut filling = vec![0; RESERVE_BYTES];
            fastrand::fill(&mut filling);
            let _ = std::fs::write(&reserve, filling);
            if let Err(cause) = write(&path, &header, &frames, report) {
                report(Err(cause));
            }
            let _ = std::fs::remove_file(reserve);
        });
        Appender(Some((sender, thread)))
    }

    /// Discards the journal, once all that it holds is in a receipt or is of no consequence.
    pub fn discard(&self) -> Result<()> {
        match std::fs::remove_file(&self.journal.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.context(|| format!("cannot remove {}", self.journal.path.display())),
        }
    }

    /// Keeps a damaged journal for a person to read, and gives its new path.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let (from, to) = (&self.journal.path, self.journal.path.with_extension("damaged"));
        std::fs::rename(from, &to).context(|| format!("cannot rename {}", from.display()))?;
        Ok(to)
    }
}

impl Appender {
    /// Queues a frame for the disk. A failure comes through the report.
    pub fn append(&self, frame: Vec<Event>) {
        if let Some((sender, _)) = &self.0 {
            let _ = sender.send(frame);
        }
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn write(
    path: &Path,
    header: &Header,
    frames: &Receiver<Vec<Event>>,
    report: impl Fn(io::Result<u64>),
) -> io::Result<()> {
    let file = File::create_new(path)?;
    // The folder of journals may be new, and so may the one that holds it.
    path.ancestors().skip(1).take(3).try_for_each(|folder| File::open(folder)?.sync_all())?;
    let (mut checksum, mut length) = (Checksum::default(), 0);
    let mut commit = |json: Vec<u8>| {
        let line = checksum.line(&json);
        let put = || file.write_all_at(&line, length).and_then(|()| file.sync_data());
        if let Err(cause) = put() {
            // The report stops the run from starting more, and the reserve takes what is under way.
            report(Err(cause));
            std::fs::remove_file(path.with_extension("reserve"))?;
            put()?;
        }
        length += line.len() as u64;
        io::Result::Ok(())
    };
    commit(serde_json::to_vec(header)?)?;
    let mut count = 0;
    while let Ok(first) = frames.recv() {
        let group = [first].into_iter().chain(frames.try_iter()).inspect(|_| count += 1);
        commit(serde_json::to_vec(&group.flatten().collect::<Vec<Event>>())?)?;
        report(Ok(count));
    }
    Ok(())
}

/// The CRC-32 of every line's JSON so far.
#[derive(Clone, Copy, Default)]
struct Checksum(u32);

impl Checksum {
    /// A checksum's length: eight hexadecimal digits and a space.
    const BYTES: usize = 9;

    fn line(&mut self, json: &[u8]) -> Vec<u8> {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.0);
        hasher.update(json);
        self.0 = hasher.finalize();
        [format!("{:08x} ", self.0).as_bytes(), json, b"\n"].concat()
    }

    /// The JSON of the line that comes next, whatever its last byte is.
    fn open<'l>(&mut self, line: &'l [u8]) -> Option<&'l [u8]> {
        let json = line.get(Self::BYTES..line.len().checked_sub(1)?)?;
        line.starts_with(self.line(json).get(..Self::BYTES)?).then_some(json)
    }
}

fn parse(bytes: &[u8]) -> Result<Option<Trail>> {
    let (mut checksum, mut trail) = (Checksum::default(), None::<Trail>);
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        let damaged = || format!("line {number} is damaged");
        let Some(json) = checksum.open(line) else {
            // A write that is cut short lacks its end, or has zeros where a block did not reach the disk.
            if lines.peek().is_none() && (!line.ends_with(b"\n") || line.contains(&0)) {
                break;
            }
            return Err(Error::new("its checksum does not match").within(damaged()));
        };
        match &mut trail {
            Some(trail) => trail.events.extend(serde_json::from_slice::<Vec<Event>>(json).context(damaged)?),
            None => {
                let Header { run, proposal, after, .. } = record::from_bytes(json)?;
                trail = Some(Trail { run, proposal, after, events: Vec::new() });
            }
        }
    }
    Ok(trail)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Outcome;

    const FRAMES: usize = 12;

    fn event(number: usize) -> Event {
        let operation = format!("create a_b.c[{number}]").parse().unwrap();
        Event::ended(&operation, Outcome::Failed, "one\nand é")
    }

    fn trail() -> Trail {
        Trail { run: "run".into(), proposal: Id::of(b""), after: 7, events: Vec::new() }
    }

    /// A journal with one event in each line.
    fn written() -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let held = Journal::new(folder.path(), "web").hold().unwrap().unwrap();
        let (sender, reports) = mpsc::channel();
        let appender = held.create(&trail(), move |report| sender.send(report).unwrap());
        for number in 0..FRAMES {
            appender.append(vec![event(number)]);
            assert_eq!(reports.recv().unwrap(), Ok(number as u64 + 1));
        }
        std::fs::read(&held.journal.path).unwrap()
    }

    /// How many events are read. They are always the first that were written.
    fn count(bytes: &[u8]) -> Result<usize> {
        let events = parse(bytes)?.map_or(Vec::new(), |trail| trail.events);
        assert_eq!(events, (0..events.len()).map(event).collect::<Vec<_>>());
        Ok(events.len())
    }

    #[test]
    fn a_journal_cut_anywhere_gives_its_whole_lines() {
        let bytes = written();
        for end in 0..=bytes.len() {
            let lines = bytes[..end].iter().filter(|byte| **byte == b'\n').count();
            assert_eq!(count(&bytes[..end]), Ok(lines.saturating_sub(1)), "cut at {end}");
        }
        let mut holed = bytes.clone();
        holed[bytes.len() - 40..bytes.len() - 10].fill(0);
        assert_eq!(count(&holed), Ok(FRAMES - 1));
    }

    #[test]
    fn a_changed_byte_is_named_by_its_line_and_never_loses_an_event() {
        let bytes = written();
        for at in 0..bytes.len() - 1 {
            let mut changed = bytes.clone();
            changed[at] ^= 0x80;
            let line = bytes[..at].iter().filter(|byte| **byte == b'\n').count() + 1;
            assert!(count(&changed).unwrap_err().to_string().starts_with(&format!("line {line} is damaged")));
        }
    }

    #[test]
    fn a_mangled_journal_is_refused_or_read_as_a_prefix() {
        let (bytes, mut refused) = (written(), 0);
        for seed in 0..2000 {
            let (mut random, mut mangled) = (fastrand::Rng::with_seed(seed), bytes.clone());
            let mut span = || {
                let start = random.usize(..bytes.len());
                start..bytes.len().min(start + random.usize(..200))
            };
            let (target, source) = (span(), span());
            let filling = match seed % 4 {
                0 => Vec::new(),
                1 => bytes[source].to_vec(),
                2 => vec![0; source.len()],
                _ => source.map(|_| random.u8(..)).collect(),
            };
            mangled.splice(target, filling);
            refused += usize::from(count(&mangled).is_err());
        }
        assert!(refused > 1500, "{refused}");
        let lines: Vec<&[u8]> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
        assert!(count(&[&lines[..3], &lines[4..]].concat().concat()).is_err(), "a dropped line");
    }

    #[test]
    fn frames_that_wait_share_one_line() {
        let folder = tempfile::tempdir().unwrap();
        let (path, (sender, frames)) = (folder.path().join("web"), mpsc::channel());
        (0..FRAMES).for_each(|number| sender.send(vec![event(number)]).unwrap());
        drop(sender);
        let header = Header { format: FORMAT, run: String::new(), proposal: Id::of(b""), after: 0 };
        write(&path, &header, &frames, |durable| assert_eq!(durable.unwrap(), FRAMES as u64)).unwrap();
        let bytes = std::fs::read(path).unwrap();
        assert_eq!((count(&bytes), bytes.iter().filter(|byte| **byte == b'\n').count()), (Ok(FRAMES), 2));
    }
}
