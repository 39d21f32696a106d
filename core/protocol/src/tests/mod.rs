//! Tests against `kafka-protocol`, an independent implementation, and against bad input.

mod batches;
mod codecs;
mod damage;
mod frames;
mod heap;
mod markers;
mod messages;
mod refusals;
pub(crate) mod sample;
