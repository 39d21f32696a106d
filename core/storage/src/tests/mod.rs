mod cleaning;
mod crash;
mod limits;
mod model;
mod reads;
mod recovery;
mod rig;
