//! The switch's end of one OpenFlow connection. It never blocks and its memory is bounded, so no
//! peer can hold up forwarding or another session.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use bytes::Bytes;
use testbed_openflow::{
    Envelope, ErrorCode, ErrorMessage, Framer, Hello, Message, PacketIn, Refusal, v1_0,
};

use super::message_tap::{Direction, MessageTap};

/// Past this much unsent output, requests are left unread and packet-ins are dropped.
const BACKLOG_LIMIT: usize = 1 << 20;
/// Notices that must not be lost queue even past that limit. A peer this far behind is given up.
const DISCONNECT_BACKLOG: usize = 64 << 20;
/// An empty outbox keeps this much of its memory.
const IDLE_OUTBOX_BYTES: usize = 4096;

/// The version of OpenFlow on which the two ends have agreed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1_0,
    V1_3,
}

impl Version {
    /// Has `handle` carry out a request, and returns the bytes of each reply.
    pub fn answer(
        self,
        request: &[u8],
        extensions: &mut v1_0::Extensions,
        handle: &mut dyn FnMut(Message) -> Result<Vec<Message>, Refusal>,
    ) -> Vec<Vec<u8>> {
        if self == Self::V1_0 {
            return v1_0::answer(request, extensions, handle);
        }
        let replies = replies_to(request, handle).unwrap_or_else(|refusal| {
            // OpenFlow's error has only a code, so the log is the one place for the reason.
            tracing::info!("a switch refused a message: {refusal}");
            vec![Envelope::error_for(request, refusal.code)]
        });
        replies.iter().filter_map(to_bytes).collect()
    }

    /// `None` if a controller of this version is not to hear of it.
    fn notice(self, message: &Message) -> Option<Vec<u8>> {
        match (self, message) {
            (Self::V1_0, _) => v1_0::notice(message),
            (Self::V1_3, Message::PacketIn(packet)) if packet.table == PacketIn::UNMATCHED => None,
            (Self::V1_3, _) => unrequested(message.clone()),
        }
    }
}

fn replies_to(
    request: &[u8],
    handle: &mut dyn FnMut(Message) -> Result<Vec<Message>, Refusal>,
) -> Result<Vec<Envelope>, Refusal> {
    let Envelope { xid, message } = Envelope::parse(request)?;
    // OpenFlow 1.0 has no such rule, so this is not left to the switch.
    if let Message::FlowMod(change) = &message {
        change.check_consistency()?;
    }
    let replies = handle(message)?.into_iter();
    Ok(replies.map(|message| Envelope { xid, message }).collect())
}

/// Only a packet-in of a frame near 64 KiB can be too long, and that one has to be dropped.
fn to_bytes(envelope: &Envelope) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    envelope.emit(&mut bytes).ok()?;
    Some(bytes)
}

/// A message that answers no request, and so has no transaction id.
fn unrequested(message: Message) -> Option<Vec<u8>> {
    to_bytes(&Envelope { xid: 0, message })
}

pub(super) struct Session {
    pub switch: usize,
    number: u64,
    pub stream: UnixStream,
    framer: Framer,
    outbox: Vec<u8>,
    /// This is known once the peer's hello has come.
    pub version: Option<Version>,
    pub extensions: v1_0::Extensions,
}

impl Session {
    pub fn new(
        switch: usize,
        number: u64,
        stream: UnixStream,
        tap: &mut MessageTap,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let mut session = Self {
            switch,
            number,
            stream,
            framer: Framer::default(),
            outbox: Vec::new(),
            version: None,
            extensions: v1_0::Extensions::default(),
        };
        // Without a list of versions, the lower of the two headers' counts. Old controllers know
        // only that form.
        let hello = Message::Hello(Hello { versions: None });
        session.queue_all(unrequested(hello), tap);
        Ok(session)
    }

    pub fn queue_all(&mut self, messages: impl IntoIterator<Item = Vec<u8>>, tap: &mut MessageTap) {
        for bytes in messages {
            tap.record(self.switch, self.number, Direction::ToController, &bytes);
            self.outbox.extend(bytes);
        }
    }

    /// Returns false if the message had to be dropped for lack of room.
    pub fn notify(&mut self, message: &Message, tap: &mut MessageTap) -> bool {
        if self.is_backlogged() && matches!(message, Message::PacketIn(_)) {
            return false;
        }
        if let Some(version) = self.version {
            self.queue_all(version.notice(message), tap);
        }
        true
    }

    /// Tells the peer why the session ends, and returns the error that ends it.
    fn fail(&mut self, code: ErrorCode, why: &str, tap: &mut MessageTap) -> io::Error {
        let data = why.into();
        self.queue_all(
            unrequested(Message::Error(ErrorMessage { code, data })),
            tap,
        );
        io::Error::other(why)
    }

    pub fn is_backlogged(&self) -> bool {
        self.outbox.len() > BACKLOG_LIMIT
    }

    pub fn has_output(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Reads what has arrived. An error ends the session.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        match self.stream.read(buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.framer.push(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The next message that has been read, unless too much output is waiting. The hello is
    /// one of them. An error ends the session.
    pub fn next_request(&mut self, tap: &mut MessageTap) -> io::Result<Option<(Version, Bytes)>> {
        if self.is_backlogged() {
            return Ok(None);
        }
        let raw = match self.framer.pop() {
            Ok(Some(raw)) => raw,
            Ok(None) => return Ok(None),
            Err(_) => return Err(self.fail(ErrorCode::BAD_LENGTH, "shorter than a header", tap)),
        };
        tap.record(self.switch, self.number, Direction::ToSwitch, &raw);
        self.version = self.version.or_else(|| version_of_hello(&raw));
        match self.version {
            Some(version) => Ok(Some((version, raw))),
            None => Err(self.fail(
                ErrorCode::HELLO_INCOMPATIBLE,
                "OpenFlow 1.0 and 1.3 only",
                tap,
            )),
        }
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.outbox.is_empty() {
            return Ok(());
        }
        let written = match self.stream.write(&self.outbox) {
            Ok(count) => count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) => return Err(error),
        };
        self.outbox.drain(..written);
        if self.outbox.len() >= DISCONNECT_BACKLOG {
            return Err(ErrorKind::TimedOut.into());
        }
        if self.outbox.is_empty() {
            self.outbox.shrink_to(IDLE_OUTBOX_BYTES);
        }
        Ok(())
    }
}

/// Whether the built-in switch can talk to a controller that opens with this message.
pub fn is_compatible_hello(raw: &[u8]) -> bool {
    version_of_hello(raw).is_some()
}

fn version_of_hello(raw: &[u8]) -> Option<Version> {
    let Message::Hello(hello) = Envelope::parse(raw).ok()?.message else {
        return None;
    };
    if raw.first() == Some(&v1_0::VERSION) {
        return Some(Version::V1_0);
    }
    hello.is_compatible().then_some(Version::V1_3)
}
