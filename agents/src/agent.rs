//! The loop that runs on each host: looks at an application, and tells the controller what changed.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{Announcement, Announcing, Flow, Moment, Speed};

/// What an agent can find out about an application without its help.
pub trait Application {
    /// What has changed since the last look.
    fn look(&mut self) -> impl Future<Output = Result<Vec<Announcement>>>;

    /// Returns when another look may be worth it, and after `most` at the latest.
    fn await_news(&mut self, most: Duration) -> Result<()>;
}

/// Reports to the controller's socket until something fails.
pub fn run(
    mut application: impl Application,
    watch: Announcing,
    speed: Speed,
    controller: &Path,
) -> Result<()> {
    let mut controller = UnixStream::connect(controller).context("connect to the controller")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (mut pending, mut repeated) = (BTreeMap::<Flow, Announcement>::new(), Moment::now());
    let repeat_period = Announcement::lifetime(speed) / 3;
    loop {
        let mut announcements = runtime.block_on(application.look())?;
        announcements.retain(|announcement| {
            watch == Announcing::AtOnce || matches!(announcement, Announcement::Expected { .. })
        });
        for &announcement in &announcements {
            match announcement {
                Announcement::Expected {
                    flow, outstanding, ..
                } if outstanding.0 > 0 => pending.insert(flow, announcement),
                other => pending.remove(&other.flow()),
            };
        }
        if Moment::now().since(repeated) >= repeat_period {
            repeated = Moment::now();
            announcements.extend(pending.values());
        }
        let lines = announcements
            .iter()
            .map(|announcement| Ok(serde_json::to_string(announcement)? + "\n"))
            .collect::<Result<String>>()?;
        controller
            .write_all(lines.as_bytes())
            .context("announcement to the controller")?;
        match watch {
            Announcing::EachSecond => std::thread::sleep(speed.real_time(Duration::from_secs(1))),
            Announcing::AtOnce => application.await_news(repeat_period)?,
        }
    }
}
