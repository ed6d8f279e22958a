//! A blocking rtnetlink socket that sends requests in batches. It stays in the namespace in which
//! it was opened.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use rtnetlink::packet_core::{
    ErrorMessage, NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::sys::Socket;
use rtnetlink::sys::protocols::NETLINK_ROUTE;

/// Requests in one write. Their acknowledgements must all fit the socket's buffer.
const BATCH: usize = 64;
const HEADER_BYTES: usize = 16;
/// Each message of a datagram starts at a multiple of this many bytes.
const ALIGNMENT: usize = 4;
const LARGEST_DATAGRAM: usize = 32 << 10;
/// The attribute of an error that has the kernel's own words.
const NLMSGERR_ATTR_MSG: u16 = 1;

pub struct Change {
    /// Completes "cannot …" if the kernel refuses.
    pub what: String,
    pub message: Message,
    pub flags: u16,
}

pub struct Netlink(Socket);

impl Netlink {
    pub fn open() -> Result<Self> {
        let mut socket = Socket::new(NETLINK_ROUTE).context("open a netlink socket")?;
        socket.bind_auto()?;
        socket.set_cap_ack(true)?;
        socket.set_ext_ack(true)?;
        Ok(Self(socket))
    }

    /// Makes this a socket that only listens to a multicast group, and never blocks.
    pub fn subscribe(&self, group: u32) -> Result<()> {
        self.0.add_membership(group)?;
        Ok(self.0.set_non_blocking(true)?)
    }

    /// Applies the changes in order, and fails with the first that is refused.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        let mut changes = changes.into_iter().peekable();
        while changes.peek().is_some() {
            self.apply_batch(changes.by_ref().take(BATCH))?;
        }
        Ok(())
    }

    fn apply_batch(&mut self, changes: impl Iterator<Item = Change>) -> Result<()> {
        let mut descriptions = Vec::new();
        let mut requests = Vec::new();
        for change in changes {
            descriptions.push(change.what);
            requests.push((change.message, change.flags | NLM_F_ACK));
        }
        self.send(requests)?;
        // Every answer is read, even after a refusal, or the next caller would get the rest.
        let mut outcome = Ok(());
        for what in descriptions {
            let answer = self.receive()?.pop();
            if let Some(NetlinkPayload::Error(error)) = answer
                && outcome.is_ok()
            {
                outcome = check(&error).with_context(|| format!("cannot {what}"));
            }
        }
        outcome
    }

    pub fn dump(&mut self, request: Message) -> Result<Vec<Message>> {
        self.send([(request, NLM_F_DUMP)])?;
        let mut entries = Vec::new();
        loop {
            for payload in self.receive()? {
                match payload {
                    NetlinkPayload::InnerMessage(entry) => entries.push(entry),
                    NetlinkPayload::Error(error) => return check(&error).map(|()| entries),
                    _ => return Ok(entries),
                }
            }
        }
    }

    pub fn send(&self, requests: impl IntoIterator<Item = (Message, u16)>) -> Result<()> {
        let mut bytes = Vec::new();
        for (message, flags) in requests {
            let mut request = NetlinkMessage::from(message);
            request.header.flags = NLM_F_REQUEST | flags;
            request.finalize();
            let start = bytes.len();
            bytes.resize(start + request.buffer_len().next_multiple_of(ALIGNMENT), 0);
            request.serialize(&mut bytes[start..]);
        }
        self.0.send(&bytes, 0).context("send a netlink request")?;
        Ok(())
    }

    /// The messages of one datagram.
    pub fn receive(&self) -> Result<Vec<NetlinkPayload<Message>>> {
        let mut datagram = Vec::with_capacity(LARGEST_DATAGRAM);
        self.0
            .recv(&mut datagram, 0)
            .context("read a netlink answer")?;
        let mut rest = &datagram[..];
        let mut payloads = Vec::new();
        while !rest.is_empty() {
            let message = NetlinkMessage::<Message>::deserialize(rest)?;
            let length = (message.header.length as usize).next_multiple_of(ALIGNMENT);
            rest = rest.get(length..).unwrap_or_default();
            payloads.push(message.payload);
        }
        Ok(payloads)
    }
}

impl AsFd for Netlink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// An error message without a code is an acknowledgement.
fn check(answer: &ErrorMessage) -> Result<()> {
    let Some(code) = answer.code else {
        return Ok(());
    };
    let error = anyhow!(Errno::from_raw(-code.get()));
    match kernel_explanation(answer) {
        Some(text) => Err(error.context(text)),
        None => Err(error),
    }
}

/// The request's header comes back first. The kernel's own words, if any, are the next attribute.
fn kernel_explanation(answer: &ErrorMessage) -> Option<String> {
    let attribute = answer.header.get(HEADER_BYTES..)?;
    let (_length, rest) = attribute.split_first_chunk::<2>()?;
    let (kind, value) = rest.split_first_chunk::<2>()?;
    if u16::from_ne_bytes(*kind) != NLMSGERR_ATTR_MSG {
        return None;
    }
    let text = value.split(|&byte| byte == 0).next().unwrap_or_default();
    Some(String::from_utf8_lossy(text).into_owned())
}
