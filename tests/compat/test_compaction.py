"""Compaction. Old timestamps stand in for waiting."""

import pytest

from clients import confluent, kcat
from clients.groups import FOLLOWERS
from polling import until
from segments import COMPACTED, FILLER, HOUR_MS, kept, seal
from wire.configs import SET, Configs
from wire.encoding import MIB
from wire.errors import Error
from wire.records import COMPRESSORS, batch, now_ms

OLD = now_ms() - 2 * HOUR_MS


@pytest.fixture
def compacted(new_topic):
    return new_topic(settings=COMPACTED)


def wait_for(link, topic, expected):
    until(lambda: kept(link, topic) == expected, f"only {expected} to be left")


def write_gaps(link, topic, codec):
    """Returns the offsets and values that compaction will leave.

    One batch loses its first, a middle and its last record, and two lose everything. The second of
    those is its producer's last, whose header stays.
    """
    producer = link.new_producer().id, 0, 0
    for keys, options in [("abacda", {}), ("e", {}), ("e", {"producer": producer}), ("aee", {})]:
        first = link.end(topic)
        values = [b"value-%d" % (first + n) for n in range(len(keys))]
        times = [OLD + first + n for n in range(len(keys))]
        data = batch(values, keys=[k.encode() for k in keys], times=times, codec=codec, **options)
        assert link.produce(topic, data).error == 0
    seal(link, topic)
    return [(offset, b"value-%d" % offset) for offset in (1, 3, 4, 8, 10)]


def wait_for_gaps(link, topic):
    until(lambda: sum(b.count for b in link.stored(topic) if b.base <= 10) == 5, "compaction")


def test_a_record_needs_a_key(link, compacted):
    assert link.produce(compacted, batch([b"x"])).error == Error.INVALID_RECORD
    assert link.produce(compacted, batch([b"x"], key=b"")).outcome == (0, 0)


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_the_last_value_of_each_key_stays_at_its_offset(link, new_topic, policy):
    topic = new_topic(settings=COMPACTED | {"cleanup.policy": policy})
    for n in range(10):
        link.produce(topic, batch([b"%d" % n], key=b"k%d" % (n % 2)))
    seal(link, topic)
    wait_for(link, topic, {8: b"8", 9: b"9"})
    assert (link.start(topic), link.end(topic)) == (0, 12)
    assert [r.offset for b in link.fetch(topic, 3).batches for r in b.records()][:2] == [8, 9]

    link.produce(topic, batch([b"again"], key=b"k0"))
    seal(link, topic)
    wait_for(link, topic, {9: b"9", 12: b"again"})


def test_turning_compaction_on_cleans_what_is_there(link, new_topic):
    topic = new_topic(settings=COMPACTED | {"cleanup.policy": "delete"})
    link.produce(topic, batch([b"keyless"]))
    link.produce(topic, batch([b"old", b"new"], key=b"k"))
    seal(link, topic)
    assert Configs(link, topic).change((SET, "cleanup.policy", "compact")).error_code == 0
    wait_for(link, topic, {2: b"new"})


def test_every_codec(address, link, new_topic):
    topics = {codec: new_topic(settings=COMPACTED) for codec in COMPRESSORS}
    left = {codec: write_gaps(link, topic, codec) for codec, topic in topics.items()}
    for codec, topic in topics.items():
        wait_for_gaps(link, topic)
        first = link.stored(topic)[0]
        assert (first.codec, first.base, first.count) == (COMPRESSORS[codec][0], 0, 3)
        received = confluent.consume(address, topic, 5, {0: 0})
        assert [(r.offset, r.message.value) for r in received] == left[codec]
        assert [r.message.time for r in received] == [OLD + r.offset for r in received]
        assert [link.offset(topic, OLD + n).offset for n in (0, 2, 5)] == [1, 3, 8]


def check_every_client(address, follow, topic, expected):
    members = {client: follow(client, address, topic, f"{topic}-{client}") for client in FOLLOWERS}
    for client, member in members.items():
        what = f"{client} to reach the end"
        member.wait_until(lambda m=member: m.records and m.records[-1][1] == expected[-1], what)
        assert [offset for _, offset, _ in member.records] == expected, client
        member.leaving.set()


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_every_client_reads_over_gaps_to_the_end(address, link, compacted, follow, codec):
    offsets = [offset for offset, _ in write_gaps(link, compacted, codec)]
    wait_for_gaps(link, compacted)
    check_every_client(address, follow, compacted, [*offsets, 11, 12])


