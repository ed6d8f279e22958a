//! Where the parts of the jobs go, and how much room they take there. All of it follows from the
//! jobs, the cluster and the seed, so the tracker, the workers and the models agree without asking.
//! Only network-aware reducers are placed during the run.

mod congestion;
mod footprint;
mod placement;
mod reducers;

pub use footprint::Footprint;
pub use placement::{Block, Layout};
pub(crate) use reducers::ReducerPlacer;
