//! The stored formats, and their canonical bytes.

mod canonical;
mod codec;
mod files;
pub mod footprint;
mod handover;
pub mod large;
mod message;
mod object;
mod outline;
mod picture;
mod places;
mod proposal;
mod provisioner;
mod receipt;
mod reveal;
pub mod seal;
mod stored;
mod time;
pub mod trust;
mod values;

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub use codec::Codec;
pub use files::{FileEdits, FileHash, Files, Scope, edited};
pub use footprint::Footprint;
pub use handover::{Counterpart, Taken};
pub use object::*;
pub use outline::Outline;
pub use places::Places;
pub use proposal::*;
pub use provisioner::Provisioner;
pub use receipt::*;
pub use stored::{Shape, Stored};
pub use time::Time;
pub use trust::Emergency;

use crate::error::{Context, Error, Result};

/// The version of the records that this program writes, and the newest that it reads.
pub const FORMAT: u32 = 2;

/// The SHA-256 of a record's stored bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u8; 32]);

impl Id {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The fewest digits by which a person may name a record.
    pub const SHORTEST_PREFIX: usize = 4;

    /// Whether `text` could be the start of an id.
    pub fn is_prefix(text: &str) -> bool {
        text.len() >= Self::SHORTEST_PREFIX && text.bytes().all(|c| c.is_ascii_hexdigit())
    }

    /// The prefix that is shown to people.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut bytes = [0; 32];
        // The library would pass over a leading `0x`.
        let is_id = text.len() == 64 && hex::decode_to_slice(text, &mut bytes).is_ok();
        is_id.then_some(Self(bytes)).ok_or_else(|| Error::new("an id is 64 hexadecimal digits"))
    }
}

crate::serde_as_text!(Id);

/// A record's canonical bytes, which only name its large values.
pub fn to_bytes(record: &impl serde::Serialize) -> Result<Vec<u8>> {
    large::pack(record).map(|packed| packed.bytes)
}

impl Proposal {
    /// The hash of its bytes. Format 1 held every value in place.
    pub fn id(&self) -> Result<Id> {
        Ok(Id::of(&if self.format > 1 { to_bytes(self) } else { canonical::to_bytes(self) }?))
    }
}

fn format_of(bytes: &[u8]) -> Result<u32> {
    #[derive(serde::Deserialize)]
    struct Header {
        format: u32,
    }
    serde_json::from_slice(bytes).map(|Header { format }| format).context(|| "not a record")
}

/// Reads a record that has a `format`, refusing a newer one before anything else in it is judged. Large values
/// are left as their names, which admission refuses: [`large::unpack`] reads them too.
pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let format = format_of(bytes)?;
    if format > FORMAT {
        return Err(Error::new(format!(
            "the record has format {format}, and this git-ubx reads up to {FORMAT}"
        ))
        .hint("upgrade git-ubx"));
    }
    serde_json::from_slice(bytes).context(|| "a malformed record")
}

/// For `skip_serializing_if`: records leave out what is empty, false or absent.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_its_digits_and_nothing_else() {
        let (id, text) = (Id::of(b""), Id::of(b"").to_string());
        assert_eq!(text.parse(), Ok(id));
        for other in [format!("0x{text}"), format!("0x{}", &text[2..]), format!("{text}00"), text[2..].into()]
        {
            assert!(other.parse::<Id>().is_err(), "{other}");
        }
    }
}
