//! The quantities that every other crate of `testbed` speaks in, with the spellings that lab files
//! and flags accept, a clock that all of a lab's processes share, and seeded randomness.

mod address;
mod announcement;
mod flow;
mod identifiers;
mod moment;
mod quantity;
mod seed;
mod speed;
mod spelling;

pub use address::Address;
pub use announcement::{Announcement, Announcing};
pub use flow::{Flow, Protocol};
pub use identifiers::{HostId, PortNo, SwitchId};
pub use moment::Moment;
pub use quantity::{Bytes, Rate, Share};
pub use seed::{Rng, Seed};
pub use speed::Speed;
pub use spelling::{UnitError, parse_duration};
