//! What the machine does with no broker in the way.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use millrace_bench::{Result, machine};
use rustix::fs::OFlags;

use crate::stage::Stage;
use crate::table::median;

const BLOCK: usize = 4096;
const TRIES: usize = 2000;
/// As between pings: a device or a CPU that has been idle is slower to answer.
const PAUSE: Duration = Duration::from_micros(500);
/// Several files at once, since one stream leaves the device idle during each sync.
const STREAMS: usize = 4;
const STREAM_BYTES: usize = 512 << 20;
const STEP_BYTES: usize = 4 << 20;

/// Random bytes, aligned for direct I/O.
fn aligned(memory: &mut Vec<u8>, length: usize) -> &mut [u8] {
    memory.resize(length + BLOCK, 0);
    fastrand::fill(memory);
    let start = memory.as_ptr().align_offset(BLOCK);
    &mut memory[start..start + length]
}

fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::DIRECT.bits() as i32;
    File::options().read(true).write(true).create(true).custom_flags(flags).open(path)
}

fn median_ms(mut step: impl FnMut(usize) -> io::Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for number in 0..TRIES {
        thread::sleep(PAUSE);
        let began = Instant::now();
        step(number)?;
        times.push(began.elapsed());
    }
    Ok(median(&times, Duration::as_secs_f64) * 1e3)
}

/// Runs `work` on the broker's CPU.
fn as_broker<T>(stage: &Stage, work: impl FnOnce() -> Result<T>) -> Result<T> {
    machine::pin(stage.broker_cpu)?;
    let outcome = work();
    machine::pin(stage.load_cpu)?;
    outcome
}

/// One block's write and fdatasync, over blocks that were written before.
pub(crate) fn sync_ms(stage: &Stage) -> Result<f64> {
    let (directory, mut memory) = (stage.directory()?, Vec::new());
    let (file, data) = (open(&directory.path().join("sync"))?, aligned(&mut memory, TRIES * BLOCK));
    file.write_all_at(data, 0)?;
    file.sync_all()?;
    as_broker(stage, || {
        median_ms(|number| {
            file.write_all_at(&data[..BLOCK], (number * BLOCK) as u64)?;
            file.sync_data()
        })
    })
}

/// 1 KiB from the load's CPU to the broker's and back.
pub(crate) fn echo_ms(stage: &Stage) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut near = TcpStream::connect(listener.local_addr()?)?;
    let (mut far, _) = listener.accept()?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let mut data = [0; 1024];
    // It ends when `near` is closed.
    as_broker(stage, || {
        thread::spawn(move || while far.read_exact(&mut data).and(far.write_all(&data)).is_ok() {});
        Ok(())
    })?;
    median_ms(|_| near.write_all(&data).and_then(|()| near.read_exact(&mut data)))
}

#[derive(Clone, Copy)]
pub(crate) struct Rates {
    /// Appended and synced, in MB/s.
    pub write: f64,
    pub read: f64,
}

pub(crate) fn rates(stage: &Stage) -> Result<Rates> {
    let directory = stage.directory()?;
    let rate = |step: fn(&File, &mut [u8], u64) -> io::Result<()>| {
        let mut memories = vec![Vec::new(); STREAMS];
        let buffers = Vec::from_iter(memories.iter_mut().map(|it| aligned(it, STEP_BYTES)));
        let (began, directory) = (Instant::now(), directory.path());
        thread::scope(|scope| {
            let streams = buffers.into_iter().enumerate().map(|(number, buffer)| {
                scope.spawn(move || {
                    let file = open(&directory.join(number.to_string()))?;
                    let mut places = (0..STREAM_BYTES as u64).step_by(STEP_BYTES);
                    places.try_for_each(|at| step(&file, buffer, at))
                })
            });
            let streams = Vec::from_iter(streams);
            streams.into_iter().try_for_each(|it| it.join().expect("a stream does not panic"))
        })?;
        io::Result::Ok((STREAMS * STREAM_BYTES) as f64 / 1e6 / began.elapsed().as_secs_f64())
    };
    as_broker(stage, || {
        let write = rate(|file, data, at| file.write_all_at(data, at).and(file.sync_data()))?;
        Ok(Rates { write, read: rate(|file, data, at| file.read_exact_at(data, at))? })
    })
}
