//! A core's loop. It takes messages and starts disk jobs, and never waits for the disk itself.

use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_channel::oneshot::Sender;
use millrace_shard::groups::GroupRead;
use millrace_shard::{CatchUp, Command, Proposals, State};
use millrace_storage::{Job, StorageError};

use super::mailbox::RETRY;
use super::{Core, Message, Timer};
use crate::disk::{File, LocalDisk};
use crate::limits::{DRAIN_TIMEOUT, MAILBOX_MESSAGES};
use crate::metrics::Reading;
use crate::{connection, peers};

struct Driver {
    core: Rc<Core>,
    timer: Timer,
    /// A request to the observer is under way. The next takes all that has gathered meanwhile.
    is_proposing: Rc<Cell<bool>>,
    /// How many cores have sent [`Message::Rerouted`].
    rerouted_cores: usize,
    /// Each is used once its stage has been reached.
    handed_over: Option<Sender<()>>,
    ready: Option<Sender<()>>,
    drained: Option<Sender<()>>,
    stopped: Option<Sender<()>>,
}

/// Runs the core until it is told to stop. `ready` is used once its logs are open.
pub(super) async fn run(core: Rc<Core>, ready: Sender<()>) {
    let timer = core.timers.timer();
    let mut driver = Driver {
        core,
        timer,
        is_proposing: Rc::default(),
        rerouted_cores: 0,
        handed_over: None,
        ready: Some(ready),
        drained: None,
        stopped: None,
    };
    let stopped = std::future::poll_fn(|context| driver.poll(context)).await;
    let closing = driver.core.shard.borrow_mut().store().finish_close();
    closing.await.unwrap_or_else(|error| stop_the_process(&error));
    let _ = stopped.send(());
}

/// After a failed write or sync, what the disk holds is unknown. Only recovery can find out.
fn stop_the_process(error: &StorageError) -> ! {
    tracing::error!("stopping, as the disk failed: {error}; free space or repair it, then restart");
    // SAFETY: `_exit` has no preconditions, and unlike `exit` is safe while other threads run.
    unsafe { libc::_exit(1) }
}

impl Driver {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Sender<()>> {
        let core = self.core.clone();
        let mailbox = &core.handle().mailbox;
        mailbox.register(context.waker());
        core.timers.note_activity();
        let messages = std::iter::from_fn(|| mailbox.take()).take(MAILBOX_MESSAGES);
        if messages.map(|message| self.handle(message)).count() == MAILBOX_MESSAGES {
            mailbox.wake();
        }

        let now = Core::now();
        // A job may finish inside `spawn`, so the shard must not stay borrowed.
        let next_job = || core.shard.borrow_mut().poll_job(now);
        while let Some(job) = next_job() {
            self.spawn(job, now.instant);
        }

        let next_letter = || core.shard().poll_letter();
        while let Some((to, letter)) = next_letter() {
            peers::post(&core, to, letter);
        }
        let next_handover = || core.shard().poll_handover();
        while let Some((to, command)) = next_handover() {
            core.send(to, command);
        }
        let next_read = || core.shard().poll_read();
        while let Some(read) = next_read() {
            self.spawn_read(read);
        }
        let next_group_read = || core.shard().poll_group_read();
        while let Some(read) = next_group_read() {
            self.spawn_group_read(read);
        }
        let next_signal = || core.shard().poll_signal();
        while let Some(signal) = next_signal() {
            peers::signal(&core, signal);
        }
        let proposals = (!self.is_proposing.get()).then(|| core.shard().poll_proposals());
        proposals.flatten().into_iter().for_each(|proposals| self.propose(proposals));

        let mut shard = core.shard.borrow_mut();
        let retry = self.resend().then(|| now.instant + RETRY);
        if let Some(deadline) = retry.or(shard.deadline())
            && self.timer.poll_until(deadline, context).is_ready()
        {
            mailbox.wake();
        }
        let is_handed_over =
            self.rerouted_cores == core.shared.cores.len() && !shard.is_handing_over();
        if is_handed_over {
            self.rerouted_cores = 0;
        }
        let reached = [
            self.handed_over.take_if(|_| is_handed_over),
            self.ready.take_if(|_| !shard.is_opening()),
            self.drained.take_if(|_| core.connections.borrow().is_empty()),
        ];
        for stage in reached.into_iter().flatten() {
            let _ = stage.send(());
        }
        self.stopped.take_if(|_| shard.store().is_idle()).map_or(Poll::Pending, Poll::Ready)
    }

