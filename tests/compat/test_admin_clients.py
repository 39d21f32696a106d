"""The admin APIs of real clients."""

from contextlib import closing

import pytest
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka import admin as confluent
from kafka import KafkaAdminClient
from kafka import TopicPartition as Place
from kafka import admin as python

from clients import aio
from polling import DEADLINE_SECONDS, until
from wire.records import batch


@pytest.fixture
def admin(address):
    return confluent.AdminClient({"bootstrap.servers": address})


def result(futures):
    (future,) = futures.values()
    return future.result(DEADLINE_SECONDS)


def test_confluent_administers_a_topic(admin, link, topic, configs, node):
    result(admin.create_partitions([confluent.NewPartitions(topic, 3)]))
    link.wait_for(topic, 3)
    link.produce(topic, batch([b"a", b"b", b"c"]), 2)
    assert result(admin.delete_records([TopicPartition(topic, 2, 2)])).low_watermark == 2

    operation = confluent.AlterConfigOpType.SET
    change = confluent.ConfigEntry("retention.ms", "9000", incremental_operation=operation)
    resource = confluent.ConfigResource("topic", topic, incremental_configs=[change])
    result(admin.incremental_alter_configs([resource]))
    configs.wait_for({"retention.ms": "9000"})
    rows = result(admin.describe_configs([confluent.ConfigResource("topic", topic)]))
    assert (rows["retention.ms"].value, rows["retention.ms"].is_default) == ("9000", False)
    assert (rows["cleanup.policy"].value, rows["cleanup.policy"].is_default) == ("delete", True)
    broker = confluent.ConfigResource("broker", str(node))
    assert "message.max.bytes" in result(admin.describe_configs([broker]))


@pytest.mark.parametrize(
    ("client", "assignor"), [("confluent-range", "range"), ("confluent-kip-848", "uniform")]
)
def test_confluent_administers_a_group(
    admin, address, link, topic, group, follow, client, assignor
):
    link.produce(topic, batch([b"a", b"b"]))
    member = follow(client, address, topic, group.name)
    member.read(2)
    until(lambda: group.listed(states_filter=["Stable"]))
    described = result(admin.describe_consumer_groups([group.name]))
    assert (described.state, described.partition_assignor) == (ConsumerGroupState.STABLE, assignor)
    (row,) = described.members
    assert [(p.topic, p.partition) for p in row.assignment.topic_partitions] == [(topic, 0)]
    listed = admin.list_consumer_groups().result(DEADLINE_SECONDS)
    assert (described.type, []) == (
        {row.group_id: row.type for row in listed.valid}[group.name],
        listed.errors,
    )
    member.close()

    every = [ConsumerGroupTopicPartitions(group.name)]
    assert [
        p.offset for p in result(admin.list_consumer_group_offsets(every)).topic_partitions
    ] == [2]
    reset = [ConsumerGroupTopicPartitions(group.name, [TopicPartition(topic, 0, 1)])]
    result(admin.alter_consumer_group_offsets(reset))
    assert group.offsets() == {(topic, 0): 1}
    result(admin.delete_consumer_groups([group.name]))
    assert group.listed() is None


def test_kafka_python_administers_a_topic_and_a_group(address, link, topic, configs, group):
    link.produce(topic, batch([b"a", b"b"]))
    place = Place(topic, 0)
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        admin.create_partitions({topic: 2})
        link.wait_for(topic, 2)
        admin.delete_records({place: 1})
        assert link.start(topic) == 1
        admin.alter_configs([python.ConfigResource("TOPIC", topic, {"retention.ms": "90000"})])
        configs.wait_for({"retention.ms": "90000"})

        assert group.commit(topic, 2) == 0
        assert group.name in [row["group_id"] for row in admin.list_groups()]
        assert admin.list_group_offsets(group.name)[group.name][place].offset == 2
        admin.delete_group_offsets(group.name, [place])
        assert group.offsets() == {}


def test_aiokafka_administers_a_topic_and_a_group(address, link, topic, configs, group):
    assert group.commit(topic, 2) == 0

    async def administer(admin):
        await admin.create_partitions({topic: NewPartitions(2)})
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {"retention.ms": "90000"})
        await admin.alter_configs([resource])
        assert (group.name, "") in await admin.list_consumer_groups()
        offsets = await admin.list_consumer_group_offsets(group.name)
        assert {place: row.offset for place, row in offsets.items()} == {(topic, 0): 2}

    aio.run(AIOKafkaAdminClient, address, administer)
    link.wait_for(topic, 2)
    configs.wait_for({"retention.ms": "90000"})
