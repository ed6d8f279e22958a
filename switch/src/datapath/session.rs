//! The switch's end of one OpenFlow connection. It never blocks and its memory is bounded, so no
//! peer can hold up forwarding or another session.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use testbed_openflow::{ErrorCode, Failure, Framer, Hello, Message, Packet, Refusal};

use super::wiretap::Wiretap;

/// Past this much unsent output, requests are left unread and packet-ins are dropped.
const BACKLOG_LIMIT: usize = 1 << 20;
/// Notices that must not be lost still queue. A peer this far behind is given up.
const HOPELESS_BACKLOG: usize = 64 << 20;

pub(super) struct Session {
    pub switch: usize,
    number: u64,
    pub stream: UnixStream,
    framer: Framer,
    outbox: Vec<u8>,
    greeted: bool,
}

impl Session {
    pub fn new(
        switch: usize,
        number: u64,
        stream: UnixStream,
        tap: &mut Wiretap,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (framer, outbox) = Default::default();
        let mut session = Self {
            switch,
            number,
            stream,
            framer,
            outbox,
            greeted: false,
        };
        session.queue(
            tap,
            Packet {
                xid: 0,
                message: Message::Hello(Hello::OURS),
            },
        );
        Ok(session)
    }

    fn queue(&mut self, tap: &mut Wiretap, packet: Packet) {
        let start = self.outbox.len();
        // Only a packet-in of a frame near 64 KiB can be too long, and that one has to be dropped.
        let _ = packet.emit(&mut self.outbox);
        tap.record(self.switch, self.number, false, &self.outbox[start..]);
    }

    /// False if the message had to be dropped.
    pub fn notify(&mut self, message: &Message, tap: &mut Wiretap) -> bool {
        let fits = !(self.is_backlogged() && matches!(message, Message::PacketIn(_)));
        if self.greeted && fits {
            self.queue(
                tap,
                Packet {
                    xid: 0,
                    message: message.clone(),
                },
            );
        }
        fits
    }

    /// Says why the session ends.
    fn refuse(&mut self, code: ErrorCode, why: &str, tap: &mut Wiretap) -> io::Error {
        self.queue(
            tap,
            Packet {
                xid: 0,
                message: Message::Error(Failure {
                    code,
                    data: why.into(),
                }),
            },
        );
        io::Error::other(why)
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
        tap: &mut Wiretap,
        mut handle: impl FnMut(Message) -> Result<Vec<Message>, Refusal>,
    ) -> io::Result<()> {
        self.answer(tap, &mut handle)?;
        if self.is_backlogged() {
            return Ok(());
        }
        match self.stream.read(buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.framer.push(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        self.answer(tap, &mut handle)
    }

    fn answer(
        &mut self,
        tap: &mut Wiretap,
        handle: &mut impl FnMut(Message) -> Result<Vec<Message>, Refusal>,
    ) -> io::Result<()> {
        while !self.is_backlogged()
            && let Some(raw) = self
                .framer
                .pop()
                .map_err(|_| self.refuse(ErrorCode::BAD_LENGTH, "shorter than a header", tap))?
        {
            tap.record(self.switch, self.number, true, &raw);
            let parsed = Packet::parse(&raw);
            if !self.greeted {
                self.greeted = matches!(
                    parsed,
                    Ok(Packet { message: Message::Hello(hello), .. }) if hello.is_compatible()
                );
                if !self.greeted {
                    return Err(self.refuse(
                        ErrorCode::HELLO_INCOMPATIBLE,
                        "OpenFlow 1.3 only",
                        tap,
                    ));
                }
                continue;
            }
            match parsed.and_then(|packet| Ok((packet.xid, handle(packet.message)?))) {
                Ok((xid, replies)) => {
                    replies
                        .into_iter()
                        .for_each(|message| self.queue(tap, Packet { xid, message }));
                }
                Err(refusal) => self.queue(tap, Packet::error_for(&raw, refusal.code)),
            }
        }
        Ok(())
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.outbox.is_empty() {
            return Ok(());
        }
        match self.stream.write(&self.outbox) {
            Ok(count) => drop(self.outbox.drain(..count)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        match self.outbox.len() {
            0 => self.outbox.shrink_to(4096),
            HOPELESS_BACKLOG.. => return Err(ErrorKind::TimedOut.into()),
            _ => {}
        }
        Ok(())
    }
}
