"""kafkajs. Its consumer cannot work without a group."""

import json
import subprocess
from dataclasses import asdict
from pathlib import Path

from clients.member import PACE_MS, Member
from clients.message import Message, Options, Transaction
from polling import DEADLINE_SECONDS

# The others are plug-ins.
CODECS = ["gzip"]
LARGE_MESSAGE_SETTINGS: dict[str, int] = {}


def produce(address: str, topic: str, messages: list[Message], options: Options) -> list[int]:
    job = {"address": address, "topic": topic, "messages": [asdict(m) for m in messages]}
    output = subprocess.check_output(
        ["node", Path(__file__).with_name("kafkajs_produce.js")],
        input=json.dumps(job | options.named("codec", "acks", "idempotent"), default=bytes.hex),
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    return [int(line) for line in output.split()]


def transact(address: str, topic: str, name: str, transactions: list[Transaction]) -> None:
    command = ["node", str(Path(__file__).with_name("kafkajs_transact.js")), address, topic, name]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:

        def order(**step: object) -> None:
            assert process.stdin
            assert process.stdout
            process.stdin.write(json.dumps(step, default=bytes.hex) + "\n")
            if (answer := process.stdout.readline()) != "done\n":
                raise RuntimeError(answer)

        for each in transactions:
            order(messages=[asdict(m) for m in each.messages], offset=each.offset)
            each.before_end()
            order(commits=each.commits)
    assert process.returncode == 0


def follow(member: Member) -> None:
    def on_line(line: str) -> None:
        match json.loads(line) if line.startswith('{"') else None:
            case {"assigned": partitions}:
                member.revoked(member.partitions)
                member.assigned(partitions)
            case {"record": [partition, offset, value]}:
                member.records.append((partition, offset, bytes.fromhex(value)))
            case _:
                print(line, end="")

    script = str(Path(__file__).with_name("kafkajs_follow.js"))
    job = [member.address, member.topic, member.group, str(PACE_MS)]
    member.run_program(["node", script, *job], on_line)
