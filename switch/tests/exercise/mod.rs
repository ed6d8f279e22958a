//! What the fuzz targets do with their input. Tests run the same on seeded inputs and on past findings.

use testbed_openflow::{Action, DatapathId, Field, Framer, Packet, PortNo};
use testbed_switch::frame::{Frame, Offload};
use testbed_switch::headers::{Context, Headers};
use testbed_switch::pipeline::{Departure, Effect, Switch, Target};
use testbed_units::{Moment, Seed};

/// A stream of messages, for the codec and then for a switch. Returns how many it obeyed.
pub fn messages(stream: &[u8]) -> usize {
    let mut switch = Switch::new(DatapathId(1), "s1".into(), Seed(1), Moment::ORIGIN);
    (1..=3).for_each(|port| switch.add_port(PortNo(port), "port".into(), [2; 6], None));
    let (mut framer, mut obeyed) = (Framer::default(), 0);
    let round_trip = |packet: &Packet| {
        let mut bytes = Vec::new();
        packet
            .emit(&mut bytes)
            .ok()
            .map(|()| Packet::parse(&bytes).expect("what is emitted parses"))
    };
    framer.push(stream);
    while let Ok(Some(raw)) = framer.pop() {
        let Ok(packet) = Packet::parse(&raw) else {
            continue;
        };
        // Bytes that are not UTF-8 change a name's length, so only the second round is stable.
        if let Some(second) = round_trip(&packet) {
            assert_eq!(round_trip(&second), Some(second));
        }
        let Ok(effects) = switch.handle(packet.message, Moment::ORIGIN) else {
            continue;
        };
        obeyed += 1;
        for effect in effects {
            if let Effect::Reply(message) = effect {
                round_trip(&Packet { xid: 0, message }).expect("every reply fits a message");
            }
        }
    }
    obeyed
}

/// Eight bytes of offload settings, eight that choose actions, and a frame. Returns the fields found.
pub fn frame(input: &[u8]) -> usize {
    let Some((head, bytes)) = input.split_first_chunk::<16>() else {
        return 0;
    };
    let [kind, size, start, offset] = [1, 2, 3, 4].map(|at| head[at]);
    let offload = Offload {
        needs_checksum: head[0] & 1 == 1,
        burst_kind: kind,
        segment_size: size.into(),
        checksum_start: start.into(),
        checksum_offset: offset.into(),
    };
    let (mut frame, mut found) = (
        Frame {
            bytes: bytes.into(),
            offload,
        },
        0,
    );
    let get = |frame: &Frame, field| {
        Headers::parse(Context::arriving_at(PortNo(1)), &frame.bytes).get(field)
    };
    for &choice in &head[8..] {
        use Action::*;
        let others = [
            CopyTtlOut,
            CopyTtlIn,
            SetMplsTtl(choice),
            DecrementMplsTtl,
            PushVlan(0x8100),
            PopVlan,
            PushMpls(0x8847),
            PopMpls(0x0800),
            SetIpTtl(choice),
            DecrementIpTtl,
            PushPbb(0x88e7),
            PopPbb,
        ];
        let field = Field::ALL.get(usize::from(choice % 64)).copied();
        let value = field.map_or(0, |field| u128::from(head[5]) & field.full_mask());
        let action = field.map_or(others[usize::from(choice) % others.len()], |field| {
            Action::set(field, value)
        });
        // Setting one of the others changes what the frame's bytes mean.
        let stays = |field: &Field| {
            !matches!(
                field,
                Field::EthType | Field::IpProto | Field::VlanVid | Field::TunnelId
            )
        };
        let settable = field
            .filter(|field| field.is_settable() && stays(field) && get(&frame, *field).is_some());
        frame = Departure {
            target: Target::Port(PortNo(2)),
            edits: vec![action],
            growth: 0,
        }
        .edited(frame);
        if let Some(field) = settable {
            assert_eq!(get(&frame, field), Some(value), "{field:?}");
            found += 1;
        }
    }
    assert_eq!(frame.traffic().packets, frame.wire_packets().len() as u64);
    found
}
