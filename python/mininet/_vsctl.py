"""The stand-in for ovs-vsctl. Its commands change records, and `_ports` has the lab follow those."""

from __future__ import annotations

import copy
import itertools
import re
import socket
import subprocess
import sys
import uuid
from dataclasses import dataclass
from typing import Any

from mininet import _lab, _ovsdb, _ports, _programs
from mininet._ovsdb import Record, Tables

USE_OVS = "it needs the real Open vSwitch; use `testbed python --switch ovs`"
# These change what the lab has built, so the lab carries them out under either kind of switch.
LAB_COMMANDS = {"add-port", "del-port", "set-controller", "del-controller"}


@dataclass
class Command:
    # Such as `--id=@a`, without the dashes.
    options: dict[str, str]
    name: str
    arguments: list[str]


def parse(arguments: list[str]) -> list[Command]:
    commands = []
    for is_separator, group in itertools.groupby(arguments, lambda word: word == "--"):
        words = list(group)
        flags = list(itertools.takewhile(lambda word: word.startswith("-"), words))
        if not is_separator and len(words) > len(flags):
            options = dict(flag.lstrip("-").partition("=")[::2] for flag in flags)
            name, *rest = words[len(flags) :]
            commands.append(Command(options, name, rest))
    return commands


def main(arguments: list[str]) -> None:
    commands = parse(arguments)
    if not commands:
        _programs.become_real("ovs-vsctl", arguments)
    if _lab.has_real_ovs() and not LAB_COMMANDS & {command.name for command in commands}:
        code = subprocess.call([_programs.find_real("ovs-vsctl"), *arguments])
        if code == 0 and re.search(r"\b(tag|trunks?|vlan_mode)\b", " ".join(arguments)):
            with _ovsdb.saved_records() as saved:
                _ports.switch_normally(saved)
        sys.exit(code)
    with _ovsdb.saved_records() as saved:
        before = copy.deepcopy(saved)
        transaction = Transaction(saved, commands)
        with _lab.batch():
            for command in commands:
                transaction.run(command)
        _ports.follow(before, saved)


def _complete(word: str, choices: Any, what: str) -> str:
    """ovs-vsctl takes any letter case, dashes for underscores, and the start of a name."""
    wanted = word.lower().replace("-", "_")
    matches = [wanted] if wanted in choices else [it for it in choices if it.startswith(wanted)]
    if len(matches) != 1:
        raise _lab.Unsupported(f"the {what} {word}", USE_OVS)
    return matches[0]


