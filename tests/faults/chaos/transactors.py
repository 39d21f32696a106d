"""Transactional producers, one for each version of the protocol."""

import itertools
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from confluent_kafka import KafkaException, Producer

from chaos.actor import Actor
from chaos.clients import PROMPT_SECONDS, settings
from chaos.history import Ended, Ending, History, Resumed, Staged
from chaos.probes import Ledger, Line, Probe
from chaos.rig import Rig
from chaos.topics import KEYED, PLAIN, ROAMING, ROAMING_KEYED, split, value_of
from wire.errors import Error
from wire.find_coordinator import GROUP, TRANSACTION
from wire.transactor import Transactor

# They share these with the other writers, and with compaction and moves.
TOPICS = {place: it for it in (PLAIN, KEYED, ROAMING, ROAMING_KEYED) for place in it.places}
HOT_KEYS, SIZE = 5, 40
COMMIT_SHARE = 0.7
# Too long for a busy machine to reach, and short of the patience for a stable offset.
TIMEOUT_MS = 20_000
# With these a coordinator says that it has not committed, and will not.
REFUSALS = {Error.PRODUCER_FENCED, Error.INVALID_TXN_STATE}

_numbers = itertools.count()


def draw_records(actor: Actor, transaction: int) -> Iterator[tuple[str, bytes | None, bytes]]:
    """The place, key and value of each, noted in the history as it is taken."""
    for place in actor.random.choices(list(TOPICS), k=actor.random.randint(2, 5)):
        key = None
        if TOPICS[place].is_compacted:
            is_hot = actor.random.random() < 0.9
            key = f"{actor.name}-{actor.random.randrange(HOT_KEYS if is_hot else 1 << 60)}"
        record = actor.attempt(place, SIZE, producer=actor.name, key=key, transaction=transaction)
        yield place, key.encode() if key else None, value_of(record, SIZE)


class Teller(Actor):
    """confluent-kafka, which keeps its epoch from one transaction to the next.

    So, as with Kafka, a request that it sent twice could take effect in a later transaction.
    After any that was slow or failed it starts again, which fences those.
    """

    PAUSE_SECONDS = 0.1
    PATIENCE_SECONDS = 5
    producer: Producer | None = None

    def step(self) -> None:
        producer, self.producer = self.producer or self._new_producer(), None
        with suppress(KafkaException):
            began = time.monotonic()
            if producer and self._transact(producer) and time.monotonic() < began + PROMPT_SECONDS:
                self.producer = producer

    def finish(self) -> None:
        """Aborts what it may have left open, or the final read would wait for the timeout."""
        self.producer = self.producer or self._new_producer()

    def _new_producer(self) -> Producer | None:
        own = {"transactional.id": self.name, "transaction.timeout.ms": TIMEOUT_MS, "debug": "eos"}
        producer = Producer(settings(self.rig) | own)
        try:
            producer.init_transactions(self.PATIENCE_SECONDS)
            # Otherwise it may wait a second before it asks about a topic.
            for topic in {it.name for it in TOPICS.values()}:
                producer.list_topics(topic, self.PATIENCE_SECONDS)
        except KafkaException:
            return None
        return producer

    def _transact(self, producer: Producer) -> bool:
        number, errors = next(_numbers), []
        producer.begin_transaction()
        for place, key, value in draw_records(self, number):
            topic, index = split(place)
            producer.produce(
                topic,
                value,
                key,
                partition=index,
                on_delivery=lambda error, _: errors.append(error),
            )
        if producer.flush(self.PATIENCE_SECONDS) or any(errors):
            return False
        if commits := self.random.random() < COMMIT_SHARE:
            self.history.add(Ending(number))
            producer.commit_transaction(self.PATIENCE_SECONDS)
        else:
            producer.abort_transaction(self.PATIENCE_SECONDS)
        self.history.add(Ended(number, self.name, commits))
        return True


