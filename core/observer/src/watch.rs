//! The stream of assignments that WATCH prints. It comes from the feed that brokers follow, which
//! every observer has, so it needs no forwarding and outlives a leader.

use std::convert::Infallible;

use millrace_metadata::Cluster;
use millrace_metadata::message::Term;
use tokio::sync::mpsc::error::SendError;

use crate::Position;
use crate::console::{Interim, Sink, Update};
use crate::node::Node;

/// Ends when nobody listens. Each term opens with a snapshot, and a listener that falls too far
/// behind is sent another.
pub(crate) async fn stream(node: &Node, sink: &Sink) {
    let mut seen = Seen::default();
    loop {
        let term = node.until(Node::known_term).await;
        tokio::select! {
            biased;
            _ = node.until(|node| node.known_term().filter(|now| *now != term)) => {}
            Err(_) = follow(node, term, &mut seen, sink) => return,
        }
    }
}

async fn follow(
    node: &Node,
    term: Term,
    seen: &mut Seen,
    sink: &Sink,
) -> Result<Infallible, SendError<Interim>> {
    let position = |cluster: &Cluster| Position::new(term, cluster.version());
    loop {
        let (first, mut changes) = node.feed.subscribe();
        let mut cluster = Cluster::clone(&first);
        drop(first);
        seen.pass(Update::snapshot(position(&cluster), &cluster), sink).await?;
        while let Ok(change) = changes.recv().await {
            let before = cluster.clone();
            cluster.replay(&change).expect("the feed has replayed it");
            if let Some(update) = Update::change(position(&cluster), &before, &cluster)
                && !seen.pass(update, sink).await?
            {
                break;
            }
        }
    }
}

/// Keeps the positions rising, whichever observers the updates come from. Those of an observer
/// that is behind are dropped until it has caught up.
#[derive(Default)]
pub(crate) struct Seen(Option<Position>);

impl Seen {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// False if the stream must begin again: it has caught up, but the snapshot that opened its
    /// term was dropped.
    pub(crate) async fn pass(
        &mut self,
        update: Update,
        sink: &Sink,
    ) -> Result<bool, SendError<Interim>> {
        let position = update.position;
        if self.0.is_none_or(|seen| position != seen && !position.is_behind(seen)) {
            if !update.is_snapshot && self.0.is_none_or(|seen| seen.term != position.term) {
                return Ok(false);
            }
            sink.send(Interim::Update(update)).await?;
            self.0 = Some(position);
        }
        Ok(true)
    }
}
