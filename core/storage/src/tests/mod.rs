mod cleaning;
mod crash;
mod inspection;
mod limits;
mod model;
mod reads;
mod recovery;
mod rig;
