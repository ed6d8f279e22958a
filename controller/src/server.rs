//! Connects the [`Engine`] to its switches, to the agents and to the clock.

use std::os::unix::net as blocking;

use anyhow::{Context, Result, bail};
use testbed_openflow::Packet;
use testbed_units::{Announcement, Moment, Rate, SwitchId};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

use crate::session::{self, Output};
use crate::{Engine, History, Hop, Placement};

const QUEUED_EVENTS: usize = 4096;
const LONGEST_ANNOUNCEMENT: u64 = 1024;

enum Input {
    Message(SwitchId, Packet),
    Lost(SwitchId, anyhow::Error),
    Announcement(Announcement),
    Rates(Vec<(Hop, Option<Rate>)>),
    WhenReady(oneshot::Sender<()>),
    History(oneshot::Sender<History>),
    Recent(oneshot::Sender<Vec<Placement>>),
}

/// A handle on a running controller, for threads outside its runtime.
pub struct Controller(mpsc::Sender<Input>);

impl Controller {
    /// Returns the handle, and the loop for the caller to run on a thread of its own.
    /// `switches` are connections in the order of the engine's map; agents connect to `agents`.
    pub fn prepare(
        engine: Engine,
        switches: Vec<blocking::UnixStream>,
        agents: blocking::UnixListener,
    ) -> (Self, impl FnOnce() -> Result<()> + Send) {
        let (events, inbox) = mpsc::channel(QUEUED_EVENTS);
        (Self(events.clone()), move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            runtime.block_on(async {
                agents.set_nonblocking(true)?;
                tokio::spawn(accept_agents(
                    UnixListener::from_std(agents)?,
                    events.clone(),
                ));
                let open = |(index, stream)| open_session(SwitchId(index), stream, events.clone());
                let outputs = switches
                    .into_iter()
                    .enumerate()
                    .map(open)
                    .collect::<Result<_>>()?;
                serve(engine, inbox, outputs).await
            })
        })
    }

    fn ask<T>(&self, event: impl FnOnce(oneshot::Sender<T>) -> Input) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.0
            .blocking_send(event(answer))
            .ok()
            .context("the controller has stopped")?;
        answered
            .blocking_recv()
            .context("the controller has stopped")
    }

    /// Returns once every switch forwards.
    pub fn wait_until_ready(&self) -> Result<()> {
        self.ask(Input::WhenReady)
    }

    /// See [`Engine::state_rates`].
    pub fn state_rates(&self, rates: Vec<(Hop, Option<Rate>)>) -> Result<()> {
        self.0
            .blocking_send(Input::Rates(rates))
            .ok()
            .context("the controller has stopped")
    }

    /// See [`Engine::take_recent`].
    pub fn take_recent(&self) -> Result<Vec<Placement>> {
        self.ask(Input::Recent)
    }

    /// What has happened since this was first called.
    pub fn history(&self) -> Result<History> {
        self.ask(Input::History)
    }
}

async fn serve(
    mut engine: Engine,
    mut inbox: mpsc::Receiver<Input>,
    outputs: Vec<Output>,
) -> Result<()> {
    let (mut batch, mut waiting) = (Vec::new(), Vec::new());

    loop {
        for (switch, packet) in engine.step(Moment::now()) {
            outputs[switch.0].send(&packet);
        }
        if let Some(why) = engine.failure() {
            bail!("{why}");
        }
        tokio::select! {
            _ = inbox.recv_many(&mut batch, QUEUED_EVENTS) => {}
            () = tokio::time::sleep(engine.next_step().since(Moment::now())) => {}
        }
        for event in batch.drain(..) {
            match event {
                Input::Message(switch, packet) => {
                    match engine.on_message(switch, packet, Moment::now()) {
                        Ok(()) => {}
                        // Users may edit the tables by hand, which must not end their lab.
                        Err(code) if engine.is_ready() => {
                            tracing::warn!(switch = switch.0 + 1, %code, "a switch refused a message");
                        }
                        Err(code) => {
                            bail!("switch {} refused its set-up with {code}", switch.0 + 1)
                        }
                    }
                }
                Input::Lost(switch, why) => {
                    return Err(why.context(format!("lost switch {}", switch.0 + 1)));
                }
                Input::Announcement(announcement) => {
                    tracing::debug!(?announcement, "an agent has announced a flow");
                    engine.on_announcement(announcement, Moment::now())
                }
                Input::Rates(rates) => engine.state_rates(&rates),
                Input::WhenReady(answer) => waiting.push(answer),
                Input::Recent(answer) => drop(answer.send(engine.take_recent())),
                Input::History(answer) => {
                    engine.start_history();
                    let _ = answer.send(engine.history().cloned().unwrap_or_default());
                }
            }
        }
        if engine.is_ready() {
            for answer in waiting.drain(..) {
                let _ = answer.send(());
            }
        }
    }
}

fn open_session(
    switch: SwitchId,
    stream: blocking::UnixStream,
    events: mpsc::Sender<Input>,
) -> Result<Output> {
    stream.set_nonblocking(true)?;
    let wrap = move |packet| Input::Message(switch, packet);
    let (output, task) = session::open(UnixStream::from_std(stream)?, events.clone(), wrap);
    tokio::spawn(async move {
        if let Err(why) = task.await {
            let _ = events.send(Input::Lost(switch, why)).await;
        }
    });
    Ok(output)
}

async fn accept_agents(listener: UnixListener, events: mpsc::Sender<Input>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(read_agent(stream, events.clone()))),
            // Out of descriptors, most likely.
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
        }
    }
}

/// An agent that sends anything but announcements is cut off, and the policy does without it.
async fn read_agent(stream: UnixStream, events: mpsc::Sender<Input>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut line = String::new();
        (&mut reader)
            .take(LONGEST_ANNOUNCEMENT)
            .read_line(&mut line)
            .await
            .ok()?;
        events
            .send(Input::Announcement(serde_json::from_str(&line).ok()?))
            .await
            .ok()?;
    }
}
