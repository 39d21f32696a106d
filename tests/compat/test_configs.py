"""DescribeConfigs, AlterConfigs, IncrementalAlterConfigs and ListConfigResources."""

import pytest

from polling import until
from wire.configs import APPEND, BROKER, DELETE, SET, SUBTRACT, TOPIC, Configs, Source
from wire.errors import Error
from wire.records import LOG_APPEND_TIME, batch

MAX = str(2**63 - 1)
BOOLEAN, STRING, INT, LONG, DOUBLE, LIST = 1, 2, 3, 5, 6, 7

# Every topic setting of Kafka's, with its type and its default there.
KAFKAS = {
    "cleanup.policy": (LIST, "delete"),
    "compression.gzip.level": (INT, "-1"),
    "compression.lz4.level": (INT, "9"),
    "compression.type": (STRING, "producer"),
    "compression.zstd.level": (INT, "3"),
    "delete.retention.ms": (LONG, "86400000"),
    "file.delete.delay.ms": (LONG, "60000"),
    "flush.messages": (LONG, MAX),
    "flush.ms": (LONG, MAX),
    "follower.replication.throttled.replicas": (LIST, ""),
    "index.interval.bytes": (INT, "4096"),
    "leader.replication.throttled.replicas": (LIST, ""),
    "local.retention.bytes": (LONG, "-2"),
    "local.retention.ms": (LONG, "-2"),
    "max.compaction.lag.ms": (LONG, MAX),
    "max.message.bytes": (INT, "1048588"),
    "message.timestamp.after.max.ms": (LONG, "3600000"),
    "message.timestamp.before.max.ms": (LONG, MAX),
    "message.timestamp.type": (STRING, "CreateTime"),
    "min.cleanable.dirty.ratio": (DOUBLE, "0.5"),
    "min.compaction.lag.ms": (LONG, "0"),
    "min.insync.replicas": (INT, "1"),
    "preallocate": (BOOLEAN, "false"),
    "remote.log.copy.disable": (BOOLEAN, "false"),
    "remote.log.delete.on.disable": (BOOLEAN, "false"),
    "remote.storage.enable": (BOOLEAN, "false"),
    "retention.bytes": (LONG, "-1"),
    "retention.ms": (LONG, "604800000"),
    "segment.bytes": (INT, "1073741824"),
    "segment.index.bytes": (INT, "10485760"),
    "segment.jitter.ms": (LONG, "0"),
    "segment.ms": (LONG, "604800000"),
    "unclean.leader.election.enable": (BOOLEAN, "false"),
}
OTHER_DEFAULTS = {"max.message.bytes", "segment.bytes"}

REFUSED_CHANGES = {
    "unknown-setting": ([(SET, "no.such", "1")], Error.INVALID_CONFIG),
    "not-a-number": ([(SET, "retention.ms", "soon")], Error.INVALID_CONFIG),
    "out-of-range": ([(SET, "min.cleanable.dirty.ratio", "2")], Error.INVALID_CONFIG),
    "not-a-choice": ([(APPEND, "cleanup.policy", "shred")], Error.INVALID_CONFIG),
    "not-a-list": ([(APPEND, "retention.ms", "1")], Error.INVALID_CONFIG),
    "crossed-lags": (
        [(SET, "min.compaction.lag.ms", "2"), (SET, "max.compaction.lag.ms", "1")],
        Error.INVALID_CONFIG,
    ),
    "null": ([(SET, "retention.ms", None)], Error.INVALID_REQUEST),
    "twice": ([(SET, "retention.ms", "1"), (DELETE, "retention.ms", None)], Error.INVALID_REQUEST),
}


def test_every_setting_is_described_with_its_type_and_default(configs):
    rows = configs.rows()
    assert {name: rows[name].config_type for name in KAFKAS} == {
        name: kind for name, (kind, _) in KAFKAS.items()
    }
    same = KAFKAS.keys() - OTHER_DEFAULTS
    assert {name: rows[name].value for name in same} == {name: KAFKAS[name][1] for name in same}
    assert not [row for row in rows.values() if row.read_only or row.is_sensitive]
    assert configs.overrides() == {}


def test_every_setting_is_accepted(link, new_topic):
    settings = {name: default for name, (_, default) in KAFKAS.items()}
    assert Configs(link, new_topic(settings=settings)).overrides() == settings


@pytest.mark.parametrize("version", range(1, 5))
def test_every_version_gives_sources_and_synonyms(link, new_topic, version):
    configs = Configs(link, new_topic(settings={"cleanup.policy": "compact"}))
    keys = ["cleanup.policy", "retention.bytes", "no.such"]
    rows = configs.rows(keys, version, include_synonyms=True)
    assert {name: (row.value, row.config_source) for name, row in rows.items()} == {
        "cleanup.policy": ("compact", Source.TOPIC),
        "retention.bytes": ("-1", Source.DEFAULT),
    }
    assert [(s.name, s.value, s.source) for s in rows["cleanup.policy"].synonyms] == [
        ("cleanup.policy", "compact", Source.TOPIC),
        ("log.cleanup.policy", "delete", Source.DEFAULT),
    ]
    assert [row.synonyms for row in configs.rows(keys, version).values()] == [[], []]


