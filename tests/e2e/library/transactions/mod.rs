//! The transactional producer, and reading what it has committed.

mod ending;
mod faults;
mod offsets;
mod reading;
mod relay;
mod scene;
