//! The scope of a constant, in which there is nothing to refer to.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::expr::{Accessor, Ambient, Scope};
use crate::value::Value;

pub struct Closed;

fn refuse<T>(what: &str) -> Result<T> {
    Err(Error::new(format!("this must be a constant, so it cannot {what}")))
}

impl Scope for Closed {
    fn lookup(&self, name: &str, _: &[Accessor]) -> Result<(Value, usize)> {
        refuse(&format!("refer to `{name}`"))
            .map_err(|error| error.hint("if it is a string, put it in quotes"))
    }

    fn secret(&self, _: &str) -> Result<Value> {
        refuse("read a secret")
    }

    fn call_provider(&self, _: &str, _: &str, _: &[Value]) -> Result<Value> {
        refuse("call a provider")
    }

    fn ambient(&self) -> &dyn Ambient {
        self
    }
}

impl Ambient for Closed {
    fn defers_files(&self) -> bool {
        false
    }

    fn read_file(&self, _: &str) -> Result<Vec<u8>> {
        refuse("read a file")
    }

    fn file_exists(&self, _: &str) -> Result<bool> {
        refuse("look for a file")
    }

    fn list_files(&self, _: &str) -> Result<Vec<String>> {
        refuse("list files")
    }

    fn folder(&self) -> PathBuf {
        PathBuf::new()
    }
}
