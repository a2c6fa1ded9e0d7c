//! A part of a cache that is parsed only when a command asks for it.

use std::cell::OnceCell;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Result};

#[derive(Clone, Debug)]
pub enum Deferred<T> {
    Json(Vec<u8>, OnceCell<Result<T>>),
    Value(T),
}

impl<T: Serialize + DeserializeOwned> Deferred<T> {
    pub fn from_json(json: Vec<u8>) -> Self {
        Self::Json(json, OnceCell::new())
    }

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        match self {
            Self::Json(json, _) => Ok(json.clone()),
            Self::Value(value) => serde_json::to_vec(value),
        }
    }

    pub fn get(&self) -> Result<&T> {
        match self {
            Self::Json(json, parsed) => parsed.get_or_init(|| parse(json)).as_ref().map_err(Clone::clone),
            Self::Value(value) => Ok(value),
        }
    }

    pub fn get_mut(&mut self) -> Result<&mut T> {
        match self {
            Self::Json(json, parsed) => {
                *self = Self::Value(parsed.take().unwrap_or_else(|| parse(json))?);
                self.get_mut()
            }
            Self::Value(value) => Ok(value),
        }
    }
}

/// A cache has a checksum, so only one that another program wrote can fail here.
fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let parsed = serde_json::from_slice(json).context(|| "cannot read this clone's cache of the ledger");
    parsed.map_err(|error| error.hint("delete .git/ubx/cache, which holds nothing that cannot be made again"))
}

impl<T: Default> Default for Deferred<T> {
    fn default() -> Self {
        Self::Value(T::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Deferred<Vec<u8>> {
        Deferred::from_json(text.into())
    }

    #[test]
    fn an_edit_is_written_whether_or_not_the_value_was_read_first() {
        let (unread, mut edited, mut both) = (read("[1]"), read("[1]"), read("[1]"));
        assert_eq!(both.get(), Ok(&vec![1]));
        [&mut edited, &mut both].into_iter().for_each(|each| each.get_mut().unwrap().push(2));
        assert_eq!([unread, edited, both].map(|each| each.to_json().unwrap()).concat(), b"[1][1,2][1,2]");
    }

    #[test]
    fn another_shape_is_an_error_each_time_and_never_an_empty_value() {
        let mut other = read("{}");
        assert!(other.get().unwrap_err().to_string().contains("cache"));
        assert!(other.get_mut().is_err() && other.get().is_err());
    }
}
