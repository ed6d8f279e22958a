"""Hosts, switches and controllers."""

from mininet._controllers import (
    NOX,
    Controller,
    DefaultController,
    NullController,
    OVSController,
    RemoteController,
    Ryu,
    findController,
)
from mininet._host import CPULimitedHost, Host
from mininet._node import Node
from mininet._switches import IVSSwitch, OVSBridge, OVSKernelSwitch, OVSSwitch, Switch, UserSwitch
from mininet.link import Intf, Link, TCIntf

__all__ = [
    "NOX",
    "CPULimitedHost",
    "Controller",
    "DefaultController",
    "Host",
    "IVSSwitch",
    "Intf",
    "Link",
    "Node",
    "NullController",
    "OVSBridge",
    "OVSController",
    "OVSKernelSwitch",
    "OVSSwitch",
    "RemoteController",
    "Ryu",
    "Switch",
    "TCIntf",
    "UserSwitch",
    "findController",
]