class Transaction:
    def __init__(self, saved: Tables, commands: list[Command]) -> None:
        self.saved = saved
        self.commands = commands
        self.options: dict[str, str] = {}
        self.of_lab = _ovsdb.records_of_lab()
        # A command may use a record that a later one creates.
        ids = [command.options["id"] for command in commands if "id" in command.options]
        self.ids = {name: str(uuid.uuid4()) for name in ids}

    def run(self, command: Command) -> None:
        method = getattr(self, "do_" + command.name.replace("-", "_"), None)
        if method is None:
            raise _lab.Unsupported(f"ovs-vsctl {command.name}", USE_OVS)
        # Options before the first command count for all.
        self.options = self.commands[0].options | command.options
        words = [self.with_ids(word) for word in command.arguments]
        try:
            method(*words)
        except TypeError:
            raise _lab.LabError(f"wrong arguments for {command.name}: {' '.join(words)}") from None
        except _lab.LabError:
            if "if-exists" not in self.options:
                raise

    def with_ids(self, word: str) -> str:
        return re.sub(r"@[\w-]+", lambda name: self.ids.get(name[0], name[0]), word)

    # Records

    def names_in(self, table: str) -> list[str]:
        return sorted(self.of_lab.get(table, self.saved[table]))

    def name_of(self, table: str, word: str) -> str:
        """A record is named by its name or its UUID, and a QoS also by its port."""
        if table == "qos" and word in self.of_lab["port"]:
            word = self.view("port", word)["qos"]
        for name in self.names_in(table):
            if word in (name, _ovsdb.uuid_of(table, name)):
                return name
        raise _lab.LabError(f'no row "{word}" in table {table.capitalize()}')

    def view(self, table: str, name: str) -> Record:
        columns = _ovsdb.first_values(table) | self.saved[table].get(name, {})
        columns |= self.of_lab.get(table, {}).get(name, {})
        return {"_uuid": _ovsdb.uuid_of(table, name), **dict(sorted(columns.items()))}

    def locate(self, table: str, word: str) -> tuple[str, str]:
        table = _complete(table, _ovsdb.COLUMNS, "table")
        return table, self.name_of(table, word)

    def column_of(self, table: str, name: str, word: str) -> tuple[str, Any]:
        """A column that can be set, and its value."""
        column = _complete(word, _ovsdb.first_values(table), "column")
        return column, self.view(table, name)[column]

    def store(self, table: str, name: str, column: str, value: Any) -> None:
        self.saved[table].setdefault(name, {})[column] = value

    def assign(self, table: str, name: str, settings: Any) -> None:
        for setting in settings:
            place, _, text = setting.partition("=")
            word, _, key = place.partition(":")
            column, value = self.column_of(table, name, word)
            if key:
                value = {**value, key.strip('"'): text.strip('"')}
            else:
                value = _ovsdb.parse_value(column, text, value)
            self.store(table, name, column, value)

    def look_up(self, table: str, name: str, place: str) -> Any:
        word, _, key = place.partition(":")
        record = self.view(table, name)
        value = record[_complete(word, record, "column")]
        if key and key not in value:
            raise _lab.LabError(f'no key "{key}" in {table.capitalize()} record "{name}"')
        return value[key] if key else value

    def print_records(self, table: str, names: list[str]) -> None:
        blocks = []
        for name in names:
            columns = self.options.get("columns", "").split(",")
            lines = []
            for column in filter(None, columns) if any(columns) else self.view(table, name):
                value = self.look_up(table, name, column)
                if "bare" in self.options:
                    lines.append(_ovsdb.format_value(value, is_bare=True))
                else:
                    lines.append(f"{column:20}: {_ovsdb.format_value(value)}")
            blocks.append("\n".join(lines) + "\n")
        print("\n".join(blocks), end="")

    def do_list(self, table: str, *words: str) -> None:
        table = _complete(table, _ovsdb.COLUMNS, "table")
        names = [self.name_of(table, word) for word in words]
        self.print_records(table, names or self.names_in(table))

    def do_find(self, table: str, *conditions: str) -> None:
        table = _complete(table, _ovsdb.COLUMNS, "table")
        names = self.names_in(table)
        for place, _, text in (condition.partition("=") for condition in conditions):
            names = [name for name in names if self.look_up(table, name, place) == text.strip('"')]
        self.print_records(table, names)

    def do_get(self, table: str, word: str, *places: str) -> None:
        table, name = self.locate(table, word)
        for place in places:
            print(_ovsdb.format_value(self.look_up(table, name, place)))

    def do_set(self, table: str, word: str, *settings: str) -> None:
        self.assign(*self.locate(table, word), settings)

    def do_add(self, table: str, word: str, column: str, *texts: str) -> None:
        table, name = self.locate(table, word)
        column, value = self.column_of(table, name, column)
        more = _ovsdb.parse_value(column, ",".join(texts), value)
        if isinstance(value, dict):
            more = more | value
        elif column in _ovsdb.LISTS:
            more = list(dict.fromkeys(value + more))
        self.store(table, name, column, more)

    def do_remove(self, table: str, word: str, column: str, *texts: str) -> None:
        table, name = self.locate(table, word)
        column, value = self.column_of(table, name, column)
        unwanted = [item.partition("=")[0] for text in texts for item in text.split(",")]
        if isinstance(value, dict):
            value = {key: each for key, each in value.items() if key not in unwanted}
        elif isinstance(value, list):
            value = [each for each in value if each not in unwanted]
        elif value in unwanted:
            value = []
        self.store(table, name, column, value)

    def do_clear(self, table: str, word: str, *columns: str) -> None:
        table, name = self.locate(table, word)
        for each in columns:
            column, value = self.column_of(table, name, each)
            self.store(table, name, column, {} if isinstance(value, dict) else [])

    def do_create(self, table: str, *settings: str) -> None:
        table = _complete(table, ["qos", "queue"], "creation of a record in the table")
        name = self.ids.get(self.options.get("id", ""), "")
        if not name or name in self.saved[table]:
            name = str(uuid.uuid4())
        self.saved[table][name] = {}
        self.assign(table, name, settings)
        print(name)

    def do_destroy(self, table: str, *words: str) -> None:
        table = _complete(table, ["qos", "queue"], "removal of a record from the table")
        names = [self.name_of(table, word) for word in words]
        for name in self.names_in(table) if "all" in self.options else names:
            del self.saved[table][name]

    # Bridges and their ports

    def ports_of(self, bridge: str) -> list[str]:
        members = self.view(*self.locate("bridge", bridge))["ports"]
        return [name for name in self.names_in("port") if _ovsdb.uuid_of("port", name) in members]

    def do_show(self) -> None:
        for bridge in self.names_in("bridge"):
            print(f"    Bridge {bridge}")
            if controller := self.of_lab["controller"].get(bridge):
                print(f'        Controller "{controller["target"]}"')
                if controller["is_connected"] == "true":
                    print("            is_connected: true")
            print(f"        fail_mode: {self.view('bridge', bridge)['fail_mode']}")
            for port in self.ports_of(bridge):
                print(f"        Port {port}")
                for column in ("tag", "trunks"):
                    if value := self.view("port", port)[column]:
                        print(f"            {column}: {_ovsdb.format_value(value)}")
                print(f"            Interface {port}")

    def do_list_br(self) -> None:
        print(*self.names_in("bridge"), sep="\n")

    def do_br_exists(self, bridge: str) -> None:
        if bridge not in self.of_lab["bridge"]:
            sys.exit(2)

    def do_list_ports(self, bridge: str) -> None:
        print(*self.ports_of(bridge), sep="\n")

    do_list_ifaces = do_list_ports

    def do_port_to_br(self, port: str) -> None:
        print(_lab.end_of(self.name_of("port", port))["node"])

    do_iface_to_br = do_port_to_br

    def do_add_port(self, bridge: str, device: str, *settings: str) -> None:
        self.name_of("bridge", bridge)
        try:
            end = _lab.end_of(device)
        except _lab.LabError as why:
            raise _lab.Unsupported(f"the port {device}", str(why)) from None
        numbers = [each["port"] for each in _lab.ask("ListEnds") if each["node"] == bridge]
        number = end["port"] if end["node"] == bridge else max(numbers, default=0) + 1
        for command in self.commands:
            for word in command.arguments if device in command.arguments else []:
                if word.startswith("ofport_request="):
                    number = int(word.partition("=")[2])
        new_end = {"node": bridge, "port": number}
        if new_end != end:
            _lab.edit("Move", [end, new_end])
        _lab.edit("NoteName", [new_end, device])
        _lab.edit("SetAttached", [new_end, True])
        self.of_lab = _ovsdb.records_of_lab()
        self.assign("port", device, settings)

    def do_del_port(self, *names: str) -> None:
        port = self.name_of("port", names[-1])
        _lab.edit("SetAttached", [_lab.end_of(port), False])
        self.saved["port"].pop(port, None)

    # Controllers

    def do_get_controller(self, bridge: str) -> None:
        if controller := self.of_lab["controller"].get(self.name_of("bridge", bridge)):
            print(controller["target"])

    def do_set_controller(self, bridge: str, *targets: str) -> None:
        controllers = []
        for target in targets:
            kind, host, port = [*target.split(":"), "6653", ""][:3]
            if kind != "tcp":
                raise _lab.Unsupported(f"the controller {target}", "write tcp:HOST:PORT")
            controllers.append([f"{socket.gethostbyname(host)}:{port}"])
        _ports.set_control(self.name_of("bridge", bridge), {"Remote": controllers})

    def do_del_controller(self, bridge: str) -> None:
        is_standalone = self.view(*self.locate("bridge", bridge))["fail_mode"] != "secure"
        _ports.set_control(bridge, "Routing" if is_standalone else "Nobody")

    def do_get_fail_mode(self, bridge: str) -> None:
        print(self.view(*self.locate("bridge", bridge))["fail_mode"] or "")

    def do_set_fail_mode(self, bridge: str, mode: str) -> None:
        self.do_set("bridge", bridge, f"fail_mode={mode}")

    def do_del_fail_mode(self, bridge: str) -> None:
        self.do_clear("bridge", bridge, "fail_mode")