def test_every_client_crosses_a_gap_before_a_batch_that_fills_a_fetch(
    address, link, new_topic, follow
):
    """A response with only an empty batch in it leaves some clients where they were."""
    topic = new_topic(settings=COMPACTED | {"segment.bytes": str(2 * MIB)})
    large = b"." * (MIB + 1)
    for key, value in [(b"k", b"old"), (b"k", large), (FILLER, large)]:
        assert link.produce(topic, batch([value], key=key)).error == 0
    until(lambda: list(kept(link, topic)) == [1])
    check_every_client(address, follow, topic, [1, 2])


@pytest.mark.millrace_only
def test_clients_read_a_log_that_ends_in_a_gap(address, link, new_topic, follow):
    """Kafka never cleans the newest records of an idle partition."""
    hasty = {"max.compaction.lag.ms": "100", "delete.retention.ms": "0"}
    topic = new_topic(settings=COMPACTED | hasty)
    for key, value in [(b"kept", b"value"), (b"gone", b"value"), (b"gone", None)]:
        link.produce(topic, batch([value], key=key))
    wait_for(link, topic, {0: b"value"})
    assert kcat.read(address, topic) == b"value\n"
    link.produce(topic, batch([b"later"], key=b"later"))
    check_every_client(address, follow, topic, [0, 3])


def test_a_tombstone_stays_for_delete_retention_ms(link, new_topic):
    lasting, brief = topics = [
        new_topic(settings=COMPACTED | {"delete.retention.ms": str(ms)}) for ms in (HOUR_MS, 100)
    ]
    for topic in topics:
        link.produce(topic, batch([b"value", None, b"other"], keys=[b"k", b"k", b"other"]))
        seal(link, topic)
    wait_for(link, lasting, {1: None, 2: b"other"})

    def expired():
        # Kafka looks at a log again only when more has been written.
        if len(link.stored(brief)) <= 3:
            seal(link, brief)
        return kept(link, brief) == {2: b"other"}

    until(expired)
    link.produce(lasting, batch([b"newer"], key=b"other"))
    seal(link, lasting)
    wait_for(link, lasting, {1: None, 5: b"newer"})


def test_min_compaction_lag_spares_young_segments(link, new_topic):
    topic = new_topic(settings=COMPACTED | {"cleanup.policy": "delete"})
    for key, time in [(b"old", OLD), (b"young", now_ms())]:
        link.produce(topic, batch([b"first", b"second"], key=key, times=[time, time]))
        seal(link, topic, time)
    configs = Configs(link, topic)
    lag = (SET, "min.compaction.lag.ms", str(HOUR_MS))
    assert configs.change(lag, (SET, "cleanup.policy", "compact")).error_code == 0
    wait_for(link, topic, {1: b"second", 4: b"first", 5: b"second"})
    assert configs.change((SET, "min.compaction.lag.ms", "0")).error_code == 0
    wait_for(link, topic, {1: b"second", 5: b"second"})


def test_max_compaction_lag_overrides_the_ratio_and_the_segment_size(link, new_topic):
    lazy = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "1"}
    topic = new_topic(settings=lazy | {"max.compaction.lag.ms": "300"})
    link.produce(topic, batch([b"old", b"new"], key=b"k"))

    def compacted():
        # Kafka rolls a segment only when it appends.
        link.produce(topic, batch([b""], key=FILLER))
        return kept(link, topic) == {1: b"new"}

    until(compacted)


def test_a_producer_carries_on_after_its_records_are_compacted_away(link, compacted):
    producer = link.new_producer().id
    sent = [batch([b"mine"], key=b"k", producer=(producer, 0, n)) for n in range(4)]
    assert [link.produce(compacted, data).offset for data in sent[:2]] == [0, 1]
    link.produce(compacted, batch([b"theirs"], key=b"k"))
    seal(link, compacted)
    wait_for(link, compacted, {2: b"theirs"})
    assert link.produce(compacted, sent[3]).error == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert [link.produce(compacted, data).outcome for data in sent[1:3]] == [(0, 1), (0, 5)]
