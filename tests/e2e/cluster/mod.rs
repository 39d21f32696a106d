//! Clusters of real processes.

mod balancing;
mod cleaning;
pub(crate) mod console;
mod damage;
mod disasters;
mod failover;
mod flow;
mod kafka;
mod lag;
pub(crate) mod load;
mod membership;
pub(crate) mod replicas;
pub(crate) mod rig;
mod salvage;
