//! A provisioner's process: its output line by line, and its end if ours comes first.

use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use crate::error::{Context, Error, Result};
use crate::schema::provisioner::Output;

/// How long a command's output is still read after it has ended, if something that it started keeps that open.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A longer line is left out whole, since a cut could fall inside a secret and leave its halves unrecognised.
const MAX_LINE_BYTES: usize = 1 << 20;

/// A script that waits for its input to close, which happens however we die, and then clears up.
pub(super) struct Watchdog(std::process::Child);

impl Watchdog {
    /// It kills the process group that it is told of, unless it is then told that the command has ended.
    const KILLS: &str = r#"read -r group && { read -r _ || kill -s KILL -- "-$group"; }"#;
    const REMOVES: &str = r#"read -r _; command -p rm -rf -- "$1""#;

    fn start(script: &str, argument: &Path) -> io::Result<Self> {
        let mut command = std::process::Command::new("/bin/sh");
        command.args(["-c", &format!("trap '' HUP INT TERM; {script}"), "sh"]).arg(argument).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.process_group(0).spawn().map(Self)
    }

    pub fn removing(folder: &Path) -> io::Result<Self> {
        Self::start(Self::REMOVES, folder)
    }

    fn tell(&self, line: &str) -> io::Result<()> {
        self.0.stdin.as_ref().map_or(Ok(()), |mut input| input.write_all(format!("{line}\n").as_bytes()))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}

/// Runs the command to its end. If the call is dropped, or this process dies, its whole group is killed.
pub(super) async fn run(command: Command, input: Stdio, output: Output<'_>) -> Result<ExitStatus> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    watch(command, input, output).await.context(|| format!("cannot run `{program}`"))
}

async fn watch(mut command: Command, input: Stdio, output: Output<'_>) -> io::Result<ExitStatus> {
    let (watchdog, (reader, writer)) = (Watchdog::start(Watchdog::KILLS, Path::new(""))?, io::pipe()?);
    command.stdin(input).stdout(writer.try_clone()?).stderr(writer);
    // With no terminal, a Ctrl-C that is meant for us cannot cut it short, and a prompt fails and does not hang.
    // SAFETY: `setsid` may be called between fork and exec.
    unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }) };
    let mut child = command.spawn()?;
    drop(command);
    child.id().map_or(Ok(()), |group| watchdog.tell(&group.to_string()))?;

    let (mut reader, mut lines) = (Receiver::from_owned_fd(reader.into())?, Lines::default());
    let reading = async {
        let mut bytes = vec![0; 64 << 10];
        while let Ok(length @ 1..) = reader.read(&mut bytes).await {
            output(&lines.take(&bytes[..length]));
            // A command that keeps the pipe full must not keep us from its deadline, or from a signal.
            tokio::task::yield_now().await;
        }
    };
    let status = {
        let mut reading = std::pin::pin!(reading);
        tokio::select! {
            () = &mut reading => child.wait().await?,
            status = child.wait() => {
                let _ = tokio::time::timeout(LAST_WORDS, reading).await;
                status?
            }
        }
    };
    output(&lines.take(b"\n"));
    // What it has left running on purpose stays.
    let _ = watchdog.tell("ended");
    Ok(status)
}

pub(super) fn require_success(status: ExitStatus) -> Result<()> {
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(Error::new(format!("it exited with status {code}"))),
        None => Err(Error::new(format!("signal {} ended it", status.signal().unwrap_or_default()))),
    }
}

/// The line that has begun and not ended.
#[derive(Default)]
struct Lines(Vec<u8>);

impl Lines {
    /// The lines that these bytes complete, but for empty ones.
    fn take(&mut self, bytes: &[u8]) -> String {
        let mut text = String::new();
        for &byte in bytes {
            match (byte, self.0.len()) {
                (b'\n' | b'\r', 0) => {}
                (b'\n' | b'\r', length) => {
                    let line = std::mem::take(&mut self.0);
                    text += &match length > MAX_LINE_BYTES {
                        true => "(a line of more than 1 MiB is left out)".into(),
                        false => String::from_utf8_lossy(&line),
                    };
                    text.push('\n');
                }
                (_, ..=MAX_LINE_BYTES) => self.0.push(byte),
                _ => {}
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_come_out_however_the_bytes_arrive() {
        let mut lines = Lines::default();
        assert_eq!(lines.take(b"one\r\ntw"), "one\n");
        assert_eq!(lines.take(b"o \xc3"), "");
        assert_eq!(lines.take(b"\xa9\n\xff\r"), "two \u{e9}\n\u{fffd}\n");
        assert_eq!(lines.take(&vec![b'x'; MAX_LINE_BYTES + 2]), "");
        assert_eq!(lines.take(b"\nnext\n"), "(a line of more than 1 MiB is left out)\nnext\n");
    }
}
