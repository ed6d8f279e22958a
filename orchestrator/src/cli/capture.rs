//! `capture`. The file is opened here, with the caller's rights, and written by the supervisor.

use std::fs::File;
use std::io::{IsTerminal, stdout};
use std::net::Shutdown;
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use testbed_labfile::{BadInput, RealLab};
use testbed_runtime::client::Client;
use testbed_runtime::linux::signals::{self, CutOnInterrupt};
use testbed_runtime::protocol::{Captured, Tap};

use super::Exit;
use super::arguments::live::Capture;
use super::output::{Format, counted, log};

fn choose_tap(lab: &RealLab, capture: &Capture) -> Result<(Tap, String), BadInput> {
    if capture.openflow && lab.switch == testbed_labfile::SwitchKind::Ovs {
        return Err(BadInput(
            "under Open vSwitch, use `testbed exec s1 -- ovs-ofctl snoop s1`".into(),
        ));
    }
    let Some(name) = capture.a.as_deref().filter(|_| !capture.openflow) else {
        let switch = capture
            .a
            .as_deref()
            .map(|name| lab.switch(name))
            .transpose()?;
        return Ok((Tap::OpenFlow(switch), "OpenFlow".into()));
    };
    let near = lab.node(name)?;
    let links: Vec<_> = match &capture.b {
        Some(far) => lab
            .links_between(near, lab.node(far)?)?
            .into_iter()
            .map(|(id, reversed)| (id, reversed.into()))
            .collect(),
        None => lab.links_of(near).collect(),
    };
    match links[..] {
        [] => Err(BadInput(format!("{name} has no link"))),
        [(id, end), _, ..] if capture.b.is_none() => {
            let far = lab.name_of(lab.links[id.0].ends[1 - end]);
            Err(BadInput(format!(
                "{name} has several links; name the other end, as in `capture {name} {far}`"
            )))
        }
        [(id, end), ref parallel @ ..] => {
            let which = if parallel.is_empty() {
                ""
            } else {
                "the first link "
            };
            Ok((
                Tap::Link(id, end),
                format!("{which}{} at {name}", lab.link_name(id)),
            ))
        }
    }
}

pub(super) fn record(client: &Client, capture: &Capture, format: Format) -> Result<Exit> {
    let (tap, what) = choose_tap(&client.describe()?.lab, capture)?;
    let path = capture.out.as_ref().filter(|path| path.as_os_str() != "-");
    let file = match path {
        Some(path) => File::create(path).with_context(|| format!("create {}", path.display()))?,
        None if stdout().is_terminal() || format.json => {
            bail!(BadInput(
                "a capture is binary; add -w FILE, or pipe it to `tshark -r -`".into()
            ));
        }
        None => stdout().as_fd().try_clone_to_owned()?.into(),
    };
    let running = client.capture(tap, capture.count, &file)?;
    signals::catch_once(&[Signal::SIGINT, Signal::SIGTERM])?;
    let _stops_at_interrupt = CutOnInterrupt::new(running.stopper()?);
    if let Some(time) = capture.time {
        let socket = running.stopper()?;
        std::thread::Builder::new().spawn(move || {
            std::thread::sleep(time);
            socket.shutdown(Shutdown::Write)
        })?;
    }
    log(&format!("capturing {what}"));
    let captured: Captured = running.wait()?;
    let missed = (captured.missed > 0)
        .then(|| format!("; {} more came too fast to be written", captured.missed));
    let summary = format!(
        "captured {}{}",
        counted(captured.packets as usize, "packet"),
        missed.unwrap_or_default()
    );
    if path.is_none() {
        log(&summary);
        return Ok(Exit::DONE);
    }
    format.print(&captured, || summary)
}
