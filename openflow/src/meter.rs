//! Meters (section 7.3.4.4) and their statistics (sections 7.3.5.12 to 7.3.5.14).

use std::time::Duration;

use bytes::BufMut;

use crate::wire::{Parsed, Reader, Wire, layout, put_sized};
use crate::{Edit, ErrorCode, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MeterId(pub u32);
layout!(MeterId { 0 });

impl MeterId {
    pub const MAX: Self = Self(0xffff_0000);
    pub const ALL: Self = Self(0xffff_ffff);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BandKind {
    Drop,
    /// Raises the drop precedence in the DSCP field by this much.
    Remark(u8),
}

/// In kilobits or in packets, as its meter's flags say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    pub kind: BandKind,
    pub rate: u32,
    pub burst: u32,
}

impl Wire for Band {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let kind: u16 = r.get()?;
        let mut body = r.sized(2, ErrorCode::BAD_LENGTH)?;
        let ([rate, burst], [levels, _, _, _]) = (body.get()?, body.get()?);
        let kind = match kind {
            1 => BandKind::Drop,
            2 => BandKind::Remark(levels),
            _ => return ErrorCode::METER_BAD_BAND.refuse(format!("band {kind} is not supported")),
        };
        body.finish().map(|()| Self { kind, rate, burst })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let (kind, levels) = if let BandKind::Remark(levels) = self.kind {
            (2, levels)
        } else {
            (1, 0)
        };
        out.put_u16(kind);
        put_sized(out, 2, |out| {
            [self.rate, self.burst].emit(out);
            out.put_slice(&[levels, 0, 0, 0]);
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meter {
    pub flags: u16,
    pub id: MeterId,
    pub bands: Vec<Band>,
}
layout!(Meter sized(BAD_LENGTH) + 0 { flags, id, bands });

impl Meter {
    pub const KILOBITS: u16 = 1;
    pub const PACKETS: u16 = 1 << 1;
    /// The bands' burst sizes count.
    pub const BURST: u16 = 1 << 2;
    pub const DEFINED_FLAGS: u16 = 0xf;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeterMod {
    pub command: Edit,
    pub meter: Meter,
}

impl Wire for MeterMod {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let command = Edit::parse(r, ErrorCode::METER_BAD_COMMAND)?;
        Ok(Self {
            command,
            meter: Meter {
                flags: r.get()?,
                id: r.get()?,
                bands: r.get()?,
            },
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        [self.command as u16, self.meter.flags].emit(out);
        self.meter.id.emit(out);
        self.meter.bands.emit(out);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeterStats {
    pub id: MeterId,
    pub rules: u32,
    pub traffic: Traffic,
    pub age: Duration,
    pub bands: Vec<Traffic>,
}

impl Wire for MeterStats {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let id = r.get()?;
        let mut r = r.sized(4, ErrorCode::BAD_LENGTH)?;
        r.skip(6)?;
        Ok(Self {
            id,
            rules: r.get()?,
            traffic: r.get()?,
            age: r.get()?,
            bands: r.get()?,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.id.emit(out);
        put_sized(out, 4, |out| {
            out.put_bytes(0, 6);
            self.rules.emit(out);
            self.traffic.emit(out);
            self.age.emit(out);
            self.bands.emit(out);
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeterFeatures {
    pub max_meters: u32,
    pub band_kinds: u32,
    pub flags: u32,
    pub max_bands: u8,
    pub max_colours: u8,
}
layout!(MeterFeatures { max_meters, band_kinds, flags, max_bands, max_colours + 2 });
