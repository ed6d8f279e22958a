//! The loop that runs on each host: it looks at an application, and announces to the controller
//! what has changed.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{AnnounceMode, Announcement, Bytes, Flow, Moment, Speed};

/// An announcement that still holds is repeated this often before the controller would forget it.
const REPEATS_PER_LIFETIME: u32 = 3;

/// What an agent can find out about an application without its help.
pub trait Application {
    /// What has changed since the last look.
    fn look(&mut self) -> impl Future<Output = Result<Vec<Announcement>>>;

    /// Returns when another look may be worth it, and after `timeout` at the latest.
    fn wait_for_change(&mut self, timeout: Duration) -> Result<()>;
}

/// Sends announcements to the controller's socket until something fails.
pub fn run(
    mut application: impl Application,
    announcing: AnnounceMode,
    speed: Speed,
    controller: &Path,
) -> Result<()> {
    let mut controller = UnixStream::connect(controller).context("connect to the controller")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let repeat_period = Announcement::lifetime(speed) / REPEATS_PER_LIFETIME;
    let mut last_repeated = Moment::now();
    // The latest announcement of each flow that still has bytes to send.
    let mut unfinished = BTreeMap::<Flow, Announcement>::new();
    loop {
        let mut announcements = runtime.block_on(application.look())?;
        if announcing == AnnounceMode::EachSecond {
            // The agents of FlowComb's paper announce only volumes.
            announcements
                .retain(|announcement| matches!(announcement, Announcement::Expected { .. }));
        }
        for &announcement in &announcements {
            if has_bytes_outstanding(announcement) {
                unfinished.insert(announcement.flow(), announcement);
            } else {
                unfinished.remove(&announcement.flow());
            }
        }
        if Moment::now().since(last_repeated) >= repeat_period {
            last_repeated = Moment::now();
            announcements.extend(unfinished.values());
        }
        send(&announcements, &mut controller)?;
        match announcing {
            AnnounceMode::EachSecond => std::thread::sleep(speed.real_time(Duration::from_secs(1))),
            AnnounceMode::AtOnce => application.wait_for_change(repeat_period)?,
        }
    }
}

fn has_bytes_outstanding(announcement: Announcement) -> bool {
    match announcement {
        Announcement::Expected { outstanding, .. } => outstanding > Bytes(0),
        Announcement::Started(_) | Announcement::Ended(_) => false,
    }
}

/// Each announcement is one line of JSON.
fn send(announcements: &[Announcement], controller: &mut UnixStream) -> Result<()> {
    let mut lines = String::new();
    for announcement in announcements {
        lines += &serde_json::to_string(announcement)?;
        lines.push('\n');
    }
    controller
        .write_all(lines.as_bytes())
        .context("report to the controller")
}
