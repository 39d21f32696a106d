//! This broker's fixed values, under the names that Kafka's tools look for. They are listed one
//! by one, and none is a secret or says where one is kept.

use std::time::Duration;

use millrace_metadata::SettingType::{Boolean, Int, List, Long, Text};
use millrace_metadata::{
    Address, Cluster, EffectiveSetting, OFFSETS_PARTITIONS, OFFSETS_TOPIC, SettingLayer,
    SettingSource, SettingType, TRANSACTIONS_PARTITIONS, TRANSACTIONS_TOPIC, TopicSettings,
};
use millrace_replica::MAX_LAG;

use crate::connection::Listener;
use crate::executor::Shared;
use crate::limits::{FETCH_BYTES, PAGE_PARTITIONS};

type Row = (&'static str, SettingType, String);

fn milliseconds(time: Duration) -> String {
    time.as_millis().to_string()
}

/// In Kafka's form. The main listener goes by its protocol there, as an unnamed one does.
fn listeners(shared: &Shared, separator: &str, value: fn(&Listener) -> String) -> String {
    let entries = shared.entrance.listeners.iter().map(|listener| {
        let name = if listener.is_main() { listener.security.protocol() } else { &listener.name };
        format!("{name}{separator}{}", value(listener))
    });
    entries.collect::<Vec<_>>().join(",")
}

/// What follows from how it was started.
fn chosen(shared: &Shared) -> Vec<Row> {
    let (settings, groups) = (&shared.settings, &shared.settings.groups);
    let data_dir = std::path::absolute(&settings.data_dir).unwrap_or(settings.data_dir.clone());
    let mut rows = vec![
        ("advertised.listeners", List, listeners(shared, "://", |it| it.advertised.to_string())),
        ("auto.create.topics.enable", Boolean, settings.auto_create_topics.to_string()),
        ("broker.id", Int, shared.broker.to_string()),
        ("connections.max.idle.ms", Long, milliseconds(settings.idle_timeout)),
        ("group.consumer.heartbeat.interval.ms", Int, milliseconds(groups.heartbeat_interval)),
        ("group.consumer.session.timeout.ms", Int, milliseconds(groups.session_timeout)),
        ("group.initial.rebalance.delay.ms", Int, milliseconds(groups.join_delay)),
        ("group.max.session.timeout.ms", Int, milliseconds(groups.max_session_timeout)),
        ("group.min.session.timeout.ms", Int, milliseconds(groups.min_session_timeout)),
        (
            "listener.security.protocol.map",
            Text,
            listeners(shared, ":", |it| it.security.protocol().into()),
        ),
        ("listeners", List, listeners(shared, "://", |it| Address::from(it.bound).to_string())),
        ("log.dirs", List, data_dir.display().to_string()),
        ("max.connections", Int, shared.max_connections.to_string()),
        ("node.id", Int, shared.broker.to_string()),
        ("num.io.threads", Int, shared.cores.len().to_string()),
        ("num.network.threads", Int, shared.cores.len().to_string()),
        ("num.partitions", Int, settings.partitions.to_string()),
        ("offset.metadata.max.bytes", Int, groups.offset_metadata_bytes.to_string()),
        (
            "offsets.retention.minutes",
            Int,
            groups.offsets_retention.as_secs().div_ceil(60).to_string(),
        ),
        ("socket.request.max.bytes", Int, shared.shares.frame_bytes().to_string()),
        ("transaction.max.timeout.ms", Int, milliseconds(groups.transaction_max_timeout)),
        ("transactional.id.expiration.ms", Int, milliseconds(groups.transactional_id_expiry)),
    ];
    rows.extend(settings.rack.clone().map(|rack| ("broker.rack", Text, rack)));
    rows
}

/// What is the same on every broker.
fn built_in(cluster: &Cluster) -> Vec<Row> {
    let (replicas, topics) = (cluster.default_replication(), TopicSettings::default());
    let offsets = cluster.topic(OFFSETS_TOPIC).and_then(|topic| topic.replication());
    let hours = |time: Duration| (time.as_secs() / 3600).to_string();
    let mut rows = vec![
        ("controlled.shutdown.enable", Boolean, true.to_string()),
        ("default.replication.factor", Int, replicas.to_string()),
        ("delete.topic.enable", Boolean, true.to_string()),
        ("fetch.max.bytes", Int, FETCH_BYTES.to_string()),
        ("log.cleaner.enable", Boolean, true.to_string()),
        ("log.roll.hours", Int, hours(topics.segment_age)),
        ("max.request.partition.size.limit", Int, PAGE_PARTITIONS.to_string()),
        ("offsets.topic.num.partitions", Int, OFFSETS_PARTITIONS.to_string()),
        ("offsets.topic.replication.factor", Int, offsets.unwrap_or(replicas).to_string()),
        ("replica.lag.time.max.ms", Long, milliseconds(MAX_LAG)),
    ];
    rows.extend(topics.retention.map(|time| ("log.retention.hours", Int, hours(time))));
    rows.extend(transactions(cluster));
    rows
}

/// What only the topic of transactions can tell is left out until it exists.
fn transactions(cluster: &Cluster) -> Vec<Row> {
    let topic = cluster.topic(TRANSACTIONS_TOPIC);
    let replicas = topic.and_then(|it| it.replication()).unwrap_or(cluster.default_replication());
    let mut rows = vec![
        ("transaction.partition.verification.enable", Boolean, true.to_string()),
        ("transaction.state.log.num.partitions", Int, TRANSACTIONS_PARTITIONS.to_string()),
        ("transaction.state.log.replication.factor", Int, replicas.to_string()),
        ("transaction.two.phase.commit.enable", Boolean, false.to_string()),
    ];
    if let Some(settings) = topic.map(|topic| &topic.settings) {
        let min_isr = replicas.min(settings.min_insync_replicas_for(replicas) as usize);
        rows.push(("transaction.state.log.min.isr", Int, min_isr.to_string()));
        rows.push(("transaction.state.log.segment.bytes", Int, settings.segment_bytes.to_string()));
    }
    rows
}

pub(super) fn fixed(shared: &Shared, cluster: &Cluster) -> impl Iterator<Item = EffectiveSetting> {
    let from = |source: SettingSource| {
        move |(name, value_type, value): Row| EffectiveSetting {
            name,
            value_type,
            documentation: None,
            layers: vec![SettingLayer { name, value, source }],
        }
    };
    let chosen = chosen(shared).into_iter().map(from(SettingSource::Broker));
    chosen.chain(built_in(cluster).into_iter().map(from(SettingSource::Default)))
}
