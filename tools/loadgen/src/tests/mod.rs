mod checker;
mod flags;
mod mock;
mod runs;
mod schedule;
