"""The well-behaved client. Each answer must come within the connection's deadline."""

from contextlib import closing
from functools import cache

from polling import until
from wire.classic_member import ClassicMember, settle
from wire.encoding import MIB
from wire.group import Group
from wire.link import Link
from wire.records import batch

LARGE_VALUE = b"L" * (10 * MIB)


@cache
def large_batch() -> bytes:
    return batch([LARGE_VALUE])


class Citizen:
    """Also makes the topics that the others use: `heavy` starts with one large message."""

    def __init__(self, address: str) -> None:
        self.address, self.link = address, Link(address)
        for topic in ("small", "large", "heavy"):
            assert self.link.create(topic, 4).error == 0
            self.link.wait_for(topic, 4)
        assert self.link.produce("heavy", large_batch()).error == 0
        self._fill_the_cache()
        self.member = ClassicMember(self.link, "citizens")
        settle(Group(self.link, "citizens"), [self.member])

    def _fill_the_cache(self) -> None:
        """An empty cache would hide an excess elsewhere."""
        for turn in range(8):
            assert self.link.produce("large", large_batch(), turn % 4).error == 0

    def is_served(self) -> None:
        """On the connection that it has always had."""
        for turn in range(8):
            value, partition = b"%d" % turn * 1000, turn % 4
            written = self.link.produce("small", batch([value]), partition)
            assert written.error == 0
            (read,) = self.link.fetch("small", written.offset, partition).batches
            assert read.records()[0].value == value
            assert len(self.link.describe("small").partitions) == 4
            assert self.member.heartbeat() == 0

    def moves_a_large_message(self) -> None:
        """As any client, it connects again if a busy machine made it look stalled."""

        def attempt() -> bool:
            try:
                with closing(Link(self.address)) as link:
                    written = link.produce("large", large_batch())
                    assert written.error == 0
                    (read,) = link.fetch("large", written.offset).batches
                    assert read.records()[0].value == LARGE_VALUE
            except ConnectionError:
                return False
            return True

        until(attempt, "a large message to pass")

    def is_served_in_full(self) -> None:
        self.is_served()
        self.moves_a_large_message()
        self.is_served()
