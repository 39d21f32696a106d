"""Gives each test a broker: the one at BOOTSTRAP, or else Millrace in each of two shapes."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

from broker_process import Broker
from clients.groups import FOLLOWERS
from clients.member import Member
from cluster_process import Cluster
from wire.classic_member import ClassicMember
from wire.configs import Configs
from wire.group import Group
from wire.link import Link
from wire.metadata import metadata
from wire.transactor import Transactor

BOOTSTRAP = os.environ.get("BOOTSTRAP")
SHAPES = {"external": 0} if BOOTSTRAP else {"one-core": 1, "four-executors": 4}


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = [it for it in items if not (it.get_closest_marker("once") and "one-core" in it.name)]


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


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    if BOOTSTRAP:
        pytest.skip("needs to kill a broker")
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as own:
        yield own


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
def configs(link: Link, topic: str) -> Configs:
    return Configs(link, topic)


@pytest.fixture
def append_time_topic(new_topic: Callable[..., str]) -> str:
    return new_topic(settings={"message.timestamp.type": "LogAppendTime"})


@pytest.fixture
def node(link: Link) -> int:
    """The id of the only broker."""
    return link.call(metadata([])).brokers[0].id


@pytest.fixture
def group(link: Link) -> Group:
    """A group that does not exist yet."""
    return Group(link, unique_name())


@pytest.fixture
def new_member(
    connect: Callable[[str], Link], address: str, group: Group
) -> Callable[..., ClassicMember]:
    def create(**options: Any) -> ClassicMember:
        return ClassicMember(connect(address), group.name, **options)

    return create


@pytest.fixture(params=[1, 2], ids=["protocol-1", "protocol-2"])
def protocol(request: pytest.FixtureRequest) -> int:
    """Each version of the transaction protocol."""
    return int(request.param)


@pytest.fixture
def new_transactor(link: Link) -> Callable[..., Transactor]:
    """A started producer, with a transactional id of its own."""
    return lambda *protocol, **options: Transactor(link, unique_name(), *protocol).start(**options)


@pytest.fixture
def follow() -> Iterator[Callable[..., Member]]:
    """Starts the named client, given an address, a topic and a group."""
    with ExitStack() as members:
        yield lambda client, *job: members.enter_context(closing(Member(FOLLOWERS[client], *job)))


@pytest.fixture
def program() -> str:
    """The `millrace` command."""
    broker = os.environ.get("MILLRACE_BROKER")
    if not broker:
        pytest.skip("needs MILLRACE_BROKER, with the millrace program beside it")
    return str(Path(broker).with_name("millrace"))
