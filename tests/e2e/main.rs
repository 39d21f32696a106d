//! The real programs, end to end. All traffic stays on loopback.

mod admin;
mod client;
mod cluster;
mod command;
mod connections;
mod durability;
mod library;
mod overload;
mod process;
mod refusals;
mod running;
mod secure;
mod settings;
mod startup;
mod transactions;
mod upgrades;
mod watching;
