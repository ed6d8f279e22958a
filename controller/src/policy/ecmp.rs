//! Equal-cost multipath: each switch hashes a connection onto one of its shortest ways onward. That is
//! what a policy gets that decides nothing itself.

use super::{Policy, Routing};

pub const ROUTING: Routing = Routing {
    name: "ecmp",
    agents: None,
    watches_connections: None,
    build: |_| Box::new(Ecmp),
};

struct Ecmp;

impl Policy for Ecmp {}
