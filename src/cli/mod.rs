//! The command line: parse, call one workflow, print.

mod authoring;
mod change;
mod console;
mod examples;
mod inspect;
mod jobs;
mod log;
mod manual;
mod migrate;
mod pager;
mod share;
mod ship;
mod team;
mod variables;

use std::process::ExitCode;
use std::rc::Rc;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::error::Result;
use crate::provider::reactor;
use crate::workflow::rules;
use console::Console;

/// Expressions, values and module graphs are walked recursively, up to their stated limits.
const STACK_BYTES: usize = 512 << 20;

/// Change infrastructure through Terraform providers, with signed git history as the only record
#[derive(Parser)]
#[command(name = "git-ubx", bin_name = "git ubx", version)]
pub struct Cli {
    /// Print one JSON object on stdout, whatever the exit status
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Act on this stack, not the one in the current folder
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    stack: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Change(change::Command),
    #[command(flatten)]
    Team(team::Command),
    #[command(flatten)]
    Ship(ship::Command),
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Migrate(migrate::Command),
    #[command(flatten)]
    Authoring(authoring::Command),
    #[command(flatten)]
    Manual(manual::Command),
}

/// What every command is given.
pub struct App {
    pub console: Rc<Console>,
    /// The value of `--stack`.
    pub stack: Option<String>,
}

pub fn main() -> ExitCode {
    // SAFETY: no thread has been started yet.
    unsafe { crate::repo::keys::take() };
    let runs_rules = std::env::args_os().nth(1).is_some_and(|word| word == rules::WORKER);
    let work = if runs_rules { rules::work } else { parse_and_run };
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
    match worker.map(std::thread::JoinHandle::join) {
        Ok(Ok(status)) => status,
        Ok(Err(_panic)) => ExitCode::FAILURE,
        Err(cause) => {
            eprintln!("error: cannot start a thread: {cause}");
            ExitCode::FAILURE
        }
    }
}

fn command() -> clap::Command {
    examples::added(Cli::command(), "git ubx")
}

fn parse_and_run() -> ExitCode {
    // Only help shows the examples, and finding them would take a tenth of a short command's time.
    let matches = Cli::command().try_get_matches().or_else(|_| command().try_get_matches());
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) => {
            return Console::new(std::env::args_os().any(|word| word == "--json")).refuse_usage(&error);
        }
    };
    let app = App { console: Rc::new(Console::new(cli.json)), stack: cli.stack };
    app.console.finish(reactor::block_on(dispatch(cli.command, &app)).flatten())
}

async fn dispatch(command: Command, app: &App) -> Result<()> {
    match command {
        Command::Change(command) => change::run(command, app).await,
        Command::Team(command) => team::run(command, app).await,
        Command::Ship(command) => ship::run(command, app).await,
        Command::Inspect(command) => inspect::run(command, app).await,
        Command::Migrate(command) => migrate::run(command, app).await,
        Command::Authoring(command) => authoring::run(command, app).await,
        Command::Manual(command) => manual::run(command, app),
    }
}
