//! The machine, the programs and the peers that every scene uses.

use std::path::PathBuf;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use millrace_bench::broker::Broker;
use millrace_bench::cluster::Site;
use millrace_bench::process::Gauge;
use millrace_bench::{Result, build, machine};
use tempfile::TempDir;

use crate::Flags;
use crate::system::System;

/// A system is at rest once it has used no more than one clock tick in this time.
const REST: Duration = Duration::from_millis(400);
const REST_PATIENCE: Duration = Duration::from_secs(120);
/// The threads of Java's compilers, as /proc abbreviates them. On one CPU they need minutes.
const COMPILERS: [&str; 2] = ["C1 CompilerThre", "C2 CompilerThre"];
const WARM_SHARE: f64 = 0.03;
const WARM_UP_ROUNDS: usize = 50;

/// Each system's name and measurements, Millrace's first.
pub(crate) type Turns<T> = Vec<(&'static str, Vec<T>)>;

pub(crate) struct Stage {
    pub site: Site,
    pub broker_cpu: usize,
    pub load_cpu: usize,
    pub rounds: u64,
    pub duration: Duration,
    pub minutes: u64,
    pub out: PathBuf,
    /// Kafka at its defaults, then with a sync for every write. Or neither.
    peers: Vec<System>,
}

/// A broker with a directory of its own.
pub(crate) struct Own {
    pub system: System,
    pub broker: Broker,
    pub data: TempDir,
}

impl Stage {
    pub(crate) fn new(flags: &Flags) -> Result<Self> {
        let [broker_cpu, load_cpu] = machine::two_cpus()?;
        let mut peers = Vec::new();
        if let Some((address, pid)) = flags.kafka.as_ref().zip(flags.kafka_pid) {
            let (gauge, cpus) = (Gauge(pid), Gauge(pid).cpus()?);
            if cpus != broker_cpu.to_string() {
                let advice = format!("start it under `taskset -c {broker_cpu}`");
                return Err(format!("Kafka may use the CPUs {cpus}; {advice}").into());
            }
            let settings = vec![("flush.messages".into(), "1".into())];
            peers.push(System::new("Kafka", address, gauge));
            peers.push(System { settings, ..System::new("Kafka with fsync", address, gauge) });
        }
        std::fs::create_dir_all(&flags.out)?;
        let program = |name| match &flags.programs {
            Some(directory) => Ok(directory.join(name)),
            None => build::release(name),
        };
        let (broker, observer) = (program("broker")?, program("observer")?);
        machine::pin(load_cpu)?;
        Ok(Self {
            site: Site { broker, observer, disk: flags.disk.clone() },
            broker_cpu,
            load_cpu,
            rounds: flags.rounds,
            duration: Duration::from_secs(flags.seconds),
            minutes: flags.minutes,
            out: flags.out.clone(),
            peers,
        })
    }

    pub(crate) fn directory(&self) -> Result<TempDir> {
        machine::directory_on_disk(self.site.disk.as_deref())
    }

    pub(crate) fn start(&self, flags: &[&str]) -> Result<Own> {
        self.start_in(self.directory()?, &[self.broker_cpu], flags)
    }

    pub(crate) fn start_in(&self, data: TempDir, cpus: &[usize], flags: &[&str]) -> Result<Own> {
        self.launch(data, cpus, &[&["--log-level", "error"], flags].concat(), Stdio::inherit())
    }

    /// The broker inherits the CPUs, so that its helper threads keep to them as well.
    pub(crate) fn launch(
        &self,
        data: TempDir,
        cpus: &[usize],
        flags: &[&str],
        log: Stdio,
    ) -> Result<Own> {
        machine::confine(cpus)?;
        let broker = Broker::start_logging(&self.site.broker, data.path(), flags, log);
        machine::pin(self.load_cpu)?;
        let broker = broker?;
        Ok(Own { system: System::new("Millrace", &broker.address, broker.gauge()), broker, data })
    }

    pub(crate) fn systems<'a>(&'a self, own: &'a System) -> Vec<&'a System> {
        [own].into_iter().chain(&self.peers).collect()
    }

    /// Waits until what earlier measurements left behind has been written or deleted.
    pub(crate) fn settle(&self, own: &System) -> Result<()> {
        let gauges = [own].into_iter().chain(self.peers.first()).map(|system| system.gauge);
        let used = || gauges.clone().map(|gauge| gauge.cpu_time()).sum::<Result<Duration>>();
        let deadline = Instant::now() + REST_PATIENCE;
        loop {
            rustix::fs::sync();
            let before = used()?;
            thread::sleep(REST);
            if used()? - before <= Duration::from_millis(10) || Instant::now() > deadline {
                return Ok(());
            }
        }
    }

    pub(crate) fn repeat<T>(&self, mut measure: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        (0..self.rounds).map(|_| measure()).collect()
    }

    /// Measures Millrace and each peer in turn, round after round, having warmed each up.
    pub(crate) fn in_turn<T>(
        &self,
        own: &System,
        mut measure: impl FnMut(&System) -> Result<T>,
    ) -> Result<Turns<T>> {
        let systems = self.systems(own);
        let mut all = Vec::from_iter(systems.iter().map(|system| (system.name, Vec::new())));
        for system in &systems {
            self.warm_up(own, system, &mut measure)?;
        }
        for _ in 0..self.rounds {
            for (system, (_, measured)) in systems.iter().zip(&mut all) {
                self.settle(own)?;
                measured.push(measure(system)?);
            }
        }
        Ok(all)
    }

    /// Repeats a measurement until one leaves Java's compilers nearly idle. For Millrace that is the first.
    fn warm_up<T>(
        &self,
        own: &System,
        system: &System,
        mut measure: impl FnMut(&System) -> Result<T>,
    ) -> Result<()> {
        let compiling =
            || COMPILERS.iter().map(|it| system.gauge.cpu_time_of(it)).sum::<Result<Duration>>();
        for _ in 0..WARM_UP_ROUNDS {
            self.settle(own)?;
            let (before, began) = (compiling()?, Instant::now());
            measure(system)?;
            let share = compiling()?.saturating_sub(before).div_duration_f64(began.elapsed());
            if share < WARM_SHARE {
                return Ok(());
            }
            eprintln!("  {} spent {:.0}% of a round compiling", system.name, share * 100.0);
        }
        Err(format!("{} is still compiling after {WARM_UP_ROUNDS} rounds", system.name).into())
    }
}
