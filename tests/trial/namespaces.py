"""Runs partition.toml with the gateway, the plant and the broker in three lossy network namespaces.

It all happens inside namespaces of its own, so it needs no root, touches no network of the machine's, and
leaves nothing running. It needs ip, nft and mosquitto.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from edge.site.toml_text import inline
from hil.processes import EDGE, PYTHON_MODULE
from tests.trial.support import gateway_hooks

HOSTS = {"plant": "192.0.2.1", "gateway": "192.0.2.2", "broker": "192.0.2.3"}
# Of the packets that reach each host.
LOSS_PCT = {"plant": 2, "gateway": 2, "broker": 10}
_PRIVATE = [
    "unshare",
    "--map-root-user",
    "--mount",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]


def sh(command):
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def on(host, command):
    return f"ip netns exec {host} {command}"


def nft(host, commands):
    return on(host, f"nft {shlex.quote(commands)}")


def build_network():
    sh("mount -t tmpfs run /run && ip link add switch type bridge && ip link set switch up")
    for host, address in HOSTS.items():
        sh(f"ip netns add {host} && ip link add {host} type veth peer name eth0 netns {host}")
        sh(f"ip link set {host} master switch up && ip -n {host} link set lo up")
        sh(f"ip -n {host} address add {address}/24 dev eth0 && ip -n {host} link set eth0 up")
        chains = [
            f"add chain ip faults {name} {{ type filter hook input priority 0; }}" for name in ("loss", "cut")
        ]
        at_random = f"numgen random mod 100 < {LOSS_PCT[host]}"
        loss = f"add rule ip faults loss iif eth0 {at_random} counter name lost drop"
        sh(nft(host, "; ".join(["add table ip faults", "add counter ip faults lost", *chains, loss])))


def hooks(folder):
    local = gateway_hooks(folder, lambda command: on("gateway", command))
    ends = {"gateway": "broker", "broker": "gateway"}
    return local | {
        "terminate": f"{local['terminate']}; while {local['status']} >/dev/null 2>&1; do sleep 0.2; done",
        "cut_link": " && ".join(
            nft(host, f"add rule ip faults cut ip saddr {HOSTS[other]} drop") for host, other in ends.items()
        ),
        "mend_link": " && ".join(nft(host, "flush chain ip faults cut") for host in ends),
    }


def packets_lost(host):
    *_, counter = json.loads(sh(on(host, "nft --json list counter ip faults lost")))["nftables"]
    return counter["counter"]["packets"]


def run_inside(arguments):
    build_network()
    with tempfile.TemporaryDirectory() as folder:
        settings, rig = Path(folder, "mosquitto.conf"), Path(folder, "rig.toml")
        settings.write_text(
            f"user root\nlistener 1883 {HOSTS['broker']}\nallow_anonymous true\nlog_type error\n"
        )
        rig.write_text(f'broker = "mqtt://{HOSTS["broker"]}"\nhooks = {inline(hooks(folder))}\n')
        subprocess.Popen(shlex.split(on("broker", f"mosquitto -c {settings}")))  # it ends with the namespace
        scenario = Path(__file__).with_name("partition.toml")
        serve = [
            *EDGE,
            "hil",
            "serve",
            str(scenario),
            "--listen",
            HOSTS["plant"],
            "--rig",
            str(rig),
            *arguments,
        ]
        status = subprocess.run(shlex.split(on("plant", shlex.join(serve)))).returncode
    lost = {host: packets_lost(host) for host in HOSTS}
    print("Packets lost at random:", ", ".join(f"{count} at the {host}" for host, count in lost.items()))
    return status or not all(lost.values())


if __name__ == "__main__":
    if os.getpid() != 1:
        os.execvp(_PRIVATE[0], [*_PRIVATE, *PYTHON_MODULE, __spec__.name, *sys.argv[1:]])
    sys.exit(run_inside(sys.argv[1:]))
