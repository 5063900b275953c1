"""make install, make deb, and the deployment examples."""

import os
import re
import subprocess

import pytest
import yaml

from harness import RINGWAY, ROOT, ringway

pytestmark = pytest.mark.release_only


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def make(*arguments):
    """Packs the binary under test as it is, since other tests are running it."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    program = [f"PROGRAM={RINGWAY}", f"--old-file={RINGWAY}"]
    return run("make", "-C", ROOT, *program, f"SUBMAKE_FLAGS={program[1]}", *arguments, env=env)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def test_install_stages_under_destdir_and_keeps_the_fleet_file(lab):
    stage = lab.path("a stage")
    make("install", f"DESTDIR={stage}")
    assert {"usr/local/bin/ringway", "usr/local/share/man/man1/ringway.1", "etc/ringway/fleet.yaml",
            "usr/local/lib/systemd/system/ringway.socket", "usr/local/share/doc/ringway/docs/placement.svg",
            "usr/local/share/doc/ringway/conf/monitoring/alerts.yml"} <= files_under(stage)
    unit = (stage / "usr/local/lib/systemd/system/ringway.service").read_text()
    assert "ExecStart=/usr/local/bin/ringway serve /etc/ringway/fleet.yaml\n" in unit

    (stage / "etc/ringway/fleet.yaml").write_text("edited")
    make("install", f"DESTDIR={stage}")
    make("uninstall", f"DESTDIR={stage}")
    assert files_under(stage) == {"etc/ringway/fleet.yaml"}
    assert (stage / "etc/ringway/fleet.yaml").read_text() == "edited"


def test_installed_units_and_manual_are_valid(lab):
    prefix = lab.path("prefix")
    make("install", f"PREFIX={prefix}")
    units = [prefix / f"lib/systemd/system/ringway.{kind}" for kind in ("service", "socket")]
    complaints = run("systemd-analyze", "verify", "--man=no", *units)
    assert "ringway" not in complaints
    run(prefix / "bin/ringway", "check", prefix / "etc/ringway/fleet.yaml")

    manual = prefix / "share/man/man1/ringway.1"
    assert run("groff", "-man", "-ww", "-z", "-Tutf8", manual) == ""
    commands = re.findall(r"^  (\w+) ", ringway("--help").stdout.split("Commands:")[1].split("\n\n")[0], re.M)
    described = re.findall(r"^\.TP\n\.B[IR]? ([a-z]+)\b", manual.read_text(), re.M)
    assert "serve" in commands and set(commands) <= set(described)


def test_the_deb_holds_a_hardened_program_and_names_its_libraries(lab):
    make("deb", f"DEB_OUT={lab.directory}")
    [package] = lab.directory.glob("ringway_*.deb")
    run("dpkg-deb", "--raw-extract", package, lab.path("unpacked"))
    program = lab.path("unpacked/usr/bin/ringway")
    assert run(program, "--version").split()[1] == run("dpkg-deb", "--field", package, "Version").strip()
    assert {"DEBIAN/postinst", "DEBIAN/conffiles", "lib/systemd/system/ringway.service",
            "usr/share/man/man1/ringway.1.gz"} <= files_under(lab.path("unpacked"))
    headers = run("readelf", "--wide", "--dynamic", "--program-headers", "--dyn-syms", program)
    assert all(mark in headers for mark in ("BIND_NOW", "PIE", "GNU_RELRO", "__stack_chk_fail"))

    needed = set(re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "--field", package, "Depends")))
    in_image = set((ROOT / "Dockerfile").read_text().split())
    assert "libuv1" in needed and needed - {"libc6", "passwd"} <= in_image


def test_the_container_examples_hold_valid_fleet_files(lab):
    config_map, _ = yaml.safe_load_all((ROOT / "conf/kubernetes/sidecar.yaml").read_text())
    secrets = {**os.environ, "RINGWAY_PASSWORD": "one", "NODE_PASSWORD": "two"}
    for path in (ROOT / "conf/compose/fleet.yaml", lab.fleet_file(config_map["data"]["fleet.yaml"])):
        result = ringway("check", path, env=secrets)
        assert result.returncode == 0 and "cache-03" in result.stdout, result.stderr
