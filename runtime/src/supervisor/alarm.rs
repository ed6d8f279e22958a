//! How any thread ends a run that can no longer be the experiment that was asked for.

use anyhow::{Error, Result, anyhow};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

#[derive(Clone)]
pub struct Alarm(UnboundedSender<Error>);

impl Alarm {
    /// The receiver gets the cause of each alarm.
    pub fn new() -> (Self, UnboundedReceiver<Error>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), receiver)
    }

    /// Does nothing once the run is over.
    pub fn raise(&self, why: Error) {
        let _ = self.0.send(why);
    }

    /// Does `work` on a thread of its own, and raises the alarm if it fails.
    pub fn guard(&self, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let alarm = self.clone();
        let guarded = move || {
            if let Err(why) = work() {
                alarm.raise(why);
            }
        };
        if let Err(error) = std::thread::Builder::new().spawn(guarded) {
            self.raise(anyhow!(error).context("start a thread"));
        }
    }
}
