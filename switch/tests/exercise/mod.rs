//! What the fuzz targets do with their input. Tests run the same on seeded inputs and on past
//! findings.

use testbed_openflow::{Action, DatapathId, Envelope, Field, Framer, PortNo};
use testbed_switch::frame::{Frame, Offload};
use testbed_switch::headers::{Context, Headers};
use testbed_switch::pipeline::{Departure, Effect, Switch, Target};
use testbed_units::{Moment, QueueId, Seed};

/// Feeds a stream of messages to the codec and then to a switch. Returns how many the switch
/// accepted.
pub fn messages(stream: &[u8]) -> usize {
    let mut switch = Switch::new(DatapathId(1), "s1".into(), Seed(1), Moment::ORIGIN);
    for port in 1..=3 {
        switch.add_port(PortNo(port), "port".into(), [2; 6], None);
    }
    let mut framer = Framer::default();
    framer.push(stream);
    let mut accepted = 0;
    while let Ok(Some(raw)) = framer.pop() {
        let Ok(packet) = Envelope::parse(&raw) else {
            continue;
        };
        // Bytes that are not UTF-8 change a name's length, so only the second round is stable.
        if let Some(second) = round_trip(&packet) {
            assert_eq!(round_trip(&second), Some(second));
        }
        let Ok(effects) = switch.handle(packet.message, Moment::ORIGIN) else {
            continue;
        };
        accepted += 1;
        for effect in effects {
            if let Effect::Reply(message) = effect {
                round_trip(&Envelope { xid: 0, message }).expect("every reply fits a message");
            }
        }
    }
    accepted
}

/// Emits a packet and parses it again. Returns `None` if it is too long to be emitted.
fn round_trip(packet: &Envelope) -> Option<Envelope> {
    let mut bytes = Vec::new();
    packet.emit(&mut bytes).ok()?;
    Some(Envelope::parse(&bytes).expect("what is emitted parses"))
}

/// The input of [`frame`] starts with this many bytes of settings. Five are the offload, and the
/// sixth is the value that fields are set to. Each of the last eight chooses an action.
pub const SETTINGS_BYTES: usize = 16;

/// Applies actions to the frame that follows the settings. Returns how many fields were set and
/// then read back.
pub fn frame(input: &[u8]) -> usize {
    let Some((settings, bytes)) = input.split_first_chunk::<SETTINGS_BYTES>() else {
        return 0;
    };
    let offload = Offload {
        needs_checksum: settings[0] & 1 == 1,
        burst_kind: settings[1],
        segment_size: settings[2].into(),
        checksum_start: settings[3].into(),
        checksum_offset: settings[4].into(),
    };
    let new_value = u128::from(settings[5]);
    let choices = &settings[8..];

    let mut frame = Frame {
        bytes: bytes.into(),
        offload,
    };
    let mut fields_read_back = 0;
    for &choice in choices {
        let Some(&field) = Field::ALL.get(usize::from(choice % 64)) else {
            frame = apply(tag_or_ttl_action(choice), frame);
            continue;
        };
        let value = new_value & field.full_mask();
        let must_read_back = reads_back_as_set(field) && read(&frame, field).is_some();
        frame = apply(Action::set(field, value), frame);
        if must_read_back {
            assert_eq!(read(&frame, field), Some(value), "{field:?}");
            fields_read_back += 1;
        }
    }
    assert_eq!(frame.traffic().packets, frame.to_packets().len() as u64);
    fields_read_back
}

fn tag_or_ttl_action(choice: u8) -> Action {
    let actions = [
        Action::CopyTtlOut,
        Action::CopyTtlIn,
        Action::SetMplsTtl(choice),
        Action::DecrementMplsTtl,
        Action::PushVlan(0x8100),
        Action::PopVlan,
        Action::PushMpls(0x8847),
        Action::PopMpls(0x0800),
        Action::SetIpTtl(choice),
        Action::DecrementIpTtl,
        Action::PushPbb(0x88e7),
        Action::PopPbb,
    ];
    actions[usize::from(choice) % actions.len()]
}

/// Setting the type or the protocol changes what the frame's bytes mean. A VLAN id is read with the
/// bit that marks a tag, and the tunnel id is not in the frame.
fn reads_back_as_set(field: Field) -> bool {
    use Field::*;
    field.is_settable() && !matches!(field, EthType | IpProto | VlanVid | TunnelId)
}

fn read(frame: &Frame, field: Field) -> Option<u128> {
    Headers::parse(Context::arriving_at(PortNo(1)), &frame.bytes).get(field)
}

fn apply(action: Action, frame: Frame) -> Frame {
    let departure = Departure {
        target: Target::Port(PortNo(2)),
        queue: QueueId::FIRST,
        edits: vec![action],
        growth: 0,
    };
    departure.edited(frame)
}
