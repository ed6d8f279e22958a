//! The OpenFlow connections of all switches: it accepts them, serves them, and closes them.
//!
//! Epoll names each socket by a token. The upper bits are the switch's index. The lower bits are
//! zero for the switch's listener, and otherwise the number of a session.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::os::unix::net::UnixListener;

use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use testbed_openflow::{Message, Refusal};
use testbed_units::Moment;

use super::fabric::{Fabric, Notice};
use super::message_tap::MessageTap;
use super::session::{Session, Version};
use crate::pipeline::Roles;

const MAX_SESSIONS_PER_SWITCH: usize = 32;
const READ_BUFFER_BYTES: usize = 1 << 16;
const SESSION_BITS: u32 = 40;

fn listener_token(switch: usize) -> u64 {
    (switch as u64) << SESSION_BITS
}

fn tokens_of(switch: usize) -> Range<u64> {
    listener_token(switch)..listener_token(switch + 1)
}

fn switch_of(token: u64) -> usize {
    (token >> SESSION_BITS) as usize
}

struct Connection {
    session: Session,
    /// What epoll has been told to wait for.
    interest: EpollFlags,
}

impl Connection {
    /// Writes what the socket takes, and tells epoll what to wait for next. Returns false if the
    /// connection has failed.
    fn flush(&mut self, token: u64, epoll: &Epoll) -> bool {
        let session = &mut self.session;
        // A backlogged session may hold unanswered requests, so it is woken once it is writable.
        let was_backlogged = session.is_backlogged();
        let is_flushed = session.flush().is_ok();
        let mut interest = EpollFlags::empty();
        interest.set(EpollFlags::EPOLLIN, !session.is_backlogged());
        interest.set(EpollFlags::EPOLLOUT, session.has_output() || was_backlogged);
        if interest != self.interest {
            self.interest = interest;
            let mut registration = EpollEvent::new(interest, token);
            if epoll.modify(&session.stream, &mut registration).is_err() {
                return false;
            }
        }
        is_flushed
    }
}

pub(super) struct Controllers {
    pub tap: MessageTap,
    listeners: BTreeMap<u64, UnixListener>,
    /// The listeners that epoll ignores for now, because they could not accept a caller.
    paused_listeners: BTreeSet<u64>,
    connections: BTreeMap<u64, Connection>,
    last_session_number: u64,
    /// Each switch's roles, in which a session is named by its token.
    roles: BTreeMap<usize, Roles>,
    /// The sessions that may have output, or whose interest may have changed.
    to_flush: BTreeSet<u64>,
    /// The sessions that are closed after their next flush.
    ended: BTreeSet<u64>,
    read_buffer: Vec<u8>,
    /// For each switch, the session that was the first to change it.
    first_writers: BTreeMap<usize, u64>,
    /// The switches that a further session has changed, and when that first happened.
    pub second_writes: BTreeMap<usize, Moment>,
}

impl Controllers {
    pub fn new() -> Self {
        Self {
            tap: MessageTap::default(),
            listeners: BTreeMap::new(),
            paused_listeners: BTreeSet::new(),
            connections: BTreeMap::new(),
            last_session_number: 0,
            roles: BTreeMap::new(),
            to_flush: BTreeSet::new(),
            ended: BTreeSet::new(),
            read_buffer: vec![0; READ_BUFFER_BYTES],
            first_writers: BTreeMap::new(),
            second_writes: BTreeMap::new(),
        }
    }

