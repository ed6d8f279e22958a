//! The one thread that serves frames, OpenFlow sessions and timers for all switches.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::EventFd;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use testbed_units::Moment;

use super::fabric::Fabric;
use super::session::Session;
use super::sockets::Receiver;
use super::wiretap::Wiretap;
use crate::frame::Frame;
use crate::pipeline::Roles;

/// Also the precision of rule timeouts.
const SWEEP_PERIOD: Duration = Duration::from_millis(250);
/// Frames handled before timers and sessions get their turn.
const FRAME_BATCH: usize = 64;
const MAX_SESSIONS_PER_SWITCH: usize = 32;

const FRAMES: u64 = u64::MAX;
const CALLS: u64 = u64::MAX - 1;
const TIMER: u64 = u64::MAX - 2;

pub(super) type Call = Box<dyn FnOnce(&mut EventLoop) + Send>;

/// A switch's sockets have tokens that start with its index: its listener's ends in 0.
fn first_token(switch: usize) -> u64 {
    (switch as u64) << 40
}

pub(super) struct EventLoop {
    pub fabric: Fabric,
    pub receiver: Receiver,
    pub wiretap: Wiretap,
    epoll: Epoll,
    timer: TimerFd,
    calls: mpsc::Receiver<Call>,
    wake: Arc<EventFd>,
    listeners: BTreeMap<u64, UnixListener>,
    sessions: BTreeMap<u64, (Session, EpollFlags)>,
    sessions_ever: u64,
    /// By switch, and within one by the sessions' tokens.
    roles: BTreeMap<usize, Roles>,
    /// Sessions that may have output, or whose interest may have changed.
    touched: BTreeSet<u64>,
    ended: BTreeSet<u64>,
    buffer: Vec<u8>,
}

