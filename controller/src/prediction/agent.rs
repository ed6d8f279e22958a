//! The loop that runs on each host: looks at an application, and tells the controller what changed.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{Moment, Speed};

use super::{Report, report_life};
use crate::Flow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Watch {
    /// As in FlowComb's paper, whose agents report only the shuffle's volumes.
    EachSecond,
    /// Whenever the application may have news.
    Closely,
}

/// What an agent can find out about an application without its help.
pub trait Application {
    /// What has changed since the last look.
    fn look(&mut self) -> impl Future<Output = Result<Vec<Report>>>;

    /// Returns when another look may be worth it, and after `most` at the latest.
    fn await_news(&mut self, most: Duration) -> Result<()>;
}

/// Reports to the controller's socket until something fails.
pub fn run(
    mut application: impl Application,
    watch: Watch,
    speed: Speed,
    controller: &Path,
) -> Result<()> {
    let mut controller = UnixStream::connect(controller).context("connect to the controller")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (mut pending, mut repeated) = (BTreeMap::<Flow, Report>::new(), Moment::now());
    let repeat_period = report_life(speed) / 3;
    loop {
        let mut reports = runtime.block_on(application.look())?;
        reports
            .retain(|report| watch == Watch::Closely || matches!(report, Report::Expected { .. }));
        for &report in &reports {
            match report {
                Report::Expected {
                    flow, outstanding, ..
                } if outstanding.0 > 0 => pending.insert(flow, report),
                other => pending.remove(&other.flow()),
            };
        }
        if Moment::now().since(repeated) >= repeat_period {
            repeated = Moment::now();
            reports.extend(pending.values());
        }
        let lines = reports
            .iter()
            .map(|report| Ok(serde_json::to_string(report)? + "\n"))
            .collect::<Result<String>>()?;
        controller
            .write_all(lines.as_bytes())
            .context("report to the controller")?;
        match watch {
            Watch::EachSecond => std::thread::sleep(speed.real_time(Duration::from_secs(1))),
            Watch::Closely => application.await_news(repeat_period)?,
        }
    }
}
