"""What the broker says that it serves."""

from dataclasses import replace

import pytest

from wire.api_versions import api_versions, read_versions
from wire.encoding import Reader
from wire.errors import Error
from wire.find_coordinator import TRANSACTION, find_coordinator

# Kafka 4.1's ranges, by API key. Older librdkafka stops compressing unless it sees Produce 0, and
# turns lz4 off unless it sees FindCoordinator 0. AddPartitionsToTxn above 3 is for Kafka's brokers.
RANGES = {
    0: (0, 13),
    1: (4, 18),
    2: (1, 10),
    3: (0, 13),
    8: (2, 9),
    9: (1, 9),
    10: (0, 6),
    11: (0, 9),
    12: (0, 4),
    13: (0, 5),
    14: (0, 5),
    15: (0, 6),
    16: (0, 5),
    17: (0, 1),
    18: (0, 4),
    19: (2, 7),
    20: (1, 6),
    21: (0, 2),
    22: (0, 5),
    23: (2, 4),
    24: (0, 3),
    25: (0, 4),
    26: (0, 5),
    27: (1, 1),
    28: (0, 5),
    29: (1, 3),
    30: (1, 3),
    31: (1, 3),
    32: (1, 4),
    33: (0, 2),
    35: (1, 4),
    36: (0, 2),
    37: (0, 3),
    42: (0, 2),
    43: (0, 2),
    44: (0, 1),
    45: (0, 1),
    46: (0, 0),
    47: (0, 0),
    48: (0, 1),
    49: (0, 1),
    50: (0, 0),
    51: (0, 0),
    60: (0, 2),
    61: (0, 0),
    65: (0, 0),
    66: (0, 2),
    68: (0, 1),
    69: (0, 1),
    74: (0, 1),
    75: (0, 0),
}


@pytest.mark.parametrize("version", range(5))
def test_the_advertised_ranges_cover_kafkas(link, version):
    answer = link.call(api_versions(version))
    assert answer.error == 0
    for api, (low, high) in RANGES.items():
        assert answer.ranges[api][0] == low, f"API {api}"
        assert answer.ranges[api][1] >= high, f"API {api}"


@pytest.mark.parametrize("version", [3, 4])
def test_the_second_transaction_protocol_is_announced(link, version):
    """The Java client uses it only if the feature is finalized."""
    software = {"client_software_name": "compat", "client_software_version": "1"}
    answer = link.ask("ApiVersions", version, **software)
    levels = {row.name: row.max_version_level for row in answer.finalized_features}
    assert (levels["transaction.version"], answer.finalized_features_epoch >= 0) == (2, True)
    # Below version 4 a client cannot read a range that starts at 0.
    ranges = {row.name: (row.min_version, row.max_version) for row in answer.supported_features}
    assert ranges.get("transaction.version") == ((0, 2) if version >= 4 else None)


def test_too_new_a_version_gets_a_version_0_answer(link):
    link.send(api_versions(99))
    answer = read_versions(Reader(link.receive_frame()[4:]))
    assert answer.error == Error.UNSUPPORTED_VERSION
    assert answer.ranges[18][0] == 0
    assert link.call(api_versions()).error == 0


@pytest.mark.parametrize("client", [None, ""])
def test_a_flexible_header_may_have_no_client_id(link, client):
    assert link.call(api_versions(), client).error == 0


def test_a_bad_software_name_is_refused(link):
    request = api_versions()
    fields = [request.writer.text("no spaces"), request.writer.text("1")]
    assert link.call(replace(request, fields=fields)).error == Error.INVALID_REQUEST


@pytest.mark.parametrize("version", range(7))
def test_the_broker_names_itself_as_coordinator(link, node, group, version):
    answer = link.call(find_coordinator(group.name, version=version))
    assert (answer.error, answer.node) == (0, node)


@pytest.mark.parametrize("version", range(1, 7))
def test_the_broker_names_itself_as_transaction_coordinator(link, node, new_transactor, version):
    answer = link.call(find_coordinator(new_transactor().name, TRANSACTION, version=version))
    assert (answer.error, answer.node) == (0, node)
