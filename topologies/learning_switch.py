"""A learning switch for os-ken 3.1.1, in two tables.

Table 0 knows each sender's port, and reports senders that are new or have moved. Table 1 forwards
to known receivers and floods the rest, so the network must have no loop.
"""

from typing import Any

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.lib.packet.ethernet import ethernet
from os_ken.ofproto import ofproto_v1_3 as openflow
from os_ken.ofproto import ofproto_v1_3_parser as messages

SENDERS, RECEIVERS = 0, 1


def add_rule(switch: Any, table: int, output: int | None, **fields: object) -> None:
    instructions = [messages.OFPInstructionGotoTable(RECEIVERS)] if table == SENDERS else []
    if output is not None:
        actions = [messages.OFPActionOutput(output, openflow.OFPCML_NO_BUFFER)]
        instructions.append(messages.OFPInstructionActions(openflow.OFPIT_APPLY_ACTIONS, actions))
    match = messages.OFPMatch(**fields)
    rule = messages.OFPFlowMod(
        switch, table_id=table, priority=len(fields), match=match, instructions=instructions
    )
    switch.send_msg(rule)


class LearningSwitch(OSKenApp):
    OFP_VERSIONS = [openflow.OFP_VERSION]

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def greet(self, event: Any) -> None:
        add_rule(event.msg.datapath, SENDERS, openflow.OFPP_CONTROLLER)
        add_rule(event.msg.datapath, RECEIVERS, openflow.OFPP_FLOOD)

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def learn(self, event: Any) -> None:
        switch, port = event.msg.datapath, event.msg.match["in_port"]
        sender = ethernet.parser(event.msg.data)[0].src
        add_rule(switch, SENDERS, None, in_port=port, eth_src=sender)
        add_rule(switch, RECEIVERS, port, eth_dst=sender)
