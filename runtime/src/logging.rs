//! The log of what `testbed` itself is doing, which is off unless `-v` or `TESTBED_LOG` asks for
//! it.
//!
//! A command logs to its standard error. A supervisor, with the controller inside it, logs to a
//! file beside its hosts' logs, and to the standard error of its command for as long as that owns
//! the lab.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::Result;
use testbed_labfile::BadInput;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;

/// The environment variable that holds a filter, such as `info,testbed_controller=debug`.
pub const FILTER_VARIABLE: &str = "TESTBED_LOG";

/// The filter of this process, which it passes on to the supervisors that it starts.
static FILTER: OnceLock<String> = OnceLock::new();
/// In a supervisor, the standard error of the command that owns the lab.
static OWNERS_STDERR: Mutex<Option<File>> = Mutex::new(None);

/// Starts a command's log. `verbosity` is the number of `-v` flags. The environment's filter comes
/// after them, so it wins for the parts that it names.
pub fn start(verbosity: u8) -> Result<()> {
    let mut directives = Vec::new();
    match verbosity {
        0 => {}
        1 => directives.push("info"),
        2 => directives.push("debug"),
        _ => directives.push("trace"),
    }
    let from_environment = std::env::var(FILTER_VARIABLE).unwrap_or_default();
    let wanted = from_environment.split(',').map(str::trim);
    directives.extend(wanted.filter(|directive| !directive.is_empty()));
    if directives.is_empty() {
        return Ok(());
    }
    let filter = FILTER.get_or_init(|| directives.join(","));
    install(filter, BoxMakeWriter::new(io::stderr))
}

pub(crate) fn filter() -> Option<String> {
    FILTER.get().cloned()
}

pub(crate) fn start_in_supervisor(filter: &str, file: File, stderr: File) -> Result<()> {
    *owners_stderr() = Some(stderr);
    install(filter, BoxMakeWriter::new(Mutex::new(SupervisorLog(file))))
}

/// A pipe that stayed open in a detached lab would hang the CI step that started it.
pub(crate) fn close_owners_stderr() {
    *owners_stderr() = None;
}

fn owners_stderr() -> MutexGuard<'static, Option<File>> {
    OWNERS_STDERR.lock().unwrap_or_else(PoisonError::into_inner)
}

fn install(filter: &str, writer: BoxMakeWriter) -> Result<()> {
    let targets: Targets = filter.parse().map_err(|why| {
        BadInput(format!(
            "{FILTER_VARIABLE}: {why}; write it like info,testbed_controller=debug"
        ))
    })?;
    // A complaint about a full disk would go to the supervisor's standard error, whose last line is
    // taken for the cause of its end.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry().with(lines).with(targets);
    tracing::subscriber::set_global_default(subscriber)?;
    Ok(())
}

struct SupervisorLog(File);

impl Write for SupervisorLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(stderr) = &mut *owners_stderr() {
            // Its reader may have seen enough, and gone.
            let _ = stderr.write_all(line);
        }
        self.0.write_all(line)?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
