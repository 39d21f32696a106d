"""What the clients send and receive, in a form that they share."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Message:
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes]] = field(default_factory=list)
    time: int | None = None
    # None leaves the choice to the client's partitioner.
    partition: int | None = 0


@dataclass
class Received:
    message: Message
    offset: int
    log_append_time: bool


@dataclass
class Transaction:
    messages: list[Message]
    commits: bool = True
    # To commit for partition 0 of the topic, in the group that has the transactional id's name.
    offset: int | None = None
    # Runs once the broker has all of the above.
    before_end: Callable[[], object] = lambda: None


@dataclass
class Options:
    """None stands for the client's default."""

    codec: str | None = None
    acks: int | None = None
    idempotent: bool | None = None
    # Under the client's own names.
    settings: dict[str, int] = field(default_factory=dict)

    def named(self, codec: str, acks: str, idempotent: str) -> dict[str, str | int]:
        """The options that are set, under the given names."""
        chosen = {codec: self.codec, acks: self.acks, idempotent: self.idempotent}
        return {name: value for name, value in chosen.items() if value is not None} | self.settings
