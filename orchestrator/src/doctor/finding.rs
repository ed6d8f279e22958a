//! The result of trying one thing.

use anyhow::Result;
use nix::errno::Errno;
use serde::Serialize;
use testbed_runtime::linux;

/// One of the `checks` of `doctor --json`.
#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub works: bool,
    /// Whether no lab can start without it.
    pub required: bool,
    pub detail: String,
    pub instead: Option<&'static str>,
    pub remedy: Option<String>,
}

/// What happens to labs if a thing is missing.
#[derive(Clone, Copy)]
pub(super) enum Without {
    NoLabs,
    Instead(&'static str),
}

impl Finding {
    /// A good `outcome` says what the thing is used for.
    pub(super) fn new(
        name: &'static str,
        outcome: Result<String>,
        without: Without,
        remedy: &str,
    ) -> Self {
        let instead = match without {
            Without::NoLabs => None,
            Without::Instead(text) => Some(text),
        };
        let required = instead.is_none();
        match outcome {
            Ok(detail) => Self {
                name,
                works: true,
                required,
                detail,
                instead: None,
                remedy: None,
            },
            Err(why) => Self {
                name,
                works: false,
                required,
                detail: plain_cause(&why),
                instead,
                remedy: Some(remedy.into()),
            },
        }
    }
}

pub(super) fn plain_cause(why: &anyhow::Error) -> String {
    match linux::errno_of(why) {
        Some(Errno::ENOENT) => "not on this machine".into(),
        Some(errno) => errno.desc().into(),
        None => why.root_cause().to_string(),
    }
}
