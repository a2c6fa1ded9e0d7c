//! What records mean: trust, verification, the fold and provenance.

pub mod admission;
mod ancestry;
pub mod bounds;
pub mod chain;
mod damage;
mod deferred;
pub mod doubt;
pub mod emergency;
pub mod handover;
pub mod layout;
pub mod objects;
pub mod policy;
pub mod provenance;
pub mod receipts;
pub mod recent;
pub mod rules;
pub mod scan;
mod shipment;
pub mod signature;
pub mod stack;
mod state;
pub mod succession;
mod terms;
pub mod trust;
pub mod vault;
mod verified;

pub use damage::{Damage, DamageKind};
pub use deferred::Deferred;
pub use shipment::{Progress, Shipment, Status};
pub use state::{Lock, State};
pub use terms::Terms;
pub use verified::{Accepted, Entry, Owed, Signed, Stack, load};
