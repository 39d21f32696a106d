"""Millrace's own consumer, as `millrace consume`, in a group with librdkafka members."""

import json
import re
from contextlib import ExitStack, closing
from functools import partial

import pytest

from clients.groups import FOLLOWERS
from clients.member import Member
from conftest import SHAPES
from polling import until
from test_group_clients import write

# Five partitions among three members, in the order of their ids.
SHARES = {"range": [{0, 1}, {2, 3}, {4}], "roundrobin": [{0, 3}, {1, 4}, {2}]}


def follow_with_millrace(member, program, assignor):
    def on_line(line):
        if line.startswith("{"):
            record = json.loads(line)
            member.records.append((record["partition"], record["offset"], record["value"].encode()))
        elif line.startswith("Assigned"):
            member.partitions = set(map(int, re.findall(r"[:,] (\d+)", line)))
        else:
            print(line, end="")

    group = ["--group", member.group, "--assignor", assignor]
    flags = ["--brokers", member.address, "--follow", "--json", "--verbose"]
    member.run_program([program, "consume", member.topic, *group, *flags], on_line)


@pytest.mark.parametrize("leader", ["millrace", "librdkafka"])
@pytest.mark.parametrize("assignor", SHARES)
@pytest.mark.parametrize("executors", list(SHAPES)[:1], indirect=True)
def test_a_group_is_shared_with_librdkafka(
    program, address, link, new_topic, group, assignor, leader
):
    topic = new_topic(5)
    kinds = {
        "millrace": partial(follow_with_millrace, program=program, assignor=assignor),
        "librdkafka": FOLLOWERS[f"confluent-{assignor}"],
    }
    (other,) = set(kinds) - {leader}
    with ExitStack() as running:

        def start(kind):
            return running.enter_context(closing(Member(kinds[kind], address, topic, group.name)))

        # The first member leads for as long as it stays.
        first = start(leader)
        before = write(link, topic, 5, range(3))
        assert first.read(15) == before
        until(lambda: list(group.offsets().values()) == [3] * 5, "its commit")

        members = [first, start(other), start(other)]
        first.wait_until(
            lambda: (
                sorted(sorted(m.partitions) for m in members)
                == sorted(map(sorted, SHARES[assignor]))
            ),
            "the expected shares",
        )
        rows = sorted(group.describe().members, key=lambda row: row.member_id)
        for row, share in zip(rows, SHARES[assignor], strict=True):
            is_first = (row.client_id == "rdkafka") == (leader == "librdkafka")
            assert is_first == (share == first.partitions)

        during = write(link, topic, 5, range(3, 6))
        first.records[:15] = []
        for member in members:
            own = [record for record in during if record[0] in member.partitions]
            assert member.read(len(own)) == own
            member.records.clear()

        # Each kind resumes from what the other committed.
        first.close()
        stayer = members[1]
        members[2].close()
        stayer.wait_until(lambda: len(stayer.partitions) == 5, "all partitions")
        after = write(link, topic, 5, range(6, 9))
        assert stayer.read(15) == after
    assert group.offsets() == {(topic, p): 9 for p in range(5)}
    assert not group.describe().members