class Clerk(Probe):
    """Speaks the second protocol, in which no late request may do harm, and sends some on purpose.

    Each transaction also commits its own id as the offset of the group with the clerk's name.
    """

    PAUSE_SECONDS = 0.1
    # Some transactions are left open under an id that is never used again.
    ORPHAN_SHARE, ORPHAN_TIMEOUT_MS = 0.02, 1500

    def __init__(self, name: str, rig: Rig, history: History, seed: int) -> None:
        super().__init__(name, rig, history, seed)
        # None unless the last transaction ended for certain.
        self.producer: Transactor | None = None
        # As it was before that end.
        self.late: Transactor | None = None

    def probe(self) -> None:
        with self._connected():
            self._transact()
            if self.random.random() < self.ORPHAN_SHARE:
                number = next(_numbers)
                if orphan := self._start(f"orphan-{number}", self.ORPHAN_TIMEOUT_MS):
                    self._fill(orphan, number)

    def finish(self) -> None:
        """Aborts what it may have left open, or the final read would wait for the timeout."""
        with suppress(OSError), self._connected():
            self._start(self.name, TIMEOUT_MS)

    def _start(self, name: str, timeout_ms: int) -> Transactor | None:
        producer = Transactor(self._coordinator(name, TRANSACTION), name, protocol=2)
        return None if producer.init(timeout_ms=timeout_ms).error else producer

    def _transact(self) -> None:
        producer, self.producer = self.producer or self._start(self.name, TIMEOUT_MS), None
        number = next(_numbers)
        if not producer or not self._fill(producer, number):
            return
        producer.link = self._coordinator(self.name, TRANSACTION)
        if self.late and self.random.random() < 0.3:
            self._haunt(self.late.copy(link=producer.link))
        late = producer.copy()
        if commits := self.random.random() < COMMIT_SHARE:
            self.history.add(Ending(number))
        error = producer.end(commits)
        if not error or error in REFUSALS:
            self.history.add(Ended(number, self.name, commits and not error))
        if not error:
            self.producer, self.late = producer, late

    def _fill(self, producer: Transactor, number: int) -> bool:
        """Whether every write was acknowledged."""
        if not all(self._send(producer, *record) for record in draw_records(self, number)):
            return False
        group = self._group()
        error, resumed = group.stable(PLAIN.name)
        if producer.commit_offset(group, PLAIN.name, number):
            return False
        # As in Kafka, a deposed coordinator may answer a read. It cannot take a write.
        if not error:
            self.history.add(Resumed(self.name, resumed))
        self.history.add(Staged(number, self.name))
        return True

    def _haunt(self, late: Transactor) -> None:
        """Requests of an earlier transaction arrive in the middle of this one."""
        number = next(_numbers)
        self._send(late, *next(draw_records(self, number)))
        late.commit_offset(self._group(), PLAIN.name, number)
        late.end(self.random.random() < 0.5)

    def _send(self, producer: Transactor, place: str, key: bytes | None, value: bytes) -> bool:
        topic, index = split(place)
        rows = [row for row in self._guide.describe(topic).partitions if row.index == index]
        leader = self._line_to(rows[0].leader if rows else None)
        return not producer.send(topic, value, partition=index, via=leader, key=key).error

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """The guide says who leads and who coordinates. Other lines open as they are needed."""
        self._lines: dict[int, Line] = {}
        with ExitStack() as self._open, self.line() as self._guide:
            yield

    def _group(self) -> Ledger:
        return Ledger(self._coordinator(self.name, GROUP), self.name)

    def _coordinator(self, key: str, kind: int) -> Line:
        return self._line_to(self._guide.coordinator(key, kind))

    def _line_to(self, node: int | None) -> Line:
        if node is None or node < 0:
            raise ConnectionError("no broker is named")
        if node not in self._lines:
            self._lines[node] = self._open.enter_context(self.line(f"broker{node}"))
        return self._lines[node]
