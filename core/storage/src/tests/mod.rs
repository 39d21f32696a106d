mod crash;
mod limits;
mod recovery;
mod rig;
