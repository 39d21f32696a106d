//! Clusters of real processes.

mod balancing;
mod cleaning;
mod console;
mod damage;
mod disasters;
mod failover;
mod flow;
mod kafka;
mod lag;
mod load;
mod membership;
mod replicas;
pub(crate) mod rig;
mod salvage;
