//! The CPU cost of the steps that every record goes through.

mod append;
mod codec;
mod index;
mod null_disk;
mod sample;
mod validation;

use criterion::{criterion_group, criterion_main};

/// The broker's allocator, since several of these steps allocate.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

criterion_group!(
    hot_paths,
    codec::produce,
    codec::fetch,
    validation::validate,
    append::commit,
    index::look_up
);
criterion_main!(hot_paths);
