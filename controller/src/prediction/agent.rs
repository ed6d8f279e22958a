//! The loop that runs on each host: looks at an application, and tells the controller what changed.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{Bytes, Moment};

use super::{Flow, Forecast};

const POLL_PERIOD: Duration = Duration::from_millis(50);
/// Forecasts that have not changed are repeated this often, since the controller lets them expire.
const REPEAT_PERIOD: Duration = Duration::from_secs(3);

/// What an agent can find out about an application without its help.
pub trait Application {
    /// The bytes that this host has yet to send, by flow. A flow that is done stays, with zero.
    fn outstanding(&mut self) -> impl Future<Output = Result<BTreeMap<Flow, Bytes>>>;
}

/// Reports to the controller's socket until something fails.
pub fn run(mut application: impl Application, controller: &Path) -> Result<()> {
    let mut controller = UnixStream::connect(controller).context("connect to the controller")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut told, mut repeated) = (BTreeMap::new(), Moment::now());
    loop {
        let current = runtime.block_on(application.outstanding())?;
        let repeat = Moment::now().since(repeated) >= REPEAT_PERIOD;
        if repeat {
            repeated = Moment::now();
        }
        let mut lines = String::new();
        for (flow, outstanding) in current {
            if told.insert(flow, outstanding) != Some(outstanding) || repeat && outstanding.0 > 0 {
                lines += &(serde_json::to_string(&Forecast { flow, outstanding })? + "\n");
            }
        }
        controller.write_all(lines.as_bytes()).context("report to the controller")?;
        std::thread::sleep(POLL_PERIOD);
    }
}
