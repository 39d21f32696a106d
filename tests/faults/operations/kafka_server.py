"""Apache Kafka, as one node in a network namespace."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from chaos.network import CLIENT_PORT, Network
from polling import until

SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{address},CONTROLLER://127.0.0.1:9093
advertised.listeners=PLAINTEXT://{address}
log.dirs={data}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=200
"""


@contextmanager
def running_kafka(libraries: str, directory: Path, network: Network) -> Iterator[str]:
    """Gives its address."""
    host, settings = network.hosts["kafka"], directory / "kafka.properties"
    address = f"{host}:{CLIENT_PORT}"
    settings.write_text(SETTINGS.format(address=address, data=directory / "kafka"))
    java = [*network.inside("kafka"), "java", "-XX:TieredStopAtLevel=1", "-cp", f"{libraries}/*"]
    formatting = ["kafka.tools.StorageTool", "format", "-t", "drill", "-c", str(settings)]
    subprocess.run([*java, *formatting], check=True)

    def is_listening() -> bool:
        with closing(socket.socket()) as caller:
            return caller.connect_ex((host, CLIENT_PORT)) == 0

    with subprocess.Popen([*java, "kafka.Kafka", str(settings)]) as process:
        try:
            until(is_listening, "Kafka to start")
            yield address
        finally:
            process.kill()
