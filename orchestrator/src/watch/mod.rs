//! The page of `testbed watch`. A running lab and a saved run both become a scene with frames, which is all
//! that the page knows of.

mod live;
mod replay;
mod saved;
mod scene;
mod server;

pub use saved::SavedRun;
pub use server::{Server, Subject};
