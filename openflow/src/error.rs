//! The error codes of section 7.4.4, and the refusals that carry them.

use std::fmt;

/// The `type` and `code` of an error message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorCode(pub u16, pub u16);

/// Declares a constant for each `NAME = (type, code)`, and prints each by its name.
macro_rules! error_codes {
    ($($name:ident = ($kind:literal, $code:literal),)*) => {
        impl ErrorCode {
            $(pub const $name: Self = Self($kind, $code);)*
        }

        impl fmt::Display for ErrorCode {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => f.write_str(stringify!($name)),)*
                    Self(kind, code) => write!(f, "error type {kind}, code {code}"),
                }
            }
        }
    };
}

error_codes! {
    HELLO_INCOMPATIBLE = (0, 0),

    BAD_VERSION = (1, 0),
    BAD_TYPE = (1, 1),
    BAD_MULTIPART = (1, 2),
    BAD_EXPERIMENTER = (1, 3),
    BAD_LENGTH = (1, 6),
    BUFFER_UNKNOWN = (1, 8),
    BAD_TABLE = (1, 9),
    IS_SLAVE = (1, 10),
    BAD_PORT = (1, 11),
    BAD_PACKET = (1, 12),

    ACTION_BAD_TYPE = (2, 0),
    ACTION_BAD_LENGTH = (2, 1),
    ACTION_BAD_EXPERIMENTER = (2, 2),
    ACTION_BAD_PORT = (2, 4),
    ACTION_BAD_ARGUMENT = (2, 5),
    ACTION_TOO_MANY = (2, 7),
    ACTION_BAD_QUEUE = (2, 8),
    ACTION_BAD_GROUP = (2, 9),
    ACTION_MATCH_INCONSISTENT = (2, 10),
    ACTION_BAD_SET_TYPE = (2, 13),
    ACTION_BAD_SET_LENGTH = (2, 14),
    ACTION_BAD_SET_ARGUMENT = (2, 15),

    INSTRUCTION_UNKNOWN = (3, 0),
    INSTRUCTION_UNSUPPORTED = (3, 1),
    INSTRUCTION_BAD_TABLE = (3, 2),
    INSTRUCTION_BAD_EXPERIMENTER = (3, 5),
    INSTRUCTION_BAD_LENGTH = (3, 7),

    MATCH_BAD_TYPE = (4, 0),
    MATCH_BAD_LENGTH = (4, 1),
    MATCH_BAD_WILDCARDS = (4, 5),
    MATCH_BAD_FIELD = (4, 6),
    MATCH_BAD_VALUE = (4, 7),
    MATCH_BAD_MASK = (4, 8),
    MATCH_BAD_PREREQUISITE = (4, 9),
    MATCH_DUPLICATE_FIELD = (4, 10),

    FLOW_TABLE_FULL = (5, 1),
    FLOW_BAD_TABLE = (5, 2),
    FLOW_OVERLAP = (5, 3),
    FLOW_BAD_COMMAND = (5, 6),
    FLOW_BAD_FLAGS = (5, 7),

    GROUP_EXISTS = (6, 0),
    GROUP_INVALID = (6, 1),
    GROUP_TABLE_FULL = (6, 3),
    GROUP_OUT_OF_BUCKETS = (6, 4),
    GROUP_LOOP = (6, 7),
    GROUP_UNKNOWN = (6, 8),
    GROUP_CHAINED = (6, 9),
    GROUP_BAD_TYPE = (6, 10),
    GROUP_BAD_COMMAND = (6, 11),
    GROUP_BAD_BUCKET = (6, 12),
    GROUP_BAD_WATCH = (6, 13),

    PORT_UNKNOWN = (7, 0),
    PORT_BAD_ADDRESS = (7, 1),
    PORT_BAD_CONFIG = (7, 2),
    PORT_BAD_ADVERTISE = (7, 3),

    TABLE_UNKNOWN = (8, 0),
    TABLE_BAD_CONFIG = (8, 1),

    QUEUE_BAD_PORT = (9, 0),
    QUEUE_UNKNOWN = (9, 1),

    CONFIG_BAD_FLAGS = (10, 0),

    ROLE_STALE = (11, 0),
    ROLE_UNKNOWN = (11, 2),

    METER_EXISTS = (12, 1),
    METER_INVALID = (12, 2),
    METER_UNKNOWN = (12, 3),
    METER_BAD_COMMAND = (12, 4),
    METER_BAD_FLAGS = (12, 5),
    METER_BAD_RATE = (12, 6),
    METER_BAD_BURST = (12, 7),
    METER_BAD_BAND = (12, 8),
    METER_TABLE_FULL = (12, 10),
    METER_OUT_OF_BANDS = (12, 11),

    TABLE_FEATURES_FIXED = (13, 5),
}

/// Why a message cannot be parsed or carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail} ({code})")]
pub struct Refusal {
    pub code: ErrorCode,
    pub detail: String,
}

impl ErrorCode {
    /// An `Err` that has this code, and `detail` for a person to read.
    pub fn refuse<T>(self, detail: impl Into<String>) -> Result<T, Refusal> {
        Err(Refusal {
            code: self,
            detail: detail.into(),
        })
    }
}
