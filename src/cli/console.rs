//! The terminal: results to stdout, everything else to stderr.

use std::cell::{Cell, RefCell};
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::error::{Context, Error, Problem, Result};
use crate::value::text::printable;
use crate::workflow::Ui;

pub struct Console {
    pub json: bool,
    has_result: Cell<bool>,
    stderr_colours: ColorChoice,
    /// The keys that the result has even if the command fails before there is one.
    pub failure: RefCell<Json>,
}

impl Console {
    pub fn new(json: bool) -> Self {
        let stderr_colours = AutoStream::choice(&std::io::stderr());
        Self { json, stderr_colours, has_result: Cell::new(false), failure: RefCell::new(json!({})) }
    }

    /// Prints the command's one result: `object` under `--json`, else `text`, which may be coloured.
    ///
    /// A command that has a result and still fails calls this first, then returns its error.
    pub fn result(&self, object: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            let object = serde_json::to_string_pretty(object).context(|| "cannot encode the result")?;
            self.raw(format!("{object}\n").as_bytes())
        } else {
            self.raw(&adapted(&text(), AutoStream::choice(&std::io::stdout())))
        }
    }

    /// Prints a result byte for byte.
    pub fn raw(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = std::io::stdout();
        self.has_result.set(true);
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            // The reader, such as `head`, has seen enough.
            Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context(|| "cannot write to stdout"),
        }
    }

    /// Prints the error, if there is one, and gives the exit status.
    pub fn finish(&self, outcome: Result<()>) -> ExitCode {
        let Err(error) = outcome else { return ExitCode::SUCCESS };
        for problem in &error.problems {
            self.report("error", AnsiColor::Red, problem);
        }
        self.fail(&error)
    }

    pub fn refuse_usage(&self, error: &clap::Error) -> ExitCode {
        let _ = error.print();
        match error.use_stderr() {
            true => self.fail(&Error::usage(error.render().to_string())),
            false => ExitCode::SUCCESS,
        }
    }

    fn fail(&self, error: &Error) -> ExitCode {
        if self.json && !self.has_result.get() {
            let mut failure = self.failure.take();
            failure["error"] =
                json!({"kind": error.kind, "message": error.to_string(), "problems": error.problems});
            let _ = self.result(&failure, String::new);
        }
        ExitCode::from(error.kind as u8)
    }

    fn report(&self, label: &str, colour: AnsiColor, problem: &Problem) {
        let (style, bold) = (colour.on_default().bold(), Style::new().bold());
        let indented = |text: &str| text.lines().map(printable).collect::<Vec<_>>().join("\n    ");
        let mut text = format!("{style}{label}:{style:#} {}\n", indented(&problem.to_string()));
        for hint in &problem.hints {
            text += &format!("  {bold}hint:{bold:#} {}\n", indented(hint));
        }
        self.show(&text);
    }
}

/// The text without its colours, unless they are wanted. Stripped on its way out, it would take a write for each.
fn adapted(text: &str, colours: ColorChoice) -> Vec<u8> {
    let mut stream = AutoStream::new(Vec::new(), colours);
    let _ = stream.write_all(text.as_bytes());
    stream.into_inner()
}

impl Ui for Console {
    fn note(&self, line: &str) {
        self.show(&format!("{}\n", printable(line)));
    }

    fn warn(&self, problem: &Problem) {
        self.report("warning", AnsiColor::Yellow, problem);
    }

    fn show(&self, text: &str) {
        // With stderr gone there is nobody to tell, and the work must go on.
        let _ = std::io::stderr().write_all(&adapted(text, self.stderr_colours));
    }

    fn ask(&self, question: &str, flag: &str) -> Result<String> {
        if !std::io::stdin().is_terminal() {
            return Err(Error::new(format!("there is no terminal on which to ask: {question}"))
                .hint(format!("answer with {flag}")));
        }
        self.show(&format!("{} ", printable(question)));
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).context(|| "cannot read the answer")?;
        Ok(answer.trim().to_owned())
    }
}
