//! What the machine does with no broker in the way.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use millrace_bench::{Result, broker, load, machine};
use rustix::fs::OFlags;
use rustix::thread::disable_transparent_huge_pages;

use crate::stage::Stage;
use crate::table::median;

const BLOCK: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
const TRIES: usize = 2000;
/// As between pings: a device or a CPU that has been idle is slower to answer.
const PAUSE: Duration = Duration::from_micros(500);
/// Several files at once, since one stream leaves the device idle during each sync.
const STREAMS: usize = 4;
const STREAM_BYTES: u64 = 512 << 20;
const STEP_BYTES: usize = 4 << 20;

/// Random bytes for direct I/O. They are on huge pages if the kernel has any, as a broker's are.
fn aligned(memory: &mut Vec<u8>, length: usize) -> &mut [u8] {
    *memory = Vec::with_capacity(length + 2 * HUGE_PAGE);
    let start = memory.as_ptr().align_offset(HUGE_PAGE);
    let pages = &mut memory.spare_capacity_mut()[start..][..length.next_multiple_of(HUGE_PAGE)];
    // The allocator has turned them off for this process.
    let _ = disable_transparent_huge_pages(false);
    for advice in [libc::MADV_DONTNEED, libc::MADV_HUGEPAGE] {
        // SAFETY: these are whole pages of spare capacity, whose contents do not matter.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), advice) };
    }
    memory.resize(start + length, 0);
    let _ = disable_transparent_huge_pages(true);
    fastrand::fill(memory);
    &mut memory[start..]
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

/// The gate's load with no broker: its bytes written and synced each millisecond, while both CPUs
/// are as busy as the gate keeps them. The p99 from the intended times, in ms.
pub(crate) fn busy_sync_ms(stage: &Stage) -> Result<f64> {
    let (directory, mut memory) = (stage.directory()?, Vec::new());
    let bytes = (load::RECORDS_PER_S as usize * load::RECORD_BYTES / 1000).next_multiple_of(BLOCK);
    let (file, data) = (open(&directory.path().join("sync"))?, aligned(&mut memory, TRIES * bytes));
    file.write_all_at(data, 0)?;
    file.sync_all()?;
    let (began, mut times) = (Instant::now(), Vec::new());
    let spin_until = |time| {
        while began.elapsed() < time {
            std::hint::spin_loop();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| spin_until(stage.duration));
        as_broker(stage, || {
            for number in 0..stage.duration.as_millis() as usize {
                let intended = Duration::from_millis(number as u64);
                spin_until(intended);
                file.write_all_at(&data[..bytes], (number % TRIES * bytes) as u64)?;
                file.sync_data()?;
                times.push(began.elapsed() - intended);
            }
            Ok(())
        })
    })?;
    times.sort_unstable();
    Ok(times[times.len() * 99 / 100].as_secs_f64() * 1e3)
}

/// The MB/s of threads on the broker's CPU that each `transfer` their share of `files`.
fn rate(
    stage: &Stage,
    files: &[(PathBuf, u64)],
    transfer: fn(&File, &mut [u8], u64) -> io::Result<()>,
) -> Result<f64> {
    let mut memories = vec![Vec::new(); STREAMS];
    let buffers = Vec::from_iter(memories.iter_mut().map(|it| aligned(it, STEP_BYTES)));
    let stream = |first: usize, buffer: &mut [u8]| {
        files.iter().skip(first).step_by(STREAMS).try_for_each(|(path, bytes)| {
            let file = open(path)?;
            (0..*bytes).step_by(STEP_BYTES).try_for_each(|at| {
                transfer(&file, &mut buffer[..STEP_BYTES.min((bytes - at) as usize)], at)
            })
        })
    };
    as_broker(stage, || {
        let began = Instant::now();
        thread::scope(|scope| {
            let spawn = |(first, buffer)| scope.spawn(move || stream(first, buffer));
            let streams = Vec::from_iter(buffers.into_iter().enumerate().map(spawn));
            streams.into_iter().try_for_each(|it| it.join().expect("a stream does not panic"))
        })?;
        let bytes: u64 = files.iter().map(|(_, bytes)| bytes).sum();
        Ok(bytes as f64 / 1e6 / began.elapsed().as_secs_f64())
    })
}

/// Appended and synced, in MB/s.
pub(crate) fn write_rate(stage: &Stage) -> Result<f64> {
    let directory = stage.directory()?;
    let file = |number: usize| (directory.path().join(number.to_string()), STREAM_BYTES);
    let files = Vec::from_iter((0..STREAMS).map(file));
    rate(stage, &files, |file, data, at| file.write_all_at(data, at).and(file.sync_data()))
}

/// Of a broker's own segments, since a disk's cache makes some files much faster than others.
pub(crate) fn read_rate(stage: &Stage, data: &Path) -> Result<f64> {
    let paths = broker::replica_files(data).map(|file| file.path());
    let segments = paths.filter(|path| path.extension().is_some_and(|it| it == "log"));
    let files = segments.map(|path| Ok((path.clone(), path.metadata()?.len())));
    rate(stage, &files.collect::<Result<Vec<_>>>()?, |file, data, at| file.read_exact_at(data, at))
}
