//! `capture`. The file is opened here, with the caller's rights, and written by the supervisor.

use std::fs::File;
use std::io::{IsTerminal, stdout};
use std::net::Shutdown;
use std::os::fd::AsFd;

use anyhow::{Result, bail};
use nix::sys::signal::Signal;
use testbed_labfile::{BadInput, RealLab, SwitchKind};
use testbed_results::output::{Kind, Output, is_stdout};
use testbed_runtime::linux::signals::{self, CutOnInterrupt};
use testbed_runtime::protocol::Tap;

use super::arguments::live::Capture;
use super::exit::Exit;
use super::output::{Format, inform, note};
use super::words::counted;

pub(super) fn record(capture: &Capture, format: Format) -> Result<Exit> {
    let output = match &capture.out {
        Some(path) if !is_stdout(path) => Some(Output::check(path, Kind::Capture)?),
        _ => None,
    };
    let client = capture.target.find()?;
    let lab = client.describe()?.lab;
    let (tap, what) = match &capture.a {
        Some(near) if !capture.openflow => link_tap(&lab, near, capture.b.as_deref())?,
        switch => (openflow_tap(&lab, switch.as_deref())?, "OpenFlow".into()),
    };

    let running = if let Some(output) = &output {
        let opened = output.open()?;
        let running = client.capture(tap, capture.count, opened.file())?;
        // An earlier capture gives way only now that this one has started.
        opened.publish()?;
        running
    } else {
        client.capture(tap, capture.count, &binary_stdout(format)?)?
    };

    signals::catch_once(&[Signal::SIGINT, Signal::SIGTERM])?;
    let _stops_at_interrupt = CutOnInterrupt::new(running.stopper()?);
    if let Some(time) = capture.time {
        let stopper = running.stopper()?;
        std::thread::Builder::new().spawn(move || {
            std::thread::sleep(time);
            stopper.shutdown(Shutdown::Write)
        })?;
    }
    inform(&format!("capturing {what}"));
    if output.as_ref().is_some_and(Output::replaces) {
        note("replaced the earlier capture in that file");
    }
    let captured = running.wait()?;

    let mut summary = format!("captured {}", counted(captured.packets as usize, "packet"));
    if captured.missed > 0 {
        summary += &format!("; {} more came too fast to be written", captured.missed);
    }
    if output.is_some() {
        format.print(&captured, &summary)?;
    } else {
        inform(&summary);
    }
    Ok(Exit::DONE)
}

fn binary_stdout(format: Format) -> Result<File> {
    if format.json {
        bail!(BadInput(
            "--json needs stdout for itself; add -w FILE".into()
        ));
    }
    if stdout().is_terminal() {
        bail!(BadInput(
            "a capture is binary; add -w FILE, or pipe it to `tshark -r -`".into()
        ));
    }
    Ok(stdout().as_fd().try_clone_to_owned()?.into())
}

fn openflow_tap(lab: &RealLab, switch: Option<&str>) -> Result<Tap, BadInput> {
    if lab.switch == SwitchKind::Ovs {
        return Err(BadInput(
            "under Open vSwitch, use `testbed exec s1 -- ovs-ofctl snoop s1`".into(),
        ));
    }
    let switch = switch.map(|name| lab.switch(name)).transpose()?;
    Ok(Tap::OpenFlow(switch))
}

/// Returns the tap at the `near` end of a link, and that place in words.
fn link_tap(lab: &RealLab, near: &str, far: Option<&str>) -> Result<(Tap, String), BadInput> {
    let near_node = lab.node(near)?;
    let mut links = Vec::new();
    if let Some(far) = far {
        for (link, is_reversed) in lab.links_between(near_node, lab.node(far)?)? {
            links.push((link, usize::from(is_reversed)));
        }
    } else {
        links.extend(lab.links_of(near_node));
    }

    let Some(&(link, end)) = links.first() else {
        return Err(BadInput(format!("{near} has no link")));
    };
    let place = format!("{} at {near}", lab.link_name(link));
    if links.len() == 1 {
        return Ok((Tap::Link(link, end), place));
    }
    if far.is_some() {
        return Ok((Tap::Link(link, end), format!("the first link {place}")));
    }
    let far = lab.name_of(lab.links[link.0].ends[1 - end]);
    Err(BadInput(format!(
        "{near} has several links; name the other end, as in `capture {near} {far}`"
    )))
}