    pub fn add_listener(
        &mut self,
        switch: usize,
        listener: UnixListener,
        epoll: &Epoll,
    ) -> io::Result<()> {
        let token = listener_token(switch);
        listener.set_nonblocking(true)?;
        epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, token))?;
        self.listeners.insert(token, listener);
        Ok(())
    }

    /// Closes the listener and the sessions of a switch that is gone.
    pub fn remove_switch(&mut self, switch: usize, epoll: &Epoll) {
        if let Some(listener) = self.listeners.remove(&listener_token(switch)) {
            let _ = epoll.delete(&listener);
        }
        self.paused_listeners.remove(&listener_token(switch));
        let sessions = self.connections.range(tokens_of(switch));
        let tokens: Vec<u64> = sessions.map(|(&token, _)| token).collect();
        for token in tokens {
            self.close(token, epoll);
        }
        self.roles.remove(&switch);
    }

    /// Serves the listener or session that epoll has reported as ready.
    pub fn serve(&mut self, token: u64, epoll: &Epoll, fabric: &mut Fabric, now: Moment) {
        if self.listeners.contains_key(&token) {
            self.serve_listener(token, epoll);
            return;
        }
        if self.serve_session(token, fabric, now).is_err() {
            self.ended.insert(token);
        }
        self.to_flush.insert(token);
    }

    /// An error ends the session.
    fn serve_session(&mut self, token: u64, fabric: &mut Fabric, now: Moment) -> io::Result<()> {
        // An earlier backlog may have left requests that were read but not answered.
        self.answer_requests(token, fabric, now)?;
        if let Some(Connection { session, .. }) = self.connections.get_mut(&token)
            && !session.is_backlogged()
        {
            session.read(&mut self.read_buffer)?;
        }
        self.answer_requests(token, fabric, now)
    }

    fn answer_requests(&mut self, token: u64, fabric: &mut Fabric, now: Moment) -> io::Result<()> {
        while let Some(Connection { session, .. }) = self.connections.get_mut(&token)
            && let Some((version, request)) = session.next_request(&mut self.tap)?
        {
            if version == Version::V1_0 {
                fabric.report_unmatched(switch_of(token), true);
            }
            let mut extensions = session.extensions;
            let replies = version.answer(&request, &mut extensions, &mut |message| {
                self.handle(token, message, fabric, now)
            });
            if let Some(Connection { session, .. }) = self.connections.get_mut(&token) {
                session.extensions = extensions;
            }
            if replies.is_empty() {
                continue;
            }
            // A barrier's reply must follow all that earlier messages have caused (section 6.2).
            self.queue_notices(fabric);
            if let Some(Connection { session, .. }) = self.connections.get_mut(&token) {
                session.queue_all(replies, &mut self.tap);
            }
        }
        Ok(())
    }

    fn handle(
        &mut self,
        token: u64,
        message: Message,
        fabric: &mut Fabric,
        now: Moment,
    ) -> Result<Vec<Message>, Refusal> {
        let switch = switch_of(token);
        let roles = self.roles.entry(switch).or_default();
        roles.handle(token, message, |allowed| {
            let is_change = allowed.changes_forwarding();
            let replies = fabric.handle(switch, allowed, now)?;
            if is_change && *self.first_writers.entry(switch).or_insert(token) != token {
                self.second_writes.entry(switch).or_insert(now);
            }
            Ok(replies)
        })
    }

    /// A caller for whom there is no descriptor must not end the switches. It stays in the
    /// listener's queue, so epoll would report the listener again at once.
    fn serve_listener(&mut self, token: u64, epoll: &Epoll) {
        if let Err(error) = self.accept(token, epoll)
            && error.kind() != io::ErrorKind::WouldBlock
            && self
                .set_listener_interest(token, EpollFlags::empty(), epoll)
                .is_ok()
        {
            self.paused_listeners.insert(token);
        }
    }

    /// Gives the listeners that could not accept a caller another try.
    pub fn resume_listeners(&mut self, epoll: &Epoll) -> io::Result<()> {
        while let Some(token) = self.paused_listeners.pop_first() {
            self.set_listener_interest(token, EpollFlags::EPOLLIN, epoll)?;
        }
        Ok(())
    }

    fn set_listener_interest(
        &self,
        token: u64,
        interest: EpollFlags,
        epoll: &Epoll,
    ) -> nix::Result<()> {
        epoll.modify(
            &self.listeners[&token],
            &mut EpollEvent::new(interest, token),
        )
    }

    fn accept(&mut self, listener: u64, epoll: &Epoll) -> io::Result<()> {
        let switch = switch_of(listener);
        let (stream, _) = self.listeners[&listener].accept()?;
        if self.connections.range(tokens_of(switch)).count() >= MAX_SESSIONS_PER_SWITCH {
            return Ok(());
        }
        self.last_session_number += 1;
        let number = self.last_session_number;
        let token = listener + number;
        let interest = EpollFlags::EPOLLIN;
        epoll.add(&stream, EpollEvent::new(interest, token))?;
        let session = Session::new(switch, number, stream, &mut self.tap)?;
        let connection = Connection { session, interest };
        self.connections.insert(token, connection);
        self.to_flush.insert(token);
        Ok(())
    }

    /// Hands each of the fabric's notices to the sessions that want it.
    pub fn queue_notices(&mut self, fabric: &mut Fabric) {
        for Notice { switch, message } in fabric.notices.drain(..) {
            let roles = self.roles.entry(switch).or_default();
            let mut was_wanted = false;
            let mut was_taken = false;
            for (&token, connection) in self.connections.range_mut(tokens_of(switch)) {
                if roles.wants(token, &message) {
                    was_wanted = true;
                    was_taken |= connection.session.notify(&message, &mut self.tap);
                    self.to_flush.insert(token);
                }
            }
            if was_wanted && !was_taken {
                fabric.packet_ins_lost += 1;
            }
        }
    }

    /// Sends what the sessions have queued, and closes those that have ended or failed.
    pub fn flush(&mut self, epoll: &Epoll, fabric: &mut Fabric) {
        while let Some(token) = self.to_flush.pop_first() {
            let Some(connection) = self.connections.get_mut(&token) else {
                continue;
            };
            let is_working = connection.flush(token, epoll);
            let has_ended = self.ended.remove(&token);
            if has_ended || !is_working {
                self.close(token, epoll);
                let switch = switch_of(token);
                fabric.report_unmatched(switch, self.has_session_of(Version::V1_0, switch));
            }
        }
    }

    fn has_session_of(&self, version: Version, switch: usize) -> bool {
        let mut sessions = self.connections.range(tokens_of(switch));
        sessions.any(|(_, connection)| connection.session.version == Some(version))
    }

    fn close(&mut self, token: u64, epoll: &Epoll) {
        let Some(Connection { session, .. }) = self.connections.remove(&token) else {
            return;
        };
        // A child between fork and exec may share the socket, so closing it is not enough.
        let _ = epoll.delete(&session.stream);
        self.roles.entry(session.switch).or_default().forget(token);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use nix::sys::epoll::{EpollCreateFlags, EpollTimeout};

    use super::*;

    fn is_anything_ready(epoll: &Epoll) -> bool {
        let mut ready = [EpollEvent::empty()];
        epoll.wait(&mut ready, EpollTimeout::ZERO).unwrap() > 0
    }

    #[test]
    fn a_listener_that_cannot_accept_is_left_alone_until_it_is_resumed() {
        // Like a listener in a process without descriptors, this is readable and fails to accept.
        let (socket, mut peer) = UnixStream::pair().unwrap();
        peer.write_all(b"x").unwrap();
        let mut controllers = Controllers::new();
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
        let listener = UnixListener::from(OwnedFd::from(socket));
        controllers.add_listener(0, listener, &epoll).unwrap();
        assert!(is_anything_ready(&epoll));

        controllers.serve_listener(listener_token(0), &epoll);
        assert!(!is_anything_ready(&epoll));
        controllers.resume_listeners(&epoll).unwrap();
        assert!(is_anything_ready(&epoll));
    }
}
