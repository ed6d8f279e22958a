//! One connection between a command and a supervisor.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_labfile::BadInput;
use testbed_workloads::tracker::Progress;

use super::requests::Request;
use crate::linux::{self, descriptors};

/// The peer has closed the connection, or died.
#[derive(Debug, thiserror::Error)]
#[error("the lab has gone down")]
pub struct Gone;

/// A line from the supervisor.
#[derive(Debug, Serialize, Deserialize)]
enum Answer<T> {
    Progress(Progress),
    Done(T),
    /// The request was the user's mistake.
    Refused(String),
    Failed(String),
}

#[derive(Debug)]
pub(crate) struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub fn socket(&self) -> &UnixStream {
        self.0.get_ref()
    }

    pub fn send(&self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.socket().write_all(line.as_bytes()).map_err(|_| Gone)?;
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        if self.0.read_line(&mut line).is_err() || !line.ends_with('\n') {
            bail!(Gone);
        }
        serde_json::from_str(&line)
            .context("understand the other side, which may be of another release of testbed")
    }
}

/// The supervisor's side.
impl Channel {
    pub fn send_progress(&self, progress: Progress) -> Result<()> {
        self.send(&Answer::<()>::Progress(progress))
    }

    /// Tells the caller that a step of its request is done.
    pub fn send_ready(&self) -> Result<()> {
        self.send(&Answer::Done(()))
    }

    pub fn send_failure(&self, why: &anyhow::Error) -> Result<()> {
        let answer: Answer<()> = if why.is::<BadInput>() {
            Answer::Refused(format!("{why:#}"))
        } else {
            Answer::Failed(linux::explain(why))
        };
        self.send(&answer)
    }

    pub fn reply_to<R: Request>(&self, _request: &R, reply: R::Reply) -> Result<()> {
        self.send(&Answer::Done(reply))
    }

    /// The caller has to wait until it is asked: a buffered read of the request would drop the
    /// file.
    pub fn ask_for_file(&self) -> Result<File> {
        self.send_ready()?;
        let file = descriptors::receive(self.socket())?
            .pop()
            .context("no file came")?;
        Ok(file.into())
    }
}

/// The caller's side.
impl Channel {
    pub fn await_ready(&mut self) -> Result<()> {
        self.await_answer(&mut |_| {})
    }

    pub fn await_reply<R: Request>(&mut self) -> Result<R::Reply> {
        self.await_answer(&mut |_| {})
    }

    pub fn await_reply_with_progress<R: Request>(
        &mut self,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<R::Reply> {
        self.await_answer(on_progress)
    }

    pub fn send_file_when_asked(&mut self, file: BorrowedFd) -> Result<()> {
        self.await_ready()?;
        descriptors::send(self.socket(), &[file])?;
        Ok(())
    }

    fn await_answer<T: DeserializeOwned>(
        &mut self,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<T> {
        loop {
            match self.receive()? {
                Answer::Progress(progress) => on_progress(progress),
                Answer::Done(value) => return Ok(value),
                Answer::Refused(why) => bail!(BadInput(why)),
                Answer::Failed(why) => return Err(anyhow!(why)),
            }
        }
    }
}
