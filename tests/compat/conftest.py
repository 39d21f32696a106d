"""Gives each test a broker: the one at BOOTSTRAP, or else Millrace in each of two shapes."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from broker_process import Broker
from wire.link import Link

BOOTSTRAP = os.environ.get("BOOTSTRAP")
SHAPES = {"external": 0} if BOOTSTRAP else {"one-core": 1, "four-executors": 4}


def unique_name() -> str:
    return f"compat-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session", params=SHAPES)
def executors(request: pytest.FixtureRequest) -> int:
    return SHAPES[request.param]


@pytest.fixture(scope="session")
def address(executors: int, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    if BOOTSTRAP:
        yield BOOTSTRAP
        return
    shared = Broker(tmp_path_factory.mktemp("broker"), executors)
    yield shared.address
    shared.stop()


@pytest.fixture
def broker(executors: int, tmp_path: Path) -> Iterator[Broker]:
    """A broker of the test's own, to kill and restart."""
    if BOOTSTRAP:
        pytest.skip("needs to restart the broker")
    own = Broker(tmp_path, executors)
    yield own
    own.stop()


@pytest.fixture
def connect() -> Iterator[Callable[[str], Link]]:
    with ExitStack() as links:
        yield lambda address: links.enter_context(closing(Link(address)))


@pytest.fixture
def link(connect: Callable[[str], Link], address: str) -> Link:
    return connect(address)


@pytest.fixture
def other_link(connect: Callable[[str], Link], address: str) -> Link:
    return connect(address)


@pytest.fixture
def name() -> str:
    """A topic name that is not in use."""
    return unique_name()


@pytest.fixture
def new_topic(link: Link) -> Callable[..., str]:
    def create(partitions: int = 1, settings: dict[str, str | None] | None = None) -> str:
        topic = unique_name()
        assert link.create(topic, partitions, settings=settings or {}).error == 0
        link.wait_for(topic, partitions)
        return topic

    return create


@pytest.fixture
def topic(new_topic: Callable[..., str]) -> str:
    return new_topic()


@pytest.fixture
def append_time_topic(new_topic: Callable[..., str]) -> str:
    return new_topic(settings={"message.timestamp.type": "LogAppendTime"})
