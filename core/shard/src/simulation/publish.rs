//! How a broker's cores take new metadata: all make their partitions match, then requests are
//! routed by it, and then replicas change core.

use std::time::Duration;

use millrace_metadata::{Cluster, Replica, ReplicaId};

use super::node::{Place, broker_of};
use super::world::World;

const POLL: Duration = Duration::from_millis(2);

impl World {
    /// A version that comes while another is being taken is skipped, and a later one sent.
    pub(super) fn publish(&mut self, first: Place, cluster: Cluster) {
        let node = &mut self.nodes[first.node];
        if node.is_publishing || cluster.version() <= node.routes.version() {
            return;
        }
        node.is_publishing = true;
        let mut delay = Duration::ZERO;
        for place in self.places(first.node) {
            let cluster = cluster.clone();
            delay += self.up_to(3);
            self.on(place, delay, move |world| world.reconcile(place, &cluster));
        }
        delay += self.up_to(3);
        self.on(first, delay, move |world| {
            world.nodes[first.node].routes = cluster;
            let mut delay = Duration::ZERO;
            for place in world.places(first.node) {
                let is_moving = world.shard(place).is_handing_over();
                world.reach("hand-overs between cores", is_moving);
                delay += world.up_to(3);
                world.on(place, delay, move |world| world.shard(place).release_leaving());
            }
            world.on(first, delay + POLL, move |world| world.finish_publishing(first));
        });
    }

    fn finish_publishing(&mut self, first: Place) {
        let node = &mut self.nodes[first.node];
        node.is_publishing = node.cores.iter().any(|core| core.shard.is_handing_over());
        match node.is_publishing {
            true => self.on(first, POLL, move |world| world.finish_publishing(first)),
            false => self.send_metadata(first.node),
        }
    }

    /// Carries what one core has for the others, in order.
    pub(super) fn send_handovers(&mut self, from: Place) {
        while let Some((to, command)) = self.shard(from).poll_handover() {
            let to = Place { core: to.0.into(), ..from };
            self.on(to, Duration::from_micros(300), move |world| {
                let now = world.now();
                world.shard(to).handle(command, now);
            });
        }
    }

    /// A client's request arrives at a broker, and goes to the core that the broker routes it to.
    pub(super) fn at_replica(
        &mut self,
        place: Place,
        replica: ReplicaId,
        delay: Duration,
        action: impl FnOnce(&mut Self, Place) + 'static,
    ) {
        self.on(place, delay, move |world| {
            let find = |cluster: &Cluster| {
                let mut held = cluster.replicas_on(broker_of(place.node)).map(|(_, _, it)| *it);
                held.find(|it| it.id == replica)
            };
            let mut owner = place;
            if let Some(Replica { core, .. }) = find(&world.nodes[place.node].routes) {
                owner.core = core.0.into();
                let shard = world.shard(owner);
                let is_here = shard.partitions.contains_key(&replica)
                    || shard.handovers.arriving.contains_key(&replica);
                assert!(is_here || find(&shard.cluster).is_none(), "a request misses {replica}");
            }
            action(world, owner);
            if owner != place {
                world.drive(owner);
            }
        });
    }
}
