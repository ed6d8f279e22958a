//! The error that blames the user's input.

/// A mistake in a file or a command, as opposed to a failure. It ends the program with code 2.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);
