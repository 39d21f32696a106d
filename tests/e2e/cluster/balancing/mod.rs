//! Partitions moving between brokers and cores, by themselves and by command.

mod automatic;
mod commands;
mod cores;
mod throttle;
mod watch;
