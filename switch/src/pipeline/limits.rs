//! How many tables, rules and actions a switch takes. The totals bound the memory that a controller
//! can use.

pub(super) const TABLE_COUNT: u8 = 254;
/// The most rules in all tables of a switch.
pub(super) const MAX_RULES: usize = 250_000;
/// The most actions in all rules and groups of a switch.
pub(super) const MAX_TOTAL_ACTIONS: usize = 1_000_000;
/// The most actions in one rule or group, which keeps it small enough to be listed in one message.
pub(super) const MAX_ACTIONS: usize = 1024;