    fn handle(&mut self, message: Message) {
        let core = &self.core;
        match message {
            // Cores stop one by one, and a letter may ask for an append to a store that is closing.
            Message::Command(Command::Transaction(_)) if core.is_stopped.get() => {}
            Message::Command(command) => core.shard.borrow_mut().handle(command, Core::now()),
            Message::Connection(arrival) => connection::spawn(core.clone(), arrival),
            Message::Link(kind, channel) => peers::serve(core.clone(), kind, channel),
            Message::CutOff(replica, true) => drop(core.cut_off.borrow_mut().insert(replica)),
            Message::CutOff(replica, false) => drop(core.cut_off.borrow_mut().remove(&replica)),
            Message::Assign(cluster, done) => {
                core.shard.borrow_mut().reconcile(&cluster, Core::now());
                let _ = done.send(core.shard().is_handing_over());
            }
            Message::Route(cluster, done) => {
                core.route_by(cluster);
                let _ = done.send(());
            }
            Message::Reroute(cluster, done) => {
                core.route_by(cluster);
                core.tell_every_core(|| Message::Rerouted);
                self.handed_over = Some(done);
            }
            Message::Rerouted => {
                self.rerouted_cores += 1;
                if self.rerouted_cores == core.shared.cores.len() {
                    core.shard().release_leaving();
                }
            }
            Message::Read(reply) => drop(reply.send(Reading::of(core))),
            Message::Drain(done) => {
                core.drain_deadline.set(Some(Instant::now() + DRAIN_TIMEOUT));
                core.connections.borrow().iter().for_each(|(_, waker)| waker.wake_by_ref());
                self.drained = Some(done);
            }
            Message::Stop(done) => {
                let [kept, passed] = core.batches.each_ref().map(Cell::get);
                tracing::debug!("core {} kept {kept} batches and passed on {passed}", core.id);
                core.is_stopped.set(true);
                core.shard().stop_groups();
                core.shard.borrow_mut().store().begin_close();
                self.stopped = Some(done);
            }
        }
    }

    fn spawn(&self, job: Job<LocalDisk, State>, began: Instant) {
        let core = self.core.clone();
        let queue = if job.is_urgent() {
            glommio::executor().current_task_queue()
        } else {
            core.background
        };
        let work = async move {
            let written = job.awaited_write();
            let done = job.run().await;
            let now = Core::now();
            if let Some(written) = written {
                core.meter.count_sync(written, now.instant - began);
            }
            let result = core.shard.borrow_mut().handle_done(done, now);
            result.unwrap_or_else(|error| stop_the_process(&error));
            core.wake_driver();
        };
        glommio::spawn_local_into(work, queue).expect("task queues outlive the driver").detach();
    }

    fn spawn_read(&self, read: CatchUp<File>) {
        let core = self.core.clone();
        let work = async move {
            let result = core.read_cold(&read.extent).await;
            core.with_shard(|shard| shard.handle_read(read, result, Core::now()));
        };
        self.core.spawn_in_background(work);
    }

    fn spawn_group_read(&self, read: GroupRead<File>) {
        let core = self.core.clone();
        self.core.spawn_in_background(async move {
            let result = core.read_cold(&read.extent).await;
            core.with_shard(|shard| shard.handle_group_read(read, result, Core::now()));
        });
    }

    /// Answers are not needed: the shard repeats a proposal until the metadata settles it.
    fn propose(&self, Proposals { changes, lost }: Proposals) {
        let (core, is_proposing) = (self.core.clone(), self.is_proposing.clone());
        is_proposing.set(true);
        let work = async move {
            if !lost.is_empty() {
                let _ = core.shared.admin.lose_replicas(lost).await;
            }
            if !changes.is_empty()
                && let Ok(results) = core.shared.admin.change_isr(changes).await
                && let count @ 1.. = results.value.into_iter().filter(|is_made| *is_made).count()
            {
                let plural = if count == 1 { "" } else { "s" };
                tracing::info!("changed the in-sync replicas of {count} partition{plural}");
            }
            is_proposing.set(false);
            core.wake_driver();
        };
        glommio::spawn_local(work).detach();
    }

    /// Offers full mailboxes their messages again, and tells whether any are left.
    fn resend(&self) -> bool {
        let mut any_left = false;
        for (unsent, to) in self.core.unsent.borrow_mut().iter_mut().zip(&self.core.shared.cores) {
            while let Some(message) = unsent.pop_front() {
                if let Some(refused) = to.mailbox.offer(message) {
                    unsent.push_front(refused);
                    any_left = true;
                    break;
                }
            }
        }
        any_left
    }
}
