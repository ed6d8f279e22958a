use std::time::Duration;

use etherparse::PacketBuilder;
use testbed_openflow::{Field, PortNo};
use testbed_switch::DeviceIndex;
use testbed_switch::datapath::{DelayLine, Impairment, Lane};
use testbed_switch::frame::{Frame, Offload};
use testbed_switch::headers::{Context, Headers};
use testbed_units::{Moment, Seed, Share};

const LANE: Lane = Lane::Arriving(DeviceIndex(9));

fn tcp(sequence: u32, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64)
        .tcp(5, 80, sequence, 0)
        .write(&mut frame, payload)
        .unwrap();
    frame
}

/// As the kernel leaves it: the checksum field holds the sum of the pseudo-header only.
fn burst(payload: &[u8]) -> Frame<'static> {
    let mut bytes = tcp(0, payload);
    let pseudo_header = 0x0a00 + 1 + 0x0a00 + 2 + 6 + 20 + payload.len() as u16;
    bytes[50..52].copy_from_slice(&pseudo_header.to_be_bytes());
    let offload = Offload {
        needs_checksum: true,
        burst_kind: Offload::TCP_V4,
        segment_size: 1000,
        checksum_start: 34,
        checksum_offset: 16,
    };
    Frame {
        bytes: bytes.into(),
        offload,
    }
}

#[test]
fn a_burst_becomes_the_segments_that_another_library_builds() {
    let mut payload = vec![0; 2501];
    Seed(1).rng().fill(&mut payload);
    let frame = burst(&payload);
    let packets = frame.wire_packets();
    assert_eq!(frame.traffic().packets, 3);
    assert_eq!(frame.traffic().bytes, packets.concat().len() as u64);
    for (index, (packet, segment)) in packets.iter().zip(payload.chunks(1000)).enumerate() {
        assert_eq!(packet[34..], tcp(index as u32 * 1000, segment)[34..]);
        let (ip, _) = etherparse::Ipv4Header::from_slice(&packet[14..]).unwrap();
        assert_eq!(ip.header_checksum, ip.calc_header_checksum());
        assert_eq!(usize::from(ip.total_len), packet.len() - 14);
    }
}

#[test]
fn an_unfinished_sctp_packet_gets_a_crc() {
    let offload = Offload {
        needs_checksum: true,
        checksum_start: 34,
        checksum_offset: 8,
        ..Offload::default()
    };
    let frame = Frame {
        bytes: vec![0; 34 + 32].into(),
        offload,
    };
    // RFC 3720, section B.4, has the CRC of 32 zeros.
    assert_eq!(frame.wire_packets()[0][42..46], [0xaa, 0x36, 0x91, 0x8a]);
}

#[test]
fn damaged_frames_are_parsed_counted_and_split_consistently() {
    let mut rng = Seed(2).rng();
    for _ in 0..30_000 {
        let mut frame = burst(&[7; 1200]);
        let length = *rng.pick(&[10, 14, 20, 34, 40, 54, 60, 1254]);
        frame.bytes.to_mut().truncate(length);
        frame.bytes.to_mut()[rng.below(length.min(54))] = rng.word() as u8;
        frame.offload.burst_kind = *rng.pick(&[0, 1, 4, 5]);
        frame.offload.checksum_start = *rng.pick(&[0, 20, 34, 34, 50, 2000]);
        frame.offload.checksum_offset = *rng.pick(&[6, 16, 60_000]);
        assert_eq!(frame.wire_packets().len() as u64, frame.traffic().packets);
        let headers = Headers::parse(Context::arriving_at(PortNo(1)), &frame.bytes);
        assert!(headers.get(Field::TcpDst).is_none() || length >= 54);
    }
}

#[test]
fn loss_strikes_wire_packets_not_bursts() {
    let mut line = DelayLine::new(Seed(3));
    let impairment = Impairment {
        loss: Share(0.1),
        ..Impairment::default()
    };
    let (mut survivors, mut whole_bursts_lost) = (0, 0);
    for _ in 0..1000 {
        line.admit(LANE, impairment, burst(&[0; 10_000]), Moment::ORIGIN);
        let released = std::iter::from_fn(|| line.release(Moment::ORIGIN));
        let packets: u64 = released.map(|(_, frame)| frame.traffic().packets).sum();
        survivors += packets;
        whole_bursts_lost += u32::from(packets == 0);
    }
    assert!((8900..9100).contains(&survivors), "{survivors} of 10000");
    assert_eq!(whole_bursts_lost, 0);
}

#[test]
fn jitter_keeps_packets_in_order_and_within_bounds() {
    let ms = Duration::from_millis;
    let mut line = DelayLine::new(Seed(4));
    let impairment = Impairment {
        delay: ms(10),
        jitter: ms(4),
        ..Impairment::default()
    };
    for number in 0..100u8 {
        line.admit(
            LANE,
            impairment,
            Frame::finished(vec![number]),
            Moment::ORIGIN + ms(number.into()),
        );
    }
    for number in 0..100u8 {
        let due = line.next_due().unwrap();
        assert!((ms(6)..=ms(14)).contains(&due.since(Moment::ORIGIN + ms(number.into()))));
        assert_eq!(line.release(due).unwrap().1.bytes[..], [number]);
    }
}