def test_documentation_comes_when_asked_for(configs):
    assert configs.rows(include_documentation=True)["retention.ms"].documentation
    assert not configs.rows()["retention.ms"].documentation


def test_a_brokers_settings(link, node):
    rows = Configs(link, str(node), BROKER).rows()
    keys = ["message.max.bytes", "num.partitions", "auto.create.topics.enable", "broker.id"]
    assert [rows[key].value for key in keys] == ["11534336", "1", "true", str(node)]
    assert rows["log.cleanup.policy"].config_source == Source.DEFAULT
    assert Configs(link, "", BROKER).describe().error_code == 0


def test_each_resource_has_its_own_outcome(link, topic, name, node):
    errors = {
        (TOPIC, topic): 0,
        (TOPIC, name): Error.UNKNOWN_TOPIC_OR_PARTITION,
        (TOPIC, "no/such"): Error.INVALID_TOPIC_EXCEPTION,
        (BROKER, str(node + 1)): Error.INVALID_REQUEST,
        (BROKER, "first"): Error.INVALID_REQUEST,
    }
    resources = [Configs(link, each, kind).resource for kind, each in errors]
    rows = link.ask("DescribeConfigs", 4, resources=resources).results
    assert {(row.resource_type, row.resource_name): row.error_code for row in rows} == errors


@pytest.mark.parametrize("version", range(3))
def test_alter_configs_replaces_every_setting(configs, version):
    for settings in [{"retention.ms": "9000", "segment.ms": "8000"}, {"segment.ms": "7000"}, {}]:
        assert configs.replace(settings, version).error_code == 0
        configs.wait_for(settings)


@pytest.mark.parametrize("version", range(2))
def test_each_incremental_operation(configs, version):
    kept = {"segment.ms": "8000"}
    for change, expected in [
        ((SET, "segment.ms", "8000"), {}),
        ((APPEND, "cleanup.policy", "compact"), {"cleanup.policy": "delete,compact"}),
        ((APPEND, "cleanup.policy", "delete"), {"cleanup.policy": "delete,compact"}),
        ((SUBTRACT, "cleanup.policy", "delete"), {"cleanup.policy": "compact"}),
        ((DELETE, "cleanup.policy", None), {}),
        ((DELETE, "cleanup.policy", None), {}),
    ]:
        assert configs.change(change, version=version).error_code == 0
        configs.wait_for(kept | expected)


@pytest.mark.parametrize("validate_only", [False, True])
@pytest.mark.parametrize("case", REFUSED_CHANGES)
def test_a_refused_change_changes_nothing(configs, case, validate_only):
    changes, error = REFUSED_CHANGES[case]
    answer = configs.change((SET, "segment.ms", "8000"), *changes, validate_only=validate_only)
    assert (answer.error_code, bool(answer.error_message)) == (error, True)
    assert configs.change((SET, "flush.ms", "1")).error_code == 0
    configs.wait_for({"flush.ms": "1"})


def test_validate_only_and_a_refused_replacement_change_nothing(configs):
    assert configs.change((SET, "segment.ms", "8000"), validate_only=True).error_code == 0
    assert configs.replace({"retention.ms": "9000"}, validate_only=True).error_code == 0
    assert configs.replace({"segment.ms": "1", "no.such": "1"}).error_code == Error.INVALID_CONFIG
    assert configs.change((SET, "flush.ms", "1")).error_code == 0
    configs.wait_for({"flush.ms": "1"})


def test_altering_an_unknown_topic(link, name):
    configs = Configs(link, name)
    answers = [configs.replace({"flush.ms": "1"}), configs.change((SET, "flush.ms", "1"))]
    assert [answer.error_code for answer in answers] == [Error.UNKNOWN_TOPIC_OR_PARTITION] * 2


def test_a_change_acts_without_a_restart(link, topic, configs):
    def append():
        return link.produce(topic, batch([b"x" * 2000])).error

    assert append() == 0
    assert configs.change((SET, "max.message.bytes", "1000")).error_code == 0
    until(lambda: append() == Error.MESSAGE_TOO_LARGE)
    assert configs.replace({"message.timestamp.type": "LogAppendTime"}).error_code == 0
    until(lambda: append() == 0)
    assert link.stored(topic)[-1].flags & LOG_APPEND_TIME


def test_listing_what_has_settings(link, topic, node):
    def listed(*kinds):
        answer = link.ask("ListConfigResources", 1, resource_types=list(kinds))
        return {(row.resource_type, row.resource_name) for row in answer.config_resources}

    assert {(TOPIC, topic), (BROKER, str(node))} <= listed()
    assert listed(BROKER) == {(BROKER, str(node))}
    assert link.ask("ListConfigResources", 0).config_resources == []


@pytest.mark.millrace_only
@pytest.mark.parametrize(
    ("setting", "value"),
    [("remote.storage.enable", "true"), ("unclean.leader.election.enable", "true")],
)
def test_an_untrue_promise_is_refused_by_name(link, name, configs, setting, value):
    created = link.create(name, settings={setting: value})
    changed = configs.change((SET, setting, value))
    assert (created.error, changed.error_code) == (Error.INVALID_CONFIG,) * 2
    assert setting in created.message
    assert setting in changed.error_message
