//! Threads that check PLAIN passwords. A check takes milliseconds and anyone can ask for one, so
//! it runs neither on a core nor on the blocking threads that storage needs.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use futures_channel::oneshot;
use millrace_security::Secret;
use millrace_security::scram::Credential;

use crate::limits::WAITING_PASSWORDS;

/// They share CPUs with the cores, which come first.
const NICENESS: i32 = 10;

type Check = (Credential, Secret, oneshot::Sender<bool>);

/// The threads end when this is dropped.
#[derive(Debug)]
pub(super) struct Stretchers(SyncSender<Check>);

impl Stretchers {
    pub(super) fn start(threads: usize) -> io::Result<Self> {
        let (checks, waiting) = sync_channel(if threads > 0 { WAITING_PASSWORDS } else { 0 });
        let waiting = Arc::new(Mutex::new(waiting));
        for _ in 0..threads {
            let waiting = waiting.clone();
            std::thread::Builder::new().name("passwords".into()).spawn(move || work(&waiting))?;
        }
        Ok(Self(checks))
    }

    /// `None` if too many wait already.
    pub(super) fn check(
        &self,
        credential: Credential,
        password: Secret,
    ) -> Option<oneshot::Receiver<bool>> {
        let (reply, verdict) = oneshot::channel();
        self.0.try_send((credential, password, reply)).is_ok().then_some(verdict)
    }
}

fn work(waiting: &Mutex<Receiver<Check>>) {
    // On Linux a thread has a priority of its own.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
    let next = || waiting.lock().ok()?.recv().ok();
    while let Some((credential, password, reply)) = next() {
        if !reply.is_canceled() {
            let _ = reply.send(credential.accepts(&password));
        }
    }
}
