//! Exit codes. Scripts rely on these numbers.

use anyhow::Result;
use testbed_labfile::BadInput;
use testbed_runtime::linux::{self, signals};

use super::output::complain;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const BAD_INPUT: Self = Self(2);
    pub const UNTRUSTED: Self = Self(3);
    pub const INTERRUPTED: Self = Self(130);

    pub fn done_if(success: bool) -> Self {
        if success { Self::DONE } else { Self::FAILED }
    }

    /// Tells the user what went wrong, if anything did.
    pub fn after(result: Result<Self>) -> Self {
        let why = match result {
            Ok(exit) => return exit,
            Err(why) => why,
        };
        if signals::was_interrupted() {
            complain("interrupted");
            return Self::INTERRUPTED;
        }
        complain(&linux::explain(&why));
        if why.is::<BadInput>() {
            Self::BAD_INPUT
        } else {
            Self::FAILED
        }
    }
}
