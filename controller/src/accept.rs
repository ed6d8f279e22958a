//! Accepts connections, even in a process that is out of file descriptors for a while.

use std::io;
use std::time::Duration;

/// A caller who cannot be accepted stays in the listener's queue, so a retry would fail at once.
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// Tries `accept` until it succeeds. This belongs in a task of its own, which holds up no other.
pub(crate) async fn with_back_off<Connection, Attempt>(accept: impl Fn() -> Attempt) -> Connection
where
    Attempt: Future<Output = io::Result<Connection>>,
{
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(error) => tracing::debug!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
