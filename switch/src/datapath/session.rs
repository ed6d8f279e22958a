//! The switch's end of one OpenFlow connection. It never blocks and its memory is bounded, so no
//! peer can hold up forwarding or another session.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use testbed_openflow::{Envelope, ErrorCode, ErrorMessage, Framer, Hello, Message, Refusal};

use super::message_tap::{Direction, MessageTap};

/// Past this much unsent output, requests are left unread and packet-ins are dropped.
const BACKLOG_LIMIT: usize = 1 << 20;
/// Notices that must not be lost queue even past that limit. A peer this far behind is given up.
const DISCONNECT_BACKLOG: usize = 64 << 20;
/// An empty outbox keeps this much of its memory.
const IDLE_OUTBOX_BYTES: usize = 4096;

pub(super) struct Session {
    pub switch: usize,
    number: u64,
    pub stream: UnixStream,
    framer: Framer,
    outbox: Vec<u8>,
    has_received_hello: bool,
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
            has_received_hello: false,
        };
        session.queue_unrequested(Message::Hello(Hello::OURS), tap);
        Ok(session)
    }

    fn queue(&mut self, packet: Envelope, tap: &mut MessageTap) {
        let start = self.outbox.len();
        // Only a packet-in of a frame near 64 KiB can be too long, and that one has to be dropped.
        let _ = packet.emit(&mut self.outbox);
        let emitted = &self.outbox[start..];
        tap.record(self.switch, self.number, Direction::ToController, emitted);
    }

    /// Queues a message that answers no request, and so has no transaction id.
    fn queue_unrequested(&mut self, message: Message, tap: &mut MessageTap) {
        self.queue(Envelope { xid: 0, message }, tap);
    }

    /// Returns false if the message had to be dropped for lack of room.
    pub fn notify(&mut self, message: &Message, tap: &mut MessageTap) -> bool {
        if self.is_backlogged() && matches!(message, Message::PacketIn(_)) {
            return false;
        }
        if self.has_received_hello {
            self.queue_unrequested(message.clone(), tap);
        }
        true
    }

    /// Tells the peer why the session ends, and returns the error that ends it.
    fn fail(&mut self, code: ErrorCode, why: &str, tap: &mut MessageTap) -> io::Result<()> {
        let data = why.into();
        self.queue_unrequested(Message::Error(ErrorMessage { code, data }), tap);
        Err(io::Error::other(why))
    }

    pub fn is_backlogged(&self) -> bool {
        self.outbox.len() > BACKLOG_LIMIT
    }

    pub fn has_output(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Has `handle` answer what has arrived. An error ends the session.
    pub fn serve(
        &mut self,
        buffer: &mut [u8],
        tap: &mut MessageTap,
        mut handle: impl FnMut(Message) -> Result<Vec<Message>, Refusal>,
    ) -> io::Result<()> {
        // An earlier backlog may have left requests that were read but not answered.
        self.answer_buffered(tap, &mut handle)?;
        if self.is_backlogged() {
            return Ok(());
        }
        match self.stream.read(buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.framer.push(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        self.answer_buffered(tap, &mut handle)
    }

    fn answer_buffered(
        &mut self,
        tap: &mut MessageTap,
        handle: &mut impl FnMut(Message) -> Result<Vec<Message>, Refusal>,
    ) -> io::Result<()> {
        while !self.is_backlogged() {
            let raw = match self.framer.pop() {
                Ok(Some(raw)) => raw,
                Ok(None) => break,
                Err(_) => return self.fail(ErrorCode::BAD_LENGTH, "shorter than a header", tap),
            };
            tap.record(self.switch, self.number, Direction::ToSwitch, &raw);
            if self.has_received_hello {
                if let Err(refusal) = self.answer(&raw, tap, handle) {
                    // OpenFlow's error has only a code, so the log is the one place for the reason.
                    tracing::info!(datapath = self.switch + 1, "refused a message: {refusal}");
                    self.queue(Envelope::error_for(&raw, refusal.code), tap);
                }
            } else if is_compatible_hello(&raw) {
                self.has_received_hello = true;
            } else {
                return self.fail(ErrorCode::HELLO_INCOMPATIBLE, "OpenFlow 1.3 only", tap);
            }
        }
        Ok(())
    }

    fn answer(
        &mut self,
        raw: &[u8],
        tap: &mut MessageTap,
        handle: &mut impl FnMut(Message) -> Result<Vec<Message>, Refusal>,
    ) -> Result<(), Refusal> {
        let request = Envelope::parse(raw)?;
        let xid = request.xid;
        for message in handle(request.message)? {
            self.queue(Envelope { xid, message }, tap);
        }
        Ok(())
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

fn is_compatible_hello(raw: &[u8]) -> bool {
    match Envelope::parse(raw).map(|packet| packet.message) {
        Ok(Message::Hello(hello)) => hello.is_compatible(),
        _ => false,
    }
}
