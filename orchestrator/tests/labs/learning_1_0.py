"""A learning switch for os-ken that speaks only OpenFlow 1.0, as many course controllers do."""

from os_ken.base.app_manager import OSKenApp
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls
from os_ken.controller.ofp_event import EventOFPPacketIn
from os_ken.ofproto import ofproto_v1_0 as openflow
from os_ken.ofproto import ofproto_v1_0_parser as messages

ports = {}


class OldLearningSwitch(OSKenApp):
    OFP_VERSIONS = [openflow.OFP_VERSION]

    @set_ev_cls(EventOFPPacketIn, MAIN_DISPATCHER)
    def on_packet(self, event):
        packet, switch = event.msg, event.msg.datapath
        receiver, sender = bytes(packet.data[:6]), bytes(packet.data[6:12])
        ports[switch.id, sender] = packet.in_port
        port = ports.get((switch.id, receiver), openflow.OFPP_FLOOD)
        actions = [messages.OFPActionOutput(port)]
        if port != openflow.OFPP_FLOOD:
            match = messages.OFPMatch(in_port=packet.in_port, dl_dst=receiver)
            switch.send_msg(messages.OFPFlowMod(switch, match, actions=actions))
        switch.send_packet_out(packet.buffer_id, packet.in_port, actions, packet.data)
