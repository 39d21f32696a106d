"""Every way in which the clients consume in a group."""

from collections.abc import Callable
from functools import partial

from clients import aio, confluent, kafka_python, kafkajs, kcat
from clients.member import Member

STRATEGIES = ["range", "roundrobin", "cooperative-sticky"]

FOLLOWERS: dict[str, Callable[[Member], None]] = {
    **{f"confluent-{name}": partial(confluent.follow, strategy=name) for name in STRATEGIES},
    "confluent-kip-848": partial(confluent.follow, strategy=None),
    "kafka-python": kafka_python.follow,
    "aiokafka": aio.follow,
    "kafkajs": kafkajs.follow,
    "kcat": kcat.follow,
}
