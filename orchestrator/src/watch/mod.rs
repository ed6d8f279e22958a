//! The page of `testbed watch`.
//!
//! A running lab (`live`) and a saved run (`replay`) both become a `scene` with frames, which is
//! all that the page knows of. The `server` serves the page's files and the JSON of `api`, to the
//! requests that `guard` lets through.

mod api;
mod guard;
mod live;
mod replay;
mod saved;
mod scene;
mod server;

pub use saved::SavedRun;
pub use server::{Server, Subject};
