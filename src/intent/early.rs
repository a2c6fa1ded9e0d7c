//! What is known before anything is planned: variables, locals and the repository's files. A module's
//! `source` and `version`, and a backend's settings, may use nothing else.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::{Module, Variable};
use crate::error::{Error, Result};
use crate::expr::{self, Accessor, Ambient, Expr, Scope, or_default};
use crate::value::text::quote;
use crate::value::{Marks, Value};

/// How many locals may stand between a value and the constants that it is made of.
const MAX_DEPTH: usize = 64;

/// What a module is given from outside, for as long as it is being built.
pub trait Arguments {
    /// The value that is passed for a variable, if any is.
    fn value(&self, name: &str, variable: &Variable) -> Result<Option<Value>>;
    fn workspace(&self) -> &str;
    /// The stack's folder, from the repository's top.
    fn folder(&self) -> &str;
    /// The text of a file of the repository, by its path from the stack's folder, if there is such a file.
    fn file(&self, path: &str) -> Result<Option<String>>;
}

/// For a module that is built by itself, and is given nothing.
impl Arguments for () {
    fn value(&self, _: &str, _: &Variable) -> Result<Option<Value>> {
        Ok(None)
    }

    fn workspace(&self) -> &str {
        "default"
    }

    fn folder(&self) -> &str {
        ""
    }

    fn file(&self, _: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

pub struct Early<'a> {
    module: &'a Module,
    arguments: &'a dyn Arguments,
    /// The names that every expression sees besides, such as `each`.
    bound: Option<(&'a str, Value)>,
    locals: RefCell<HashMap<String, Value>>,
    /// The locals that are being evaluated, outermost first.
    open: RefCell<Vec<String>>,
}

impl<'a> Early<'a> {
    pub fn new(module: &'a Module, arguments: &'a dyn Arguments) -> Self {
        Self { module, arguments, bound: None, locals: RefCell::default(), open: RefCell::default() }
    }

    pub fn with(&self, name: &'a str, value: Value) -> Self {
        Self { bound: Some((name, value)), ..Self::new(self.module, self.arguments) }
    }

    pub fn value(&self, expr: &Expr) -> Result<Value> {
        match expr::evaluate(expr, self)? {
            value if value.has_unknown() => Err(too_late("its value").at(&expr.place)),
            value => Ok(value),
        }
    }

    /// A string that is shown to everyone. Null is none.
    pub fn text(&self, expr: &Expr) -> Result<Option<String>> {
        match self.value(expr)? {
            Value::Null(_) => Ok(None),
            Value::String(text) => Ok(Some(text.to_string())),
            Value::Number(number) => Ok(Some(number.to_string())),
            Value::Marked(..) => Err(Error::new("it cannot be made of a secret").at(&expr.place)),
            _ => Err(Error::new("it must be a string").at(&expr.place)),
        }
    }

    fn variable(&self, name: &str) -> Result<Value> {
        let missing = || Error::new(format!("there is no variable named `{name}`"));
        let variables = &self.module.variables;
        let variable = variables.get(name).ok_or_else(|| missing().suggest(name, variables.keys()))?;
        let value = match (self.arguments.value(name, variable)?, &variable.default) {
            (Some(value), Some(default)) if !variable.nullable => or_default(&value, default),
            (Some(value), _) => value,
            (None, Some(default)) => default.clone(),
            (None, None) => {
                return Err(Error::new(format!("var.{name} has no value, and no default")).hint(format!(
                    "set it in a var-file, pass --var {name}=VALUE, or export TF_VAR_{name}"
                )));
            }
        };
        let value =
            value.mark(if variable.sensitive || variable.ephemeral { Marks::SECRET } else { Marks::NONE });
        variable.constraint.as_ref().map_or(Ok(value.clone()), |rule| rule.apply(&value))
    }

    fn local(&self, name: &str) -> Result<Value> {
        if let Some(known) = self.locals.borrow().get(name) {
            return Ok(known.clone());
        }
        let missing = || Error::new(format!("there is no local named `{name}`"));
        let locals = &self.module.locals;
        let expr = locals.get(name).ok_or_else(|| missing().suggest(name, locals.keys()))?;
        if self.open.borrow().iter().any(|open| open == name) || self.open.borrow().len() > MAX_DEPTH {
            return Err(Error::new(format!(
                "local.{name} refers to itself, or lies more than {MAX_DEPTH} locals deep"
            )));
        }
        self.open.borrow_mut().push(name.to_owned());
        let value = expr::evaluate(expr, self);
        self.open.borrow_mut().pop();
        self.locals.borrow_mut().insert(name.to_owned(), value.clone()?);
        value
    }
}

fn too_late(what: &str) -> Error {
    Error::new(format!("{what} is not known before planning"))
        .hint("use only variables, locals and functions")
}

impl Scope for Early<'_> {
    fn lookup(&self, name: &str, steps: &[Accessor]) -> Result<(Value, usize)> {
        if let Some((_, value)) = self.bound.as_ref().filter(|(bound, _)| *bound == name) {
            return Ok((value.clone(), 0));
        }
        let second = match steps.first() {
            Some(Accessor::Attribute(second)) => second,
            Some(Accessor::Index(key)) => key.as_str().unwrap_or_default(),
            _ => return Err(too_late(&format!("`{name}`")).hint("if it is a string, put it in quotes")),
        };
        let value = match (name, second) {
            ("var", _) => self.variable(second)?,
            ("local", _) => self.local(second)?,
            ("path", "module") => Value::string(&self.module.path),
            ("path", "root") => Value::string("."),
            ("terraform" | "tofu", "workspace") => Value::string(self.arguments.workspace()),
            _ => return Err(too_late(&format!("`{name}.{second}`"))),
        };
        Ok((value, 1))
    }

    fn secret(&self, _: &str) -> Result<Value> {
        Err(too_late("a secret"))
    }

    fn call_provider(&self, _: &str, _: &str, _: &[Value]) -> Result<Value> {
        Err(too_late("a provider's function"))
    }

    fn ambient(&self) -> &dyn Ambient {
        self
    }
}

impl Ambient for Early<'_> {
    fn defers_files(&self) -> bool {
        false
    }

    fn read_file(&self, path: &str) -> Result<Vec<u8>> {
        let text = self
            .arguments
            .file(path)?
            .ok_or_else(|| Error::new(format!("there is no file {}", quote(path))))?;
        Ok(text.into_bytes())
    }

    fn file_exists(&self, path: &str) -> Result<bool> {
        Ok(self.arguments.file(path)?.is_some())
    }

    fn list_files(&self, _: &str) -> Result<Vec<String>> {
        Err(too_late("a list of files"))
    }

    fn folder(&self) -> PathBuf {
        self.arguments.folder().into()
    }
}

/// The arguments of a call, as its caller sees them.
pub(super) struct Passed<'a> {
    pub caller: &'a Early<'a>,
    pub arguments: &'a BTreeMap<String, Expr>,
    /// Whether any was asked for, in which case the module may be another for its next caller.
    pub is_used: &'a std::cell::Cell<bool>,
}

impl Arguments for Passed<'_> {
    fn value(&self, name: &str, _: &Variable) -> Result<Option<Value>> {
        self.is_used.set(true);
        self.arguments.get(name).map(|expr| self.caller.value(expr)).transpose()
    }

    fn workspace(&self) -> &str {
        self.caller.arguments.workspace()
    }

    fn folder(&self) -> &str {
        self.caller.arguments.folder()
    }

    fn file(&self, path: &str) -> Result<Option<String>> {
        self.caller.arguments.file(path)
    }
}
