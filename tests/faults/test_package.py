"""The Debian package and the container's seccomp profile. drill.py installs the package."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from broker_process import Program
from chaos.rig import clean_environment, program
from operations.package import REPOSITORY, build
from secured.authority import Authority

DAEMONS = ["broker", "observer"]
# These choose what one run does, so they have no place in a service's file.
ACTIONS = {"help", "version", "config", "completions", "recover", "connect", "command", "json"}


def output(*command, **options):
    return subprocess.check_output(command, text=True, env=clean_environment(), **options)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    output("dpkg-deb", "--raw-extract", build(directory), directory / "root")
    return directory / "root"


def test_the_package_has_programs_completions_and_licences(root):
    names = ["millrace", "millrace-broker", "millrace-loadgen", "millrace-observer"]
    assert sorted(path.name for path in (root / "usr/bin").iterdir()) == names
    control = (root / "DEBIAN/control").read_text()
    assert re.search(r"^Depends: adduser, libc6 ", control, re.M)
    for name in names:
        assert f"Version: {output(root / 'usr/bin' / name, '--version').split()[1]}\n" in control
    for name in {*names} - {"millrace-loadgen"}:
        script = root / "usr/share/bash-completion/completions" / name
        assert output("bash", "-c", f"source {script}; complete -p {name}").endswith(f" {name}\n")
        assert (root / f"usr/share/zsh/vendor-completions/_{name}").stat().st_size
        assert (root / f"usr/share/fish/vendor_completions.d/{name}.fish").stat().st_size
    assert "==== rustls v" in output(
        "zcat", root / "usr/share/doc/millrace/third-party-licenses.gz"
    )
    assert "Apache-2.0" in (root / "usr/share/doc/millrace/copyright").read_text()
    output("md5sum", "--check", "--quiet", "DEBIAN/md5sums", cwd=root)


@pytest.mark.parametrize("daemon", DAEMONS)
def test_a_units_file_shows_every_setting_and_each_is_accepted(root, tmp_path, daemon):
    unit = (root / f"lib/systemd/system/millrace-{daemon}.service").read_text()
    path, file = re.search(r"^ExecStart=/(\S+) --config /(\S+)$", unit, re.M).groups()
    assert f"/{file}" in (root / "DEBIAN/conffiles").read_text().split()
    settings = re.sub(r"^#(?=[a-z])", "", (root / file).read_text(), flags=re.M)
    flags = re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+)", output(root / path, "--help"), re.M)
    assert set(re.findall(r"^([\w-]+) = ", settings, re.M)) == set(flags) - ACTIONS

    # The environment is checked after the whole file, and before anything starts.
    variable = "MILLRACE_LOG_LEVEL" if daemon == "broker" else "MILLRACE_OBSERVER_LOG_LEVEL"
    (tmp_path / "all.toml").write_text(settings)
    command = [root / path, "--config", tmp_path / "all.toml"]
    ran = subprocess.run(command, env={variable: "loud"}, capture_output=True, text=True)
    assert ran.stderr.startswith(f"error: {variable}: ")


def test_the_programs_make_no_call_that_the_seccomp_profile_lacks(tmp_path):
    profile = REPOSITORY / "packaging/seccomp.json"
    confined = [sys.executable, Path(__file__).with_name("seccomp.py"), profile]
    authority = Authority(tmp_path, "authority")
    certificate, key = authority.issue("localhost")
    (secret := tmp_path / "secret").write_text("sixteen bytes or more")
    trust = ["--cluster-secret-file", secret]
    access = ["--security=sasl_ssl", "--tls-cert", certificate, "--tls-key", key]
    access += ["--admin=admin", "--admin-password-file", secret]
    login = ["--tls-ca", authority.certificate, "--user=admin", "--password-file", secret]

    observer, broker = Program(tmp_path / "observer"), Program(tmp_path / "broker")
    command = [*confined, program("observer"), "--listen=localhost:0", *trust]
    quorum = observer.run(command, r"Observer is listening on (\S+)")
    try:
        command = [*confined, program("broker"), quorum, "--port=0", *trust, *access]
        address = broker.run(command, r"Millrace is ready on (\S+)")
        try:
            load = ["--records=2000", "--verify", "--delete-topic", "--quiet"]
            output(*confined, program("loadgen"), address, *login, *load)
            millrace = [*confined, program("millrace"), "-b", address, *login]
            output(*millrace, "produce", "greetings", input="hello")
            assert output(*millrace, "consume", "greetings", "--group=g") == "hello\n"
            console = [*confined, program("observer"), "--connect", quorum, *trust]
            assert "greetings" in output(*console, "-c", "LIST ALL")
        finally:
            broker.stop()
    finally:
        observer.stop()
    output(*confined, program("millrace"), "log", "verify", broker.data)
