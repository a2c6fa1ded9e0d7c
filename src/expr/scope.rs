//! What an expression may ask of the world around it.

use std::path::PathBuf;

use crate::error::Result;
use crate::value::Value;

/// One step of a reference, after its first word.
#[derive(Clone, Debug)]
pub enum Accessor {
    Attribute(String),
    /// A known, unmarked key.
    Index(Value),
    /// A `[*]`, after which the steps apply to each element.
    Splat,
}

pub trait Scope {
    /// Resolves the reference that starts with `name`, and says how many of `steps` it used up.
    ///
    /// `steps` runs as far as it is known, so that the scope can tell which attribute is read.
    /// It never uses up a splat. Its errors are not caught by `try` or `can`.
    fn lookup(&self, name: &str, steps: &[Accessor]) -> Result<(Value, usize)>;

    /// The value of `secret(name)`, marked by the scope.
    fn secret(&self, name: &str) -> Result<Value>;

    /// Calls `provider::PROVIDER::FUNCTION` with known, unmarked arguments.
    fn call_provider(&self, provider: &str, function: &str, arguments: &[Value]) -> Result<Value>;

    fn ambient(&self) -> &dyn Ambient;

    /// The name of the variable, local or output that is being evaluated. A residual is copied to
    /// wherever the name is used, so its calls of `uuid()` and the like are labelled with this.
    fn owner(&self) -> Option<String> {
        None
    }

    /// Where to remember splats from one evaluation to the next.
    fn splats(&self) -> Option<&super::Splats> {
        None
    }

    /// Takes note that the secrets in `result` were made from those in `arguments`.
    fn derived(&self, _result: &Value, _arguments: &[Value]) {}

    /// Whether the stack's source spells out this very text, so that it is no secret from whoever reviews it.
    fn is_written(&self, _text: &str) -> bool {
        false
    }

    /// The first word of a reference, as the root module would have to spell it.
    fn qualify(&self, name: &str) -> String {
        name.to_owned()
    }

    /// The value that was first given for such a label.
    fn once(&self, _label: &str, value: Value) -> Value {
        value
    }
}

/// Files, the clock and randomness. Relative paths start at the stack's folder.
pub trait Ambient {
    /// Whether the expression is stored to be evaluated afresh at each run, as a provider's configuration is.
    /// The functions that read files then give a computed value.
    fn defers_files(&self) -> bool;
    fn read_file(&self, path: &str) -> Result<Vec<u8>>;
    /// Whether a file exists. It is an error if the path exists but is not a file.
    fn file_exists(&self, path: &str) -> Result<bool>;
    /// Every file under a folder, relative to it and sorted; none if there is no such folder.
    fn list_files(&self, folder: &str) -> Result<Vec<String>>;
    /// The absolute path of the stack's folder.
    fn folder(&self) -> PathBuf;
    fn home(&self) -> Option<PathBuf> {
        None
    }
    /// Seconds since 1970. None while proposing, which leaves `timestamp()` to be computed at ship.
    fn now(&self) -> Option<i64> {
        None
    }
    /// The time of the proposal, for `plantimestamp()`.
    fn plan_time(&self) -> Option<i64> {
        self.now()
    }
    /// Random bytes. There are none while proposing, which leaves `uuid()` and `bcrypt()` to be computed at
    /// ship.
    fn random(&self) -> Option<[u8; 16]> {
        None
    }
}
