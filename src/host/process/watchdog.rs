//! A time limit on a call that cannot be interrupted.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// Does the work. If it is not done within the limit, another thread calls `overdue`.
pub fn watchdog<T>(limit: Duration, overdue: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                overdue();
            }
        });
        work()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_that_is_still_blocked_at_its_limit_is_overdue() {
        let (alarm, heard) = mpsc::channel();
        let (ring, never) = (|| alarm.send(()).unwrap(), Duration::from_secs(60));
        assert_eq!(watchdog(never, ring, || 7), 7);
        assert!(heard.try_recv().is_err());
        assert!(watchdog(Duration::ZERO, ring, || heard.recv_timeout(never)).is_ok());
    }
}
