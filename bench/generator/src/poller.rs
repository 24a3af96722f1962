//! Level-triggered epoll, with timeouts finer than its own milliseconds.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Instant;
use std::{io, ptr};

/// Few, so that a due request never waits long for answers to be read.
const BATCH: usize = 16;

pub struct Poller(OwnedFd);

fn checked(result: i32) -> io::Result<i32> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(unsafe { OwnedFd::from_raw_fd(checked(libc::epoll_create1(0))?) }))
    }

    pub fn watch(&self, socket: &impl AsRawFd, key: usize) -> io::Result<()> {
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: key as u64 };
        let (poller, socket) = (self.0.as_raw_fd(), socket.as_raw_fd());
        checked(unsafe { libc::epoll_ctl(poller, libc::EPOLL_CTL_ADD, socket, &mut event) })?;
        Ok(())
    }

    /// The keys of readable sockets; none once `deadline` has passed.
    pub fn readable(&self, deadline: Instant) -> io::Result<impl Iterator<Item = usize>> {
        let fd = self.0.as_raw_fd();
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; BATCH];
        let mut poll = || unsafe { libc::epoll_wait(fd, events.as_mut_ptr(), BATCH as i32, 0) };
        let mut count = checked(poll())?;
        if count == 0 {
            let left = deadline.saturating_duration_since(Instant::now());
            let timeout =
                libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ };
            let mut own = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
            if checked(unsafe { libc::ppoll(&mut own, 1, &timeout, ptr::null()) })? > 0 {
                count = checked(poll())?;
            }
        }
        Ok(events.into_iter().take(count as usize).map(|event| event.u64 as usize))
    }
}
