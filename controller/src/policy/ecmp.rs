//! Equal-cost multipath: each switch hashes a connection onto one of its shortest ways onward. The
//! default methods of [`Policy`] do just that, so there is nothing to write here.

use super::{PathInModel, Policy, Routing};

pub const ROUTING: Routing = Routing {
    name: "ecmp",
    agents: None,
    poll_period: None,
    in_model: PathInModel::Standing,
    order: None,
    build: |_| Box::new(Ecmp),
};

struct Ecmp;

impl Policy for Ecmp {}
