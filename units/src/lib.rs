//! The small types that every other crate of `testbed` speaks in: sizes, rates and shares, the
//! numbers of hosts, switches and ports, flows and what agents announce about them, a clock that
//! all of a lab's processes share, and seeded randomness.
//!
//! Start reading at `quantity.rs`. `spelling.rs` reads those quantities as lab files and flags
//! spell them. Each of the other files is short, and has one idea.

mod address;
mod agent_protocol;
mod announcement;
mod flow;
mod headers;
mod identifiers;
mod moment;
mod quantity;
mod quoting;
mod rate_trace;
mod routing;
mod seed;
mod speed;
mod spelling;
mod sudo;

pub use address::{Address, MacAddress};
pub use agent_protocol::{AgentMessage, Challenge, Fetch, ShuffleNews, Welcome};
pub use announcement::{AnnounceMode, Announcement};
pub use flow::{Flow, Protocol};
pub use headers::{ETHERNET_HEADER, TCP_FRAME_HEADERS, TCP_IP_HEADERS};
pub use identifiers::{HostId, JobId, PortNo, QueueId, SwitchId};
pub use moment::Moment;
pub use quantity::{Bytes, Contrast, Rate, Share};
pub use quoting::quoted;
pub use rate_trace::RateTrace;
pub use routing::{QueueUse, Routing};
pub use seed::{Rng, Seed};
pub use speed::Speed;
pub use spelling::{UnitError, parse_duration};
pub use sudo::SudoUser;
