//! A broker for one test, and a runtime to call it from.

use std::path::Path;

use millrace_client::Client;
use tempfile::TempDir;

use crate::cluster::rig::free_address;
use crate::process::{PATIENCE, Process, broker_command, directory};

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let bounded = async { tokio::time::timeout(2 * PATIENCE, future).await };
    runtime.block_on(bounded).expect("the test hangs")
}

/// A name that no other test has used, on a broker that outlives them.
pub(crate) fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}

pub(crate) struct Server {
    process: Option<Process>,
    address: String,
    flags: Vec<String>,
    data: TempDir,
}

impl Server {
    pub(crate) fn start() -> Self {
        match std::env::var("MILLRACE_TEST_BOOTSTRAP") {
            Ok(address) => Self { process: None, address, flags: Vec::new(), data: directory() },
            Err(_) => Self::own(&[]),
        }
    }

    /// Always a Millrace broker of the test's own, which it may therefore kill.
    pub(crate) fn own(flags: &[&str]) -> Self {
        let flags = flags.iter().map(|&flag| flag.to_owned()).collect();
        let mut server = Self { process: None, address: free_address(), flags, data: directory() };
        server.restart();
        server
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn data(&self) -> &Path {
        self.data.path()
    }

    pub(crate) fn process(&self) -> &Process {
        self.process.as_ref().expect("the broker is the test's own, and runs")
    }

    pub(crate) async fn client(&self) -> Client {
        Client::connect(self.address()).await.unwrap()
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    /// Kills the broker if it runs, and starts it on the same port and data.
    pub(crate) fn restart(&mut self) {
        self.kill();
        let (host, port) = self.address.rsplit_once(':').unwrap();
        let mut command = broker_command(self.data(), 1);
        let mut process =
            Process::spawn(command.args(["--host", host, "--port", port]).args(&self.flags));
        process.address();
        self.process = Some(process);
    }
}
