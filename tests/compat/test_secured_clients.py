"""Real clients over TLS, with logins and ACLs."""

from contextlib import closing
from dataclasses import replace

import pytest

from conftest import BOOTSTRAP
from secured import confluent, kafka_python, kafkajs, kcat
from secured.access import Refused
from secured.site import MECHANISMS, PASSWORD, Site


def each(*clients):
    return pytest.mark.parametrize("client", clients, ids=lambda it: it.__name__.split(".")[1])


every_client = each(kcat, confluent, kafka_python, kafkajs)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if BOOTSTRAP:
        pytest.skip("needs a broker with certificates of its own")
    site = Site(tmp_path_factory.mktemp("secured"))
    try:
        site.prepare()
        yield site
        site.admin.close()
    finally:
        site.broker.stop()
    assert PASSWORD not in site.broker.log.read_text()


@pytest.fixture
def topic(site, name):
    site.admin.create_topic(name)
    return name


@every_client
def test_a_client_produces_and_resumes_in_a_group_however_it_logs_in(site, topic, client):
    ways = [site.login("ann", mechanism) for mechanism in [*MECHANISMS, "PLAIN"]]
    for access in [*ways, site.certified("ann")]:
        value = access.mechanism or "mutual TLS"
        client.produce(access, topic, value)
        assert client.consume(access, topic, topic) == value


@every_client
@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
def test_a_wrong_password_is_refused(site, topic, client, mechanism):
    with pytest.raises(Refused, match=r"(?i)authentication.*password"):
        client.produce(replace(site.login("ann", mechanism), password="wrong"), topic, "x")


@every_client
def test_a_client_refuses_a_broker_that_it_does_not_trust(site, topic, client):
    access = replace(site.login("ann"), authority=site.stranger.certificate)
    with pytest.raises(Refused, match=r"certificate verify failed|unable to verify"):
        client.produce(access, topic, "x")


@every_client
def test_a_certificate_from_another_authority_is_refused(site, topic, client):
    with pytest.raises(Refused, match=r"alert (unknown ca|certificate required)"):
        client.produce(site.certified("ann", site.stranger), topic, "x")


@every_client
def test_a_missing_acl_is_refused(site, topic, client):
    with pytest.raises(Refused, match=r"(?i)topic.?authorization.?failed"):
        client.produce(site.login("bob"), topic, "x")
    # kcat shows the broker's message, and the others their own words for the code.
    words = r'(?i)group.?authorization.?failed|do not allow User:ann to Describe group "not-hers"'
    with pytest.raises(Refused, match=words):
        client.consume(site.login("ann"), topic, "not-hers")


@each(confluent, kafka_python, kafkajs)
def test_an_admin_client_manages_acls(site, topic, client):
    with closing(client.Admin(site.login("admin"))) as admin:
        admin.allow_writing("User:bob", topic)
        assert admin.acls(topic) == [("User:bob", "WRITE")]
        kcat.produce(site.login("bob"), topic, "x")
        assert admin.delete_acls(topic) == 1
        assert admin.acls(topic) == []
    with pytest.raises(Refused, match="Topic authorization failed"):
        kcat.produce(site.login("bob"), topic, "x")
    with (
        closing(client.Admin(site.login("bob"))) as bob,
        pytest.raises(Refused, match=r"(?i)cluster.?authorization.?failed"),
    ):
        bob.allow_writing("User:bob", topic)


@each(confluent, kafka_python)
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_an_admin_client_manages_users(site, topic, client, mechanism):
    user = f"{topic}-user"
    site.admin.allow_writing(f"User:{user}", topic)
    with closing(client.Admin(site.login("admin"))) as admin:
        admin.set_user(user, mechanism, PASSWORD)
        assert admin.credentials(user) == [(mechanism, 4096)]
        kcat.produce(site.login(user, mechanism), topic, "x")
        admin.delete_user(user, mechanism)
    with pytest.raises(Refused, match="SASL authentication error"):
        kcat.produce(site.login(user, mechanism), topic, "x")
