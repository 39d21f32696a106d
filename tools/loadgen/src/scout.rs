//! Re-reading metadata while there is trouble, from each broker in turn. One that is dead or frozen
//! is simply skipped, so it never holds up the news of its successor.

use std::time::Duration;

use millrace_protocol::messages::MetadataRequest;
use mio::event::Event;

use crate::Error;
use crate::cluster::BrokerIndex;
use crate::error::Failure;
use crate::link::Link;
use crate::network::{Network, Owner};

/// Also the back-off after a retriable error, since a partition rests until the next answer.
const INTERVAL: Duration = Duration::from_millis(25);

#[derive(Debug, Default)]
pub(crate) struct Scout {
    links: Vec<Link<()>>,
    last_asked: BrokerIndex,
    ask_at: Duration,
    /// Trouble was noted, and no broker has answered since.
    searching: bool,
}

impl Scout {
    pub(crate) fn tick(&mut self, network: &mut Network, now: Duration) -> Result<(), Error> {
        self.searching |= std::mem::take(&mut network.wants_metadata);
        let known = self.links.len()..network.cluster.brokers.len();
        self.links.extend(known.map(|broker| Link::new(Owner::Scout, broker)));
        for link in &mut self.links {
            if let Err(failure) = link.maintain(network, self.searching, now) {
                link.fail(network, failure)?;
            }
        }
        // A silent broker is of no interest to the scout itself.
        network.wants_metadata = false;
        if !self.searching || now < self.ask_at {
            return Ok(());
        }
        let count = self.links.len();
        let idle = (1..=count)
            .map(|step| (self.last_asked + step) % count)
            .find(|&broker| self.links[broker].is_ready() && self.links[broker].unanswered() == 0);
        let Some(broker) = idle else { return Ok(()) };
        (self.last_asked, self.ask_at) = (broker, now + INTERVAL);
        let link = &mut self.links[broker];
        link.send(&network.cluster.metadata_request(), Some(()), now)?;
        link.flush().or_else(|failure| link.fail(network, failure).map(drop))
    }

    /// Returns whether metadata arrived.
    pub(crate) fn handle_event(
        &mut self,
        network: &mut Network,
        broker: BrokerIndex,
        event: &Event,
    ) -> Result<bool, Error> {
        let link = &mut self.links[broker];
        let answered = receive(link, network, event)
            .or_else(|failure| link.fail(network, failure).map(|_| false))?;
        self.searching &= !answered;
        Ok(answered)
    }
}

fn receive(link: &mut Link<()>, network: &mut Network, event: &Event) -> Result<bool, Failure> {
    link.handle_event(event, network.now())?;
    link.flush()?;
    let response = link.poll_response::<MetadataRequest>()?;
    Ok(response.map(|((), metadata)| network.cluster.learn(&metadata)).is_some())
}
