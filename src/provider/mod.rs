//! Finds, launches and speaks to provider binaries, and serves the built-in provider.

pub mod archive;
pub mod builtin;
mod cache;
mod install;
mod launcher;
mod literals;
pub mod lock;
mod netrc;
pub mod plugin;
mod proxy;
mod rc;
pub mod reactor;
mod settings;
pub mod shell;
pub mod source;
pub mod state_file;
pub mod version;
pub mod web;

pub use install::target;
pub use launcher::{Launcher, Relock};
pub use settings::Settings;
