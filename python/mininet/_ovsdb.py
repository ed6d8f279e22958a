"""The records that the stand-in for ovs-vsctl shows and changes.

Those of bridges, ports and interfaces follow from the lab. What commands have set is kept in a file.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mininet import _lab

# A value is a text, a list of texts, or a map. An empty list stands for a value that is not set.
Record = dict[str, Any]
Tables = dict[str, dict[str, Record]]

# The columns that commands may set, with their first values.
COLUMNS: dict[str, Record] = {
    "bridge": {
        "datapath_type": "",
        "fail_mode": "secure",
        "protocols": [],
        "rstp_enable": "false",
        "stp_enable": "false",
    },
    "port": {"qos": [], "tag": [], "trunks": [], "vlan_mode": []},
    "interface": {"ofport_request": []},
    "qos": {"queues": {}, "type": ""},
    "queue": {},
    "controller": {"connection_mode": [], "inactivity_probe": [], "max_backoff": []},
}
COMMON_COLUMNS: Record = {"external_ids": {}, "other_config": {}}
LISTS = {"ports", "interfaces", "protocols", "trunks"}


def _saved_path() -> Path:
    return Path(os.environ["TESTBED_FILES"], "ovsdb.json")


def note_bridges(switches: list[tuple[str, Record]]) -> None:
    """Keeps the first values of new bridges. Ports of earlier ones with their names are forgotten."""
    with saved_records() as saved:
        for name, columns in switches:
            saved["bridge"][name] = columns
        names = {name for name, _ in switches}
        for port in list(saved["port"]):
            if port.rpartition("-eth")[0] in names:
                del saved["port"][port]


@contextlib.contextmanager
def saved_records() -> Iterator[Tables]:
    """Changes are saved at the end, unless an error is raised. Nobody else has them meanwhile."""
    with open(_saved_path(), "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        saved: Tables = json.loads(file.read() or "{}")
        for table in COLUMNS:
            saved.setdefault(table, {})
        yield saved
        file.truncate(0)
        json.dump(saved, file)


def uuid_of(table: str, name: str) -> str:
    """A record that a command has created has its UUID for a name."""
    if table in ("qos", "queue"):
        return name
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{table} {name}"))


def first_values(table: str) -> Record:
    return dict(json.loads(json.dumps(COMMON_COLUMNS | COLUMNS[table])))


def records_of_lab() -> Tables:
    """The columns that the lab decides, for each record that it has."""
    tables: Tables = {"bridge": {}, "port": {}, "interface": {}, "controller": {}}
    connected = _lab.ask("ListConnected")
    for switch in _lab.ask("Describe")["lab"]["switches"]:
        name = switch["name"]
        tables["bridge"][name] = {
            "name": name,
            "datapath_id": f"{switch['dpid']:016x}",
            "ports": [],
        }
        if switch["control"] != "Nobody":
            remote = isinstance(switch["control"], dict) and switch["control"]["Remote"]
            tables["controller"][name] = {
                "target": f"tcp:{remote[0][0] if remote else '127.0.0.1:6653'}",
                "is_connected": str(name in connected).lower(),
            }
    for end in _lab.ask("ListEnds"):
        if end["node"] in tables["bridge"] and end["is_attached"]:
            name = end["name"]
            tables["bridge"][end["node"]]["ports"].append(uuid_of("port", name))
            tables["port"][name] = {"name": name, "interfaces": [uuid_of("interface", name)]}
            tables["interface"][name] = {"name": name, "ofport": str(end["port"]), "type": ""}
            tables["interface"][name] |= _device_columns(name)
    return tables


def _device_columns(name: str) -> Record:
    folder = Path("/sys/class/net", name)
    files = {"ifindex": "ifindex", "link_state": "operstate", "mac_in_use": "address", "mtu": "mtu"}
    counters = [f"{way}_{what}" for way in ("rx", "tx") for what in ("bytes", "dropped", "packets")]
    try:
        columns: Record = {key: (folder / file).read_text().strip() for key, file in files.items()}
        columns["statistics"] = {
            key: (folder / "statistics" / key).read_text().strip() for key in counters
        }
    except OSError:
        return {}
    return columns


def parse_value(column: str, text: str, like: Any) -> Any:
    """`like` is the column's present value, which tells whether it is a map."""
    items = [item.strip('"') for item in re.findall(r'(?:"[^"]*"|[^\s,\[\]{}])+', text)]
    if isinstance(like, dict):
        pairs = (item.partition("=") for item in items)
        return {key.strip('"'): value.strip('"') for key, _, value in pairs}
    if column in LISTS or not items:
        return items
    return text.strip().strip('"[]')


def format_value(value: Any, is_bare: bool = False) -> str:
    """As ovs-vsctl prints it."""
    if isinstance(value, dict):
        pairs = [f"{key}={format_value(each, is_bare)}" for key, each in sorted(value.items())]
        return " ".join(pairs) if is_bare else "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        items = [format_value(each, is_bare) for each in value]
        return " ".join(items) if is_bare else "[" + ", ".join(items) + "]"
    is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*|0|[1-9]\d*|[0-9a-f]{8}-[0-9a-f-]{27}", value)
    return str(value) if is_bare or is_plain else json.dumps(value)
