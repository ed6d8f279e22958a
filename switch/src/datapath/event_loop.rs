//! The one thread that serves frames, OpenFlow sessions and timers for all switches.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::EventFd;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use testbed_units::Moment;

use super::controllers::Controllers;
use super::fabric::Fabric;
use super::receiver::FrameReceiver;

/// This is also the precision of rule timeouts, and the longest pause after a failed accept.
const SWEEP_PERIOD: Duration = Duration::from_millis(250);
/// After this many frames, timers and sessions get their turn.
const FRAME_BATCH: usize = 64;
/// The most descriptors that one wait reports as ready.
const READY_BATCH: usize = 64;

// Epoll names a descriptor by its token. All lower tokens belong to `Controllers`.
const FRAMES_TOKEN: u64 = u64::MAX;
const CALLS_TOKEN: u64 = u64::MAX - 1;
const TIMER_TOKEN: u64 = u64::MAX - 2;

/// Work that another thread wants done on this one.
pub(super) type Call = Box<dyn FnOnce(&mut EventLoop) + Send>;

pub(super) struct EventLoop {
    pub fabric: Fabric,
    pub receiver: FrameReceiver,
    pub controllers: Controllers,
    pub epoll: Epoll,
    timer: TimerFd,
    timer_deadline: Moment,
    calls: mpsc::Receiver<Call>,
    /// A caller writes to this after it has sent a call.
    wake: Arc<EventFd>,
}

impl EventLoop {
    pub fn new(
        fabric: Fabric,
        receiver: FrameReceiver,
        calls: mpsc::Receiver<Call>,
        wake: Arc<EventFd>,
    ) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let readable = |token| EpollEvent::new(EpollFlags::EPOLLIN, token);
        epoll.add(&receiver, readable(FRAMES_TOKEN))?;
        epoll.add(&*wake, readable(CALLS_TOKEN))?;
        epoll.add(&timer, readable(TIMER_TOKEN))?;

        Ok(Self {
            fabric,
            receiver,
            controllers: Controllers::new(),
            epoll,
            timer,
            timer_deadline: Moment::ORIGIN,
            calls,
            wake,
        })
    }

    /// Returns only if a system call fails.
    pub fn run(mut self) -> io::Result<()> {
        let mut ready = [EpollEvent::empty(); READY_BATCH];
        let mut next_sweep = Moment::now() + SWEEP_PERIOD;
        loop {
            let next_release = self.fabric.delay_line.next_due();
            self.set_timer(next_release.map_or(next_sweep, |due| due.min(next_sweep)))?;
            let ready_count = match self.epoll.wait(&mut ready, EpollTimeout::NONE) {
                Err(Errno::EINTR) => 0,
                other => other?,
            };
            for descriptor in &ready[..ready_count] {
                self.dispatch(descriptor.data())?;
            }
            let now = Moment::now();
            self.fabric.release_due(now);
            if now >= next_sweep {
                self.fabric.sweep(now);
                self.controllers.resume_listeners(&self.epoll)?;
                next_sweep = now + SWEEP_PERIOD;
            }
            // No reply leaves before this, so a barrier's answer means that the kernel agrees.
            self.fabric.revalidate_cache(now);
            self.controllers.queue_notices(&mut self.fabric);
            self.controllers.flush(&self.epoll, &mut self.fabric);
        }
    }

    fn set_timer(&mut self, deadline: Moment) -> io::Result<()> {
        if deadline == self.timer_deadline {
            return Ok(());
        }
        // Setting the timer also clears its readiness, so it is never read.
        let at = Expiration::OneShot(deadline.since(Moment::ORIGIN).into());
        self.timer.set(at, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
        self.timer_deadline = deadline;
        Ok(())
    }

    fn dispatch(&mut self, token: u64) -> io::Result<()> {
        let now = Moment::now();
        match token {
            TIMER_TOKEN => {}
            FRAMES_TOKEN => self.receive_frames(now, FRAME_BATCH),
            CALLS_TOKEN => self.run_calls()?,
            _ => self
                .controllers
                .serve(token, &self.epoll, &mut self.fabric, now),
        }
        Ok(())
    }

    /// Handles the frames that are waiting, but no more than `most`.
    pub fn receive_frames(&mut self, now: Moment, most: usize) {
        let wall_clock = SystemTime::now();
        for _ in 0..most {
            let was_waiting = self.receiver.receive(|seen, device, frame| {
                // Time spent in the ring is part of a link's delay, not an addition to it.
                let waited = wall_clock.duration_since(seen).unwrap_or_default();
                let arrived = Moment::ORIGIN + now.since(Moment::ORIGIN + waited);
                self.fabric.receive(device, frame, arrived);
            });
            if !was_waiting {
                break;
            }
        }
    }

    fn run_calls(&mut self) -> io::Result<()> {
        self.wake.read()?;
        while let Ok(call) = self.calls.try_recv() {
            call(self);
        }
        Ok(())
    }
}
