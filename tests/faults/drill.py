"""Runs the commands of docs/operations.md. Its name keeps it out of a plain run."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from operations.kafka_server import running_kafka
from operations.manual import commands
from operations.package import build
from operations.site import FIRST_THREE, Site
from polling import until

AUTHORITY, FOLDERS = commands("Certificates and secrets")
_, FOLLOW, START, WAIT = commands("Setting a server up")
AS_SHOP = "millrace --user shop --password-file shop-password"

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def package(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build(tmp_path_factory.mktemp("package"))


@pytest.fixture
def site(tmp_path: Path, package: Path) -> Iterator[Site]:
    with closing(Site(tmp_path, package)) as site:
        yield site
        for name, server in site.servers.items():
            log = server.run("journalctl --no-pager")
            (tmp_path / f"{name}.log").write_text(log)
        print(f"The servers' logs are in {tmp_path}")


@pytest.fixture
def cluster(site: Site) -> Site:
    site.at_desk(AUTHORITY)
    site.at_desk(FOLDERS)
    for name in reversed(FIRST_THREE):
        site.set_up(name).run(START if name == "mill1" else FOLLOW + START)
    site.run("mill2", WAIT)
    site.run("mill1", FOLLOW)
    assert site.run("mill1", *commands("The first application")).endswith("hello\n")
    shop = site.install("shop")
    for name in ("ca.pem", "admin-password", "admin.sh"):
        (shop.home / name).write_text(site.run("mill1", f"cat /etc/millrace/{name}"))
        shop.run(f"mv {name} /etc/millrace")
    return site


def test_installing_backing_up_and_removing_a_lone_broker(site: Site) -> None:
    server, start = site.install("mill1"), commands("Installing")[2]
    assert server.run("systemd-analyze verify millrace-{broker,observer}.service 2>&1") == ""
    assert not server.succeeds("systemctl is-active millrace-broker millrace-observer")
    assert server.run(start).endswith("hello\n")
    assert server.run("ps -o user= -p $(systemctl show -P MainPID millrace-broker)") == "millrace\n"

    stop, save, restore = commands("Backup and restore")
    assert server.run(stop + save + start).endswith("hello\nhello\n")
    assert server.run(stop + restore + start).count("hello\n") == 2

    server.run("echo 'partitions = 7' >> /etc/millrace/broker.toml")
    assert "runs the old version" in server.run(commands("Installing")[1])
    server.run("grep -x 'partitions = 7' /etc/millrace/broker.toml && dpkg --remove millrace")
    assert not server.succeeds("systemctl is-active millrace-broker")
    assert "were kept" in server.run("dpkg --purge millrace")
    assert server.run("find /etc /usr/bin -name '*millrace*'") == ""
    assert server.run(commands("Installing")[1] + start).count("hello\n") == 3


def test_sizing_renewing_certificates_and_a_rolling_restart(cluster: Site) -> None:
    print(cluster.run("shop", *commands("Sizing")))
    curl = 'curl -fsS --cacert $MILLRACE_TLS_CA -u "admin:$(cat $MILLRACE_PASSWORD_FILE)"'
    for port in (9644, 9645):
        assert "millrace_" in cluster.run("shop", f"{curl} https://mill2:{port}/metrics")

    with cluster.under_load():
        cluster.at_desk(FOLDERS)
        for name in FIRST_THREE:
            shutil.copytree(
                cluster.desk / name, cluster.servers[name].home / name, dirs_exist_ok=True
            )
            cluster.run(name, f"install -m 640 -g millrace {name}/server.* /etc/millrace")
            shown = cluster.run("shop", f"openssl s_client -connect {name}:9092")
            assert (cluster.desk / name / "server.pem").read_text() in shown
        for name in FIRST_THREE * 2:
            cluster.run(name, commands("Rolling restart")[0])


def test_replacing_disks_and_servers(cluster: Site) -> None:
    empty_broker, disconnect, rename = commands("Replacing a broker")
    empty_observer, remove = commands("Replacing an observer")

    def brokers() -> dict[str, int]:
        rows = cluster.survey()["brokers"]
        return {row["address"]: row["id"] for row in rows if row["state"] == "alive"}

    before = brokers()
    with cluster.under_load():
        for name in FIRST_THREE:
            cluster.run(name, empty_broker + empty_observer)
        cluster.destroy("mill2")
        cluster.set_up("mill2").run(FOLLOW + START)
        cluster.run("mill2", WAIT)
        assert brokers() == before

        cluster.destroy("mill3")
        cluster.at_desk(FOLDERS.replace(" ".join(FIRST_THREE), "mill4"))
        cluster.set_up("mill4").run(FOLLOW + START)
        cluster.run("mill1", disconnect + remove)
        for name in cluster.servers:
            cluster.run(name, rename)
        for name in ("mill1", "mill2", "mill4"):
            cluster.run(name, commands("Rolling restart")[0])
    assert sorted(brokers()) == ["mill1:9092", "mill2:9092", "mill4:9092"]
    assert len(cluster.survey()["observers"]) == 3
    assert cluster.run("mill1", f"{AS_SHOP} consume orders") == "hello\n"


def test_backup_and_restore_in_place_and_on_new_servers(cluster: Site) -> None:
    stop, save, restore = commands("Backup and restore")

    def everywhere(*scripts: str) -> None:
        for script in scripts:
            for name in FIRST_THREE:
                cluster.run(name, script)

    cluster.run("mill1", "echo unread | millrace produce orders")
    everywhere(stop, save, START, WAIT)
    cluster.run("mill1", "millrace topic delete orders; millrace user delete shop")
    everywhere(stop)
    for name in FIRST_THREE[1:]:
        backup = shutil.copy(cluster.servers[name].home / f"millrace-{name}.tar.gz", cluster.desk)
        cluster.destroy(name)
        shutil.copy(backup, cluster.install(name).home)
    for name in FIRST_THREE:
        cluster.servers[name].run(restore)
    everywhere(START, WAIT)
    assert cluster.run("mill1", f"{AS_SHOP} consume orders --group billing") == "unread\n"
    cluster.run("mill1", f"echo more | {AS_SHOP} produce orders")
    assert sorted(cluster.run("mill1", "millrace consume orders").split()) == [
        "hello",
        "more",
        "unread",
    ]


@pytest.mark.skipif("KAFKA_LIBS" not in os.environ, reason="needs KAFKA_LIBS")
def test_moving_from_kafka(cluster: Site) -> None:
    def kafka(arguments: str) -> str:
        return cluster.run("shop", f"env -i millrace --brokers kafka:9092 {arguments}")

    def records(text: str) -> list[str]:
        rows = sorted(map(json.loads, text.splitlines()), key=lambda row: row["partition"])
        return [json.dumps(row | {"offset": None}) for row in rows]

    with running_kafka(os.environ["KAFKA_LIBS"], cluster.directory, cluster.network):
        settings = "-s cleanup.policy=compact -s segment.ms=100 -s min.cleanable.dirty.ratio=0"
        kafka(f"topic create payments -p 3 {settings}")
        # Old values are compacted away, which leaves gaps among the offsets.
        for first in (0, 150, 400, 600):
            lines = f"<(seq {first} {first + 199} | sed 's/.*/&,value &/')"
            kafka(f"produce payments {lines} -K , -H from={first} && sleep 0.3")
        until(lambda: len(kafka("consume payments").splitlines()) == 750, "compaction")
        groups = {"ledger": 300, "'an odd name'": 20, "done": 750}
        for group, count in groups.items():
            kafka(f"consume payments --group {group} -n {count}")

        cluster.run("shop", *commands("Moving from Kafka"))
        for how in ["", *(f"--group {group}" for group in groups)]:
            here = records(cluster.run("shop", f"millrace consume payments --json {how}"))
            assert here == records(kafka(f"consume payments --json {how}"))
            assert len(here) == 750 - groups.get(how.removeprefix("--group "), 0)
        ours = json.loads(cluster.run("shop", "millrace topic describe payments --json"))
        assert {row["setting"] for row in ours["settings"]} == {
            "cleanup.policy",
            "segment.ms",
            "min.cleanable.dirty.ratio",
        }
