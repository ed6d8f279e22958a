//! Meters (section 7.3.4.4) and their statistics (sections 7.3.5.12 to 7.3.5.14).
//!
//! A meter measures the rate of the packets that rules send through it, and drops or marks those
//! that exceed a limit.

use std::time::Duration;

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, TYPE_BYTES, put_padding, put_sized};
use crate::layout::layout;
use crate::{ErrorCode, MeterId, ModCommand, Traffic};

// These are the type numbers of the kinds of band.
const BAND_DROP: u16 = 1;
const BAND_REMARK: u16 = 2;

/// What a band does to the packets that exceed its rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BandKind {
    Drop,
    /// The band raises the drop precedence in the DSCP field by this much.
    Remark(u8),
}

/// One limit of a meter. Its rate and burst count kilobits or packets, as the meter's flags say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    pub kind: BandKind,
    pub rate: u32,
    pub burst: u32,
}

impl Codec for Band {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let kind: u16 = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::BAD_LENGTH)?;
        let rate = body.read()?;
        let burst = body.read()?;
        // In a band that drops, this byte is padding too.
        let levels = body.read()?;
        let _padding: [u8; 3] = body.read()?;
        let kind = match kind {
            BAND_DROP => BandKind::Drop,
            BAND_REMARK => BandKind::Remark(levels),
            _ => return ErrorCode::METER_BAD_BAND.refuse(format!("band {kind} is not supported")),
        };
        body.finish()?;
        Ok(Self { kind, rate, burst })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let kind = match self.kind {
            BandKind::Drop => BAND_DROP,
            BandKind::Remark(_) => BAND_REMARK,
        };
        let levels = match self.kind {
            BandKind::Drop => 0,
            BandKind::Remark(levels) => levels,
        };
        out.put_u16(kind);
        put_sized(out, TYPE_BYTES, |out| {
            self.rate.emit(out);
            self.burst.emit(out);
            out.put_u8(levels);
            put_padding(out, 3);
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meter {
    pub flags: u16,
    pub id: MeterId,
    pub bands: Vec<Band>,
}

impl Meter {
    pub const KILOBITS: u16 = 1;
    pub const PACKETS: u16 = 1 << 1;
    /// Without this flag, the bands' burst sizes are ignored.
    pub const BURST: u16 = 1 << 2;
    pub const DEFINED_FLAGS: u16 = 0xf;

    fn parse_body(reader: &mut Reader) -> Parsed<Self> {
        let flags = reader.read()?;
        let id = reader.read()?;
        let bands = reader.read()?;
        Ok(Self { flags, id, bands })
    }

    fn emit_body(&self, out: &mut Vec<u8>) {
        self.flags.emit(out);
        self.id.emit(out);
        self.bands.emit(out);
    }
}

impl Codec for Meter {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut body = reader.take_sized(0, ErrorCode::BAD_LENGTH)?;
        Self::parse_body(&mut body)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| self.emit_body(out));
    }
}

/// A request to add, change or delete a meter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeterMod {
    pub command: ModCommand,
    pub meter: Meter,
}

/// The command stands where a [`Meter`] on its own has its length.
impl Codec for MeterMod {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let command = ModCommand::parse(reader, ErrorCode::METER_BAD_COMMAND)?;
        let meter = Meter::parse_body(reader)?;
        Ok(Self { command, meter })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.command.emit(out);
        self.meter.emit_body(out);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeterStats {
    pub id: MeterId,
    /// How many rules use this meter.
    pub rules: u32,
    pub traffic: Traffic,
    pub age: Duration,
    pub bands: Vec<Traffic>,
}

impl MeterStats {
    /// The id comes before the length.
    const LENGTH_OFFSET: usize = 4;
}

impl Codec for MeterStats {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let id = reader.read()?;
        let mut body = reader.take_sized(Self::LENGTH_OFFSET, ErrorCode::BAD_LENGTH)?;
        body.skip(6)?;
        let rules = body.read()?;
        let traffic = body.read()?;
        let age = body.read()?;
        let bands = body.read()?;
        Ok(Self {
            id,
            rules,
            traffic,
            age,
            bands,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.id.emit(out);
        put_sized(out, Self::LENGTH_OFFSET, |out| {
            put_padding(out, 6);
            self.rules.emit(out);
            self.traffic.emit(out);
            self.age.emit(out);
            self.bands.emit(out);
        });
    }
}

/// What a switch's meters can do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeterFeatures {
    pub max_meters: u32,
    pub band_kinds: u32,
    pub flags: u32,
    pub max_bands: u8,
    pub max_colours: u8,
}
layout!(MeterFeatures { max_meters, band_kinds, flags, max_bands, max_colours + pad(2) });
