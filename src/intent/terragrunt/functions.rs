//! Terragrunt's own functions, and the files that a configuration may read.

use std::path::PathBuf;

use super::config::Config;
use super::variable_for;
use crate::error::{Error, Place, Result};
use crate::expr::{Ambient, source_of};
use crate::intent::files::{TERRAGRUNT_FILE, around, join, parent, relative};
use crate::value::text::{is_name, quote};
use crate::value::{Type, Value};

/// The evaluator hands a call to its scope if the name is that of a provider's function.
pub const PREFIX: &str = "provider::terragrunt::";

pub const NAMES: [&str; 13] = [
    "find_in_parent_folders",
    "get_env",
    "get_original_terragrunt_dir",
    "get_parent_terragrunt_dir",
    "get_path_from_repo_root",
    "get_path_to_repo_root",
    "get_repo_root",
    "get_terragrunt_dir",
    "mark_as_read",
    "path_relative_from_include",
    "path_relative_to_include",
    "read_terragrunt_config",
    "read_tfvars_file",
];

/// How the names of Terragrunt's other functions start.
pub const UNSUPPORTED: [&str; 5] = ["constraint_check", "get_", "provider::", "run_cmd", "sops_"];

impl Config<'_> {
    /// A path from the repository's top, given one that is absolute or starts at `from`.
    pub fn locate(&self, from: &str, path: &str) -> Result<String> {
        let inside = path.strip_prefix(self.evaluation.repository.top());
        match inside.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => join("", rest.trim_start_matches('/')),
            None => join(from, path),
        }
    }

    fn absolute(&self, path: &str) -> String {
        format!("{}/{path}", self.evaluation.repository.top()).trim_end_matches('/').to_owned()
    }

    /// The folder of the included file that the path functions speak of.
    fn included_folder(&self, name: Option<&str>) -> Result<&str> {
        let include = match (self.includes.as_slice(), name) {
            ([], _) => return Ok(if self.is_included { parent(&self.file) } else { &self.folder }),
            ([only], _) => Some(only),
            (all, name) => all.iter().find(|include| Some(include.name.as_str()) == name),
        };
        let unnamed = || Error::new("there are several includes, so give the name of one of them");
        Ok(parent(&include.ok_or_else(unnamed)?.config.file))
    }

    pub fn call(&self, name: &str, arguments: &[Value]) -> Result<Value> {
        let (first, fallback) = (arguments.first().and_then(Value::as_str), arguments.get(1));
        let required = || first.ok_or_else(|| Error::new(format!("`{name}` takes a string first")));
        Ok(Value::string(match name {
            "get_env" => return self.environment(required()?, fallback),
            "read_terragrunt_config" => return self.read_config(required()?, fallback),
            "find_in_parent_folders" => return self.find_above(first.unwrap_or(TERRAGRUNT_FILE), fallback),
            "get_terragrunt_dir" => self.absolute(&self.folder),
            "get_original_terragrunt_dir" => self.absolute(self.evaluation.unit),
            "get_parent_terragrunt_dir" => self.absolute(self.included_folder(first)?),
            "get_repo_root" => self.absolute(""),
            "get_path_from_repo_root" => relative("", &self.folder),
            "get_path_to_repo_root" => relative(&self.folder, ""),
            "path_relative_to_include" => relative(self.included_folder(first)?, &self.folder),
            "path_relative_from_include" => relative(&self.folder, self.included_folder(first)?),
            "mark_as_read" => {
                self.evaluation.repository.exists(&self.locate(&self.folder, required()?)?);
                required()?.to_owned()
            }
            "read_tfvars_file" => self.read_variables(required()?)?,
            _ => return Err(Error::new(format!("there is no function named `{name}`"))),
        }))
    }

    fn environment(&self, name: &str, fallback: Option<&Value>) -> Result<Value> {
        let (evaluation, variable) = (self.evaluation, variable_for(name));
        if !is_name(&variable) {
            return Err(Error::new(format!("{} cannot be an environment variable's name", quote(name))));
        }
        evaluation.environment.borrow_mut().insert(name.to_owned(), Place::new(self.file.as_str(), 0));
        let fallback =
            fallback.map(|value| crate::value::convert::convert(value, &Type::String)).transpose()?;
        let reference = match (evaluation.repository.environment(name), fallback) {
            (Some(text), _) if !(evaluation.is_open)(name) => return Ok(Value::string(text)),
            (None, Some(fallback)) if !(evaluation.is_open)(name) => return Ok(fallback),
            (_, fallback) => match fallback.as_ref().and_then(source_of) {
                Some(fallback) => format!("(var.{variable} == null ? {} : var.{variable})", fallback.text),
                None => format!("var.{variable}"),
            },
        };
        Ok(Value::computed(Type::String, reference))
    }

    fn find_above(&self, name: &str, fallback: Option<&Value>) -> Result<Value> {
        let mut candidates = around(&self.folder).skip(1).filter_map(|folder| join(folder, name).ok());
        let found = candidates.find(|path| self.evaluation.repository.exists(path));
        found.map(|path| Value::string(self.absolute(&path))).or(fallback.cloned()).ok_or_else(|| {
            Error::new(format!("no folder of the repository above ./{} holds {}", self.folder, quote(name)))
        })
    }

    fn read_config(&self, path: &str, fallback: Option<&Value>) -> Result<Value> {
        let (evaluation, mut file) = (self.evaluation, self.locate(&self.folder, path)?);
        if let Some(fallback) = fallback.filter(|_| !evaluation.repository.exists(&file)) {
            return Ok(fallback.clone());
        }
        let inside = join(&file, TERRAGRUNT_FILE)?;
        if evaluation.repository.exists(&inside) {
            file = inside;
        }
        if let Some(known) = evaluation.configs.borrow().get(&file) {
            return Ok(known.clone());
        }
        let value = evaluation.deeper(&file, || Config::open(evaluation, &file)?.whole())?;
        evaluation.configs.borrow_mut().insert(file, value.clone());
        Ok(value)
    }

    /// A var-file's values, as JSON.
    fn read_variables(&self, path: &str) -> Result<String> {
        let file = self.locate(&self.folder, path)?;
        let text = self.evaluation.repository.text(&file)?.ok_or_else(|| missing(path))?;
        let given = crate::intent::var_file::read(&text, &file)?;
        Ok(Value::object(given.into_iter().map(|(name, given)| (name, given.value)))
            .reveal_json()?
            .to_string())
    }
}

fn missing(path: &str) -> Error {
    Error::new(format!("there is no file {}", quote(path)))
}

/// As in Terragrunt, a relative path starts beside the file that it is written in.
impl Ambient for Config<'_> {
    fn defers_files(&self) -> bool {
        false
    }

    fn read_file(&self, path: &str) -> Result<Vec<u8>> {
        self.evaluation
            .repository
            .bytes(&self.locate(parent(&self.file), path)?)?
            .ok_or_else(|| missing(path))
    }

    fn file_exists(&self, path: &str) -> Result<bool> {
        Ok(self.evaluation.repository.exists(&self.locate(parent(&self.file), path)?))
    }

    fn list_files(&self, folder: &str) -> Result<Vec<String>> {
        self.evaluation.repository.files_under(&self.locate(parent(&self.file), folder)?)
    }

    fn folder(&self) -> PathBuf {
        self.absolute(parent(&self.file)).into()
    }
}
