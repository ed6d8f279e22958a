//! Runs switches on the devices of the calling thread's network namespace.
//!
//! [`Datapath`] is the handle on one thread, which runs `event_loop`. That hands frames to
//! `fabric`, and OpenFlow connections to `controllers`.

mod controllers;
mod delay_line;
mod event_loop;
mod fabric;
mod flow_samples;
mod handle;
mod marking;
mod message_tap;
mod packet_socket;
mod ports;
mod receiver;
mod sender;
mod session;
mod traced_link;
mod wiring;

pub use delay_line::{DelayLine, Impairment, Lane, Transmission};
pub use flow_samples::FlowSample;
pub use handle::{Datapath, Health};
pub use marking::{BacklogReader, Marking};
pub use message_tap::CapturedMessage;
pub use packet_socket::take_drop_count;
pub use ports::{KernelQueues, PortLink, PortSetup, QueueReader, QueuesByDevice};
pub use receiver::FrameReceiver;
pub use session::is_compatible_hello;
pub use traced_link::{Playback, TracedCounters};
pub use wiring::{Pipeline, SwitchSetup};
