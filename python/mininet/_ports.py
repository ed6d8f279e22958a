"""Has the lab's switches follow the records of the stand-in for ovs-vsctl."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from typing import Any

from mininet import _lab, _netem, _ovsdb, _programs
from mininet._ovsdb import Record, Tables

BUILT_IN_VERSIONS = {"OpenFlow10", "OpenFlow13"}
# Open vSwitch takes this for the rate of a veth, in bits a second.
DEVICE_RATE = 10_000_000_000
# It guarantees each queue at least one packet a second.
LEAST_RATE = 1500 * 8

# Messages of OpenFlow 1.0. The rule matches everything, has priority 0, and says `NORMAL`.
HELLO = struct.pack("!BBHI", 1, 0, 8, 1)
ADD_NORMAL_RULE = struct.pack(
    "!BBHI I36x Q4HIHH 4H",
    1,
    14,
    80,
    2,
    0x3FFFFF,
    0,
    0,
    0,
    0,
    0,
    0xFFFFFFFF,
    0xFFFF,
    0,
    0,
    8,
    0xFFFA,
    0,
)
BARRIER = struct.pack("!BBHI", 1, 18, 8, 3)
BARRIER_REPLY = struct.pack("!BBHI", 1, 19, 8, 3)


def check_versions(versions: set[str]) -> None:
    if versions and not versions & BUILT_IN_VERSIONS and not _lab.has_real_ovs():
        raise _lab.Unsupported(
            f"protocols={','.join(sorted(versions))} on the built-in switch",
            "use `testbed python --switch ovs`",
        )


def set_control(switch: str, control: Any) -> None:
    _lab.edit("SetControl", {"switch": switch, "control": control})


def _controls() -> dict[str, Any]:
    switches = _lab.ask("Describe")["lab"]["switches"]
    return {switch["name"]: switch["control"] for switch in switches}


def _record(tables: Tables, table: str, name: Any) -> Record:
    """An unset reference is an empty list."""
    return _ovsdb.first_values(table) | tables[table].get(name or "", {})


def follow(before: Tables, after: Tables) -> None:
    for name in after["bridge"]:
        if after["bridge"][name] != before["bridge"].get(name):
            _follow_bridge(name, _record(before, "bridge", name), _record(after, "bridge", name))
    devices = {name for _, name in socket.if_nameindex()}
    for name in devices & (before["port"].keys() | after["port"].keys()):
        old, new = _record(before, "port", name), _record(after, "port", name)
        if _vlans_of(old) != _vlans_of(new):
            _set_vlans(name, new)
            switch_normally(after)
        commands = _qos_commands(after, new["qos"], name)
        if commands != _qos_commands(before, old["qos"], name):
            with contextlib.suppress(_lab.LabError):
                _netem.change_qdiscs(name, ["qdisc", "del", "dev", name, "root"])
            for command in commands:
                _programs.ask_real("tc", *command.split())


def _has_stp(bridge: Record) -> bool:
    return "true" in (bridge["stp_enable"], bridge["rstp_enable"])


def _follow_bridge(name: str, old: Record, new: Record) -> None:
    check_versions(set(new["protocols"]))
    if "datapath-id" in new["other_config"]:
        raise _lab.Unsupported("a change of a datapath id", "give `dpid` to addSwitch")
    control = _controls().get(name)
    # A switch that has a controller keeps it.
    if new["fail_mode"] != "secure" and old["fail_mode"] == "secure" and control == "Nobody":
        set_control(name, "Routing")
    if _has_stp(new) and isinstance(control, dict):
        raise _lab.Unsupported("a switch's own STP under a controller", "use `--switch ovs`")


def _vlans_of(port: Record) -> dict[str, Any]:
    """As in a `SetVlans` of `runtime/src/protocol/requests.rs`."""
    numbers = [port["tag"]] if port["tag"] else []
    for number in numbers + port["trunks"]:
        if not number.isdigit() or int(number) > 4095:
            raise _lab.LabError(f"a VLAN is a number from 0 to 4095, not {number}")
    tag = int(port["tag"]) if port["tag"] else None
    trunks = [int(vlan) for vlan in port["trunks"]] or None
    mode = port["vlan_mode"] or ("trunk" if tag is None else "access")
    if mode == "access":
        return {"tag": tag or 0, "trunks": []}
    if mode == "trunk":
        return {"tag": None, "trunks": trunks}
    if mode == "native-untagged":
        return {"tag": tag, "trunks": trunks}
    raise _lab.Unsupported(f"vlan_mode={mode}", "use `testbed python --switch ovs`")


def _set_vlans(name: str, port: Record) -> None:
    if not _lab.has_real_ovs():
        _lab.ask("SetVlans", {"device": socket.if_nametoindex(name), **_vlans_of(port)})
        return
    columns = ("tag", "trunks", "vlan_mode")
    settings = [f"{column}={_ovsdb.format_value(port[column])}" for column in columns]
    _programs.ask_real("ovs-vsctl", "set", "port", name, *settings)


def switch_normally(tables: Tables) -> None:
    """Only the action `NORMAL` heeds VLANs, so it takes over the switches that learn by themselves."""
    for name, control in _controls().items():
        bridge = _record(tables, "bridge", name)
        if control != "Routing" or bridge["fail_mode"] == "secure":
            continue
        if _has_stp(bridge) and not _lab.has_real_ovs():
            _lab.say_once("with VLANs, the built-in switch has no STP, and a loop will flood")
        set_control(name, "Nobody")
        _add_normal_rule(name)


def _add_normal_rule(switch: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.path.join(os.environ["OVS_RUNDIR"], f"{switch}.mgmt"))
        connection.sendall(HELLO + ADD_NORMAL_RULE + BARRIER)
        replies = b""
        while BARRIER_REPLY not in replies and (more := connection.recv(4096)):
            replies += more


def _rate(record: Record, key: str, otherwise: int) -> int:
    text = record["other_config"].get(key, str(otherwise))
    try:
        return int(float(text)) or otherwise
    except ValueError:
        raise _lab.LabError(f"{key} is a number, not {text}") from None


def _qos_commands(tables: Tables, name: Any, device: str) -> list[str]:
    """The qdisc and the classes that Open vSwitch makes of a QoS. Queue n is the class 1:n+1."""
    if not name:
        return []
    if name not in tables["qos"]:
        raise _lab.LabError(f"the port {device} needs the QoS {name}")
    qos = _record(tables, "qos", name)
    if qos["type"] not in ("linux-htb", "linux-hfsc"):
        raise _lab.Unsupported(f"the QoS type {qos['type']}", "use `testbed python --switch ovs`")
    total = _rate(qos, "max-rate", DEVICE_RATE)
    commands = [
        f"qdisc add dev {device} root handle 1: htb default 1",
        f"class add dev {device} parent 1: classid 1:fffe htb rate {total} ceil {total}",
    ]
    for number, queue_name in ({"0": ""} | qos["queues"]).items():
        if not number.isdigit():
            raise _lab.LabError(f"a queue has a number, not {number}")
        queue = _record(tables, "queue", queue_name)
        least = min(max(_rate(queue, "min-rate", 0), LEAST_RATE), total)
        most = min(max(_rate(queue, "max-rate", total), least), total)
        place = f"dev {device} parent 1:fffe classid 1:{int(number) + 1:x}"
        priority = min(_rate(queue, "priority", 0), 7)
        commands.append(f"class add {place} htb rate {least} ceil {most} prio {priority}")
    return commands