impl EventLoop {
    pub fn new(
        fabric: Fabric,
        receiver: Receiver,
        listeners: Vec<(usize, UnixListener)>,
        calls: mpsc::Receiver<Call>,
        wake: Arc<EventFd>,
    ) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        epoll.add(&receiver, EpollEvent::new(EpollFlags::EPOLLIN, FRAMES))?;
        epoll.add(&*wake, EpollEvent::new(EpollFlags::EPOLLIN, CALLS))?;
        epoll.add(&timer, EpollEvent::new(EpollFlags::EPOLLIN, TIMER))?;
        let listeners: BTreeMap<_, _> = listeners
            .into_iter()
            .map(|(switch, listener)| (first_token(switch), listener))
            .collect();
        for (&token, listener) in &listeners {
            listener.set_nonblocking(true)?;
            epoll.add(listener, EpollEvent::new(EpollFlags::EPOLLIN, token))?;
        }
        Ok(Self {
            fabric,
            receiver,
            wiretap: Wiretap::default(),
            epoll,
            timer,
            calls,
            wake,
            listeners,
            sessions: BTreeMap::new(),
            sessions_ever: 0,
            roles: BTreeMap::new(),
            touched: BTreeSet::new(),
            ended: BTreeSet::new(),
            buffer: vec![0; 1 << 16],
        })
    }

    /// Returns only if the kernel fails it.
    pub fn run(mut self) -> io::Result<()> {
        let mut events = [EpollEvent::empty(); 64];
        let mut next_sweep = Moment::now() + SWEEP_PERIOD;
        let mut armed_for = Moment::ORIGIN;
        loop {
            let deadline = self
                .fabric
                .delay_line
                .next_due()
                .map_or(next_sweep, |due| due.min(next_sweep));
            if deadline != armed_for {
                // Setting the timer also clears its readiness.
                let at = Expiration::OneShot(deadline.since(Moment::ORIGIN).into());
                self.timer.set(at, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
                armed_for = deadline;
            }
            let ready = match self.epoll.wait(&mut events, EpollTimeout::NONE) {
                Err(Errno::EINTR) => 0,
                other => other?,
            };
            for event in &events[..ready] {
                self.dispatch(event.data())?;
            }
            let now = Moment::now();
            self.fabric.release_due(now);
            if now >= next_sweep {
                self.fabric.sweep(now);
                next_sweep = now + SWEEP_PERIOD;
            }
            // No reply leaves before this, so a barrier's answer means that the kernel agrees.
            self.fabric.settle(now);
            self.flush();
        }
    }

    fn dispatch(&mut self, token: u64) -> io::Result<()> {
        let now = Moment::now();
        match token {
            TIMER => {}
            FRAMES => {
                let wall_clock = SystemTime::now();
                let mut handle = |seen, device, frame: Frame<'_>| {
                    // Time spent in the ring is part of a link's delay, not an addition to it.
                    let waited = wall_clock.duration_since(seen).unwrap_or_default();
                    self.fabric.receive(
                        device,
                        frame,
                        Moment::ORIGIN + now.since(Moment::ORIGIN + waited),
                    );
                };
                for _ in 0..FRAME_BATCH {
                    if !self.receiver.receive(&mut handle) {
                        break;
                    }
                }
            }
            CALLS => {
                self.wake.read()?;
                while let Ok(call) = self.calls.try_recv() {
                    call(self);
                }
            }
            // A caller for whom there is no descriptor must not end the switches.
            _ if self.listeners.contains_key(&token) => drop(self.accept(token)),
            _ => {
                let Some((session, _)) = self.sessions.get_mut(&token) else {
                    return Ok(());
                };
                let switch = session.switch;
                let roles = self.roles.entry(switch).or_default();
                let handle = |message| {
                    roles.handle(token, message, |message| {
                        self.fabric.handle(switch, message, now)
                    })
                };
                if session
                    .serve(&mut self.buffer, &mut self.wiretap, handle)
                    .is_err()
                {
                    self.ended.insert(token);
                }
                self.touched.insert(token);
            }
        }
        Ok(())
    }

    fn accept(&mut self, listener: u64) -> io::Result<()> {
        let switch = (listener >> 40) as usize;
        let (stream, _) = self.listeners[&listener].accept()?;
        if self
            .sessions
            .range(listener..first_token(switch + 1))
            .count()
            < MAX_SESSIONS_PER_SWITCH
        {
            self.sessions_ever += 1;
            let token = listener + self.sessions_ever;
            self.epoll
                .add(&stream, EpollEvent::new(EpollFlags::EPOLLIN, token))?;
            self.sessions.insert(
                token,
                (
                    Session::new(switch, self.sessions_ever, stream, &mut self.wiretap)?,
                    EpollFlags::EPOLLIN,
                ),
            );
            self.touched.insert(token);
        }
        Ok(())
    }

    fn flush(&mut self) {
        for (switch, notice) in self.fabric.notices.drain(..) {
            let listening = self
                .sessions
                .range_mut(first_token(switch)..first_token(switch + 1));
            let roles = self.roles.entry(switch).or_default();
            let mut was_taken = None;
            for (&token, (session, _)) in
                listening.filter(|(token, _)| roles.wants(**token, &notice))
            {
                was_taken = was_taken.max(Some(session.notify(&notice, &mut self.wiretap)));
                self.touched.insert(token);
            }
            self.fabric.packet_ins_lost += u64::from(was_taken == Some(false));
        }
        while let Some(token) = self.touched.pop_first() {
            let Some((session, interest)) = self.sessions.get_mut(&token) else {
                continue;
            };
            // A backlogged session may hold unanswered requests: wake it as soon as it is writable.
            let was_backlogged = session.is_backlogged();
            let mut alive = session.flush().is_ok() & !self.ended.remove(&token);
            let mut wanted = EpollFlags::empty();
            wanted.set(EpollFlags::EPOLLIN, !session.is_backlogged());
            wanted.set(EpollFlags::EPOLLOUT, session.has_output() || was_backlogged);
            if std::mem::replace(interest, wanted) != wanted {
                alive &= self
                    .epoll
                    .modify(&session.stream, &mut EpollEvent::new(wanted, token))
                    .is_ok();
            }
            if !alive {
                // A child between fork and exec may share the socket, so closing is not enough.
                let _ = self.epoll.delete(&session.stream);
                self.roles.entry(session.switch).or_default().forget(token);
                self.sessions.remove(&token);
            }
        }
    }
}
