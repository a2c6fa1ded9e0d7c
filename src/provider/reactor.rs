//! Runs a command's futures and its providers' connections on one thread.
//!
//! With the connections on a thread of their own, each call wakes one thread from the other several times, which
//! costs more than the call's own work. But a command also blocks, on git or on a person, and meanwhile leases must
//! be renewed and providers' output read. So a command holds the runtime only while it waits for something, and a
//! deputy thread takes turns at it in between.

use std::io;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{self, Poll, Wake};
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::yield_now;

use crate::error::{Context, Result};

/// How long the deputy rests, and how long it then works.
const REST: Duration = Duration::from_millis(20);
const TURN: Duration = Duration::from_millis(1);

static RUNTIME: LazyLock<Result<Arc<Runtime>>> =
    LazyLock::new(|| start().context(|| "cannot start the runtime"));

fn start() -> io::Result<Arc<Runtime>> {
    let runtime = Arc::new(Builder::new_current_thread().enable_all().build()?);
    let shared = runtime.clone();
    std::thread::Builder::new().spawn(move || {
        loop {
            std::thread::sleep(REST);
            shared.block_on(async { tokio::time::sleep(TURN).await });
        }
    })?;
    Ok(runtime)
}

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Runs a future to its end. The future may block, and may itself call this; a spawned task may do neither.
/// Nothing makes it yield, so a loop over input that may never run dry must do that itself.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T> {
    let (runtime, woken) = (RUNTIME.as_ref().map_err(Clone::clone)?, Arc::new(Woken(Notify::new())));
    let (_entered, waker, mut future) = (runtime.enter(), woken.clone().into(), pin!(future));
    loop {
        match future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            Poll::Ready(value) => return Ok(value),
            // The tasks and timers get a turn even if the future has woken itself.
            Poll::Pending => runtime.block_on(yield_now().then(|()| woken.0.notified())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    async fn later(value: u8) -> u8 {
        tokio::time::sleep(2 * TURN).await;
        value
    }

    #[test]
    fn a_task_goes_on_while_the_command_blocks() {
        let received = block_on(async {
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move { sender.send(later(7).await) });
            receiver.recv_timeout(Duration::from_secs(60))
        });
        assert_eq!(received, Ok(Ok(7)));
    }

    #[test]
    fn a_wait_inside_another_loses_none_of_its_news() {
        let both = block_on(async { tokio::join!(tokio::spawn(later(1)), async { block_on(later(2)) }) });
        assert!(matches!(both, Ok((Ok(1), Ok(2)))));
    }
}
