"""Stand-ins for `mn`, `sudo` and `ovs-vsctl`, which come first on the PATH in a script's lab."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import socket
import sys
from typing import Any

from mininet import _lab
from mininet._switches import check_versions

USE_OVS = "it needs the real Open vSwitch; use `testbed python --switch ovs`"
# These change what the lab has built, so the lab carries them out under either kind of switch.
LAB_COMMANDS = {"add-port", "del-port", "set-controller", "del-controller"}


def mn(arguments: list[str]) -> None:
    """Its network is built in the script's own lab."""
    os.execv(sys.executable, [sys.executable, "-m", "mininet.mn", *arguments])


def sudo(arguments: list[str]) -> None:
    """A script is root in its lab already, and the real sudo would drop the lab's variables."""
    words = list(itertools.dropwhile(lambda word: word in ("-E", "-n", "-H", "--"), arguments))
    if not words or words[0].startswith("-"):
        run_real("sudo", arguments)
    os.execvp("env", ["env", *words])


def run_real(name: str, arguments: list[str]) -> None:
    stand_ins = os.path.join(os.environ["TESTBED_FILES"], "bin")
    folders = [folder for folder in os.get_exec_path() if folder != stand_ins]
    program = shutil.which(name, path=os.pathsep.join([*folders, "/usr/sbin"]))
    if not program:
        raise _lab.LabError(f"{name} is not installed")
    os.execv(program, [program, *arguments])


def vsctl(arguments: list[str]) -> None:
    commands = []
    for is_separator, group in itertools.groupby(arguments, lambda word: word == "--"):
        words = list(itertools.dropwhile(lambda word: word.startswith("-"), group))
        if words and not is_separator:
            commands.append(words)
    if "TESTBED_SWITCH" in os.environ and not LAB_COMMANDS & {words[0] for words in commands}:
        run_real("ovs-vsctl", arguments)
    with _lab.batch():
        Vsctl(commands).run()


class Vsctl:
    """The commands of ovs-vsctl that make sense for the built-in switch."""

    def __init__(self, commands: list[list[str]]) -> None:
        self.commands = commands
        self.switches: dict[str, list[dict[str, Any]]] = dict(_lab.ask("ListPorts"))

    def run(self) -> None:
        for name, *arguments in self.commands:
            method = getattr(self, "do_" + name.replace("-", "_"), None)
            if method is None:
                raise _lab.Unsupported(f"ovs-vsctl {name}", USE_OVS)
            try:
                method(*arguments)
            except TypeError:
                raise _lab.Unsupported(f"ovs-vsctl {name} {' '.join(arguments)}", USE_OVS) from None

    def ports_of(self, switch: str) -> list[dict[str, Any]]:
        if switch not in self.switches:
            raise _lab.LabError(f"no bridge named {switch}")
        return [port for port in self.switches[switch] if port["is_attached"]]

    def end_of(self, device: str) -> dict[str, Any]:
        """A script may have renamed the device, so it is found by its index."""
        indices = {name: index for index, name in socket.if_nameindex()}
        for switch, ports in self.switches.items():
            for port in ports:
                if port["device"] == indices.get(device):
                    return {"node": switch, "port": port["number"]}
        raise _lab.Unsupported(f"the device {device} on a switch", "it is no link of the lab")

    def do_show(self) -> None:
        connected = _lab.ask("ListConnected")
        for switch in self.switches:
            print(f"    Bridge {switch}")
            if switch in connected:
                print("        Controller\n            is_connected: true")
            for port in self.ports_of(switch):
                print(f"        Port {port['name']}\n            Interface {port['name']}")

    def do_list_br(self) -> None:
        print(*sorted(self.switches), sep="\n")

    def do_br_exists(self, switch: str) -> None:
        if switch not in self.switches:
            sys.exit(2)

    def do_list_ports(self, switch: str) -> None:
        print(*sorted(port["name"] for port in self.ports_of(switch)), sep="\n")

    do_list_ifaces = do_list_ports

    def do_get(self, table: str, device: str, column: str) -> None:
        if (table.lower(), column) != ("interface", "ofport"):
            raise _lab.Unsupported(f"ovs-vsctl get {table} {column}", USE_OVS)
        print(self.end_of(device)["port"])

    def do_set(self, table: str, name: str, *settings: str) -> None:
        for setting in settings:
            column, _, value = setting.partition("=")
            if (table.lower(), column) == ("bridge", "protocols"):
                check_versions(value)
            elif column != "ofport_request" or not self.is_being_added(name):
                raise _lab.Unsupported(f"ovs-vsctl set {table} {column}", USE_OVS)

    def is_being_added(self, device: str) -> bool:
        return any(words[0] == "add-port" and device in words for words in self.commands)

    def do_add_port(self, switch: str, device: str) -> None:
        self.ports_of(switch)
        end = self.end_of(device)
        number = max((port["number"] for port in self.switches[switch]), default=0) + 1
        if end["node"] == switch:
            number = end["port"]
        for words in self.commands:
            if words[0] == "set" and device in words and words[-1].startswith("ofport_request="):
                number = int(words[-1].partition("=")[2])
        new_end = {"node": switch, "port": number}
        if new_end != end:
            _lab.edit("Move", [end, new_end])
        _lab.edit("NoteName", [new_end, device])
        _lab.edit("SetAttached", [new_end, True])

    def do_del_port(self, *names: str) -> None:
        _lab.edit("SetAttached", [self.end_of(names[-1]), False])

    def do_set_controller(self, switch: str, *targets: str) -> None:
        controllers = []
        for target in targets:
            kind, host, port = [*target.split(":"), "6653", ""][:3]
            if kind != "tcp":
                raise _lab.Unsupported(f"the controller {target}", "write tcp:HOST:PORT")
            controllers.append([f"{socket.gethostbyname(host)}:{port}"])
        _lab.edit("SetControl", {"switch": switch, "control": {"Remote": controllers}})

    def do_del_controller(self, switch: str) -> None:
        _lab.edit("SetControl", {"switch": switch, "control": "Nobody"})

    def do_set_fail_mode(self, switch: str, mode: str) -> None:
        """A switch that has a controller keeps it."""
        self.ports_of(switch)
        controls = {
            each["name"]: each["control"] for each in _lab.ask("Describe")["lab"]["switches"]
        }
        if mode == "standalone" and controls[switch] == "Nobody":
            _lab.edit("SetControl", {"switch": switch, "control": "Routing"})


def main(name: str, arguments: list[str]) -> None:
    try:
        {"mn": mn, "sudo": sudo, "ovs-vsctl": vsctl}[name](arguments)
    except (_lab.LabError, _lab.Unsupported, OSError) as why:
        # Scripts seldom look at what a command has printed, so the lab's owner is told too.
        complaint = f"{name}: {why}"
        with contextlib.suppress(OSError):
            script_errors = f"/proc/{os.environ['TESTBED_SCRIPT']}/fd/2"
            if not os.path.samestat(os.stat(script_errors), os.fstat(2)):
                with open(script_errors, "a") as errors:
                    print(complaint, file=errors)
        sys.exit(complaint)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
