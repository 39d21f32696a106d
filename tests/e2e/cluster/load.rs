//! A verified load that runs while a test does its damage.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use millrace_loadgen::{Access, Control, Error, Options, Report, run_with};

use super::rig::Rig;
use crate::process::{PATIENCE, until};

const RECORDS_PER_S: u64 = 600;
/// More than can have been acknowledged and not yet counted.
const STRIDE: u64 = 200;

pub(crate) struct Load {
    control: Arc<Control>,
    thread: Option<JoinHandle<Result<Report, Error>>>,
}

impl Load {
    /// Writes to six partitions of the topic `load`, and returns once it is under way.
    #[track_caller]
    pub(crate) fn start(rig: &Rig) -> Self {
        let addresses = Vec::from_iter(rig.brokers.keys().map(|id| rig.broker_address(*id)));
        Self::start_at(&addresses.join(","))
    }

    #[track_caller]
    pub(crate) fn start_at(addresses: &str) -> Self {
        Self::start_as(addresses, Access::default())
    }

    #[track_caller]
    pub(crate) fn start_as(addresses: &str, access: Access) -> Self {
        let options = Options {
            topic: "load".into(),
            partitions: Some(6),
            producers: 2,
            rate: Some(RECORDS_PER_S),
            duration: Some(Duration::from_secs(3600)),
            timeout: PATIENCE,
            verify: true,
            quiet: true,
            access,
            ..Options::new(addresses)
        };
        let control = Arc::new(Control::new());
        let shared = control.clone();
        let thread = Some(std::thread::spawn(move || run_with(&options, &shared)));
        let mut load = Self { control, thread };
        load.advance();
        load
    }

    /// Waits for more records to be acknowledged.
    #[track_caller]
    pub(crate) fn advance(&mut self) {
        let wanted = self.control.acknowledged() + STRIDE;
        until("more records are acknowledged", || {
            if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
                panic!("the load ended early: {:?}", thread.join().unwrap());
            }
            (self.control.acknowledged() >= wanted).then_some(())
        });
    }

    /// The retriable errors, failed connections and leader changes that its clients have seen.
    pub(crate) fn disturbances(&self) -> u64 {
        self.control.disturbances()
    }

    /// Fails unless every acknowledged record is read back once, in order and intact.
    #[track_caller]
    pub(crate) fn verify(mut self) -> Report {
        self.advance();
        self.control.stop();
        self.thread.take().unwrap().join().unwrap().unwrap()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.control.stop();
    }
}
