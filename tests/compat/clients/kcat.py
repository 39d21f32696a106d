"""kcat, which as packaged by distributions brings an older librdkafka."""

import re
import subprocess

from clients.member import PACE_MS, Member
from polling import DEADLINE_SECONDS


def kcat(address: str, *arguments: str, stdin: bytes = b"") -> bytes:
    command = ["kcat", "-b", address, *arguments]
    return subprocess.check_output(command, input=stdin, timeout=DEADLINE_SECONDS)


def write(address: str, topic: str, lines: bytes, *arguments: str) -> None:
    kcat(address, "-P", "-t", topic, *arguments, stdin=lines)


def read(address: str, topic: str, *arguments: str) -> bytes:
    """Reads to the end, which kcat learns from a fetch that waits and comes back empty."""
    settings = ["-X", "check.crcs=true", "-X", "fetch.wait.max.ms=20"]
    return kcat(address, "-C", "-t", topic, "-e", "-q", *settings, *arguments)


def follow(member: Member) -> None:
    def on_line(line: str) -> None:
        if record := re.fullmatch(r"record (\d+) (\d+) (.*)\n", line):
            member.records.append((int(record[1]), int(record[2]), record[3].encode()))
        elif change := re.search(r"rebalanced .*: (assigned|revoked): (.*)", line):
            getattr(member, change[1])(map(int, re.findall(r"\[(\d+)\]", change[2])))
        else:
            print(line, end="")

    paced = ["heartbeat.interval.ms", "auto.commit.interval.ms", "fetch.wait.max.ms"]
    settings = [f"-X{name}={PACE_MS}" for name in paced] + ["-Xauto.offset.reset=earliest"]
    command = ["kcat", "-b", member.address, "-G", member.group, "-u", "-E", *settings]
    member.run_program([*command, "-f", r"record %p %o %s\n", member.topic], on_line)
