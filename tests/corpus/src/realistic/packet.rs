//! Frames and parses packets: a kind, a varint sequence number, a payload and a CRC.

use crate::prelude::*;

const MAX_FRAME: usize = 20;

const CRC_TABLE: [u16; 16] = {
    let mut table = [0; 16];
    let mut nibble = 0;
    while nibble < 16 {
        table[nibble] = 0x1021 * nibble as u16;
        nibble += 1;
    }
    table
};

pub type Frame = FixedVec<u8, MAX_FRAME>;

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Packet {
    Ping,
    Reading(i16, f32),
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Malformed {
    Truncated,
    Checksum { expected: u16, found: u16 },
    Overlong,
    Kind(u8),
}

#[device]
fn crc(bytes: &[u8]) -> u16 {
    bytes.iter().fold(0xFFFF, |crc: u16, byte| {
        let crc = (crc << 4) ^ CRC_TABLE[usize::from((crc >> 12) as u8 ^ (byte >> 4))];
        (crc << 4) ^ CRC_TABLE[usize::from((crc >> 12) as u8 ^ (byte & 0xF))]
    })
}

#[device]
fn read_varint(bytes: &[u8], at: &mut usize) -> Result<u32, Malformed> {
    let mut value = 0;
    for shift in (0..32).step_by(7) {
        let byte = *bytes.get(*at).ok_or(Malformed::Truncated)?;
        *at += 1;
        value |= u32::from(byte & 0x7F) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(Malformed::Overlong)
}

#[device]
fn encode(mut sequence: u32, packet: Packet) -> Frame {
    let mut frame = Frame::new();
    frame.push(if matches!(packet, Packet::Ping) { b'P' } else { b'R' });
    while sequence >= 0x80 {
        frame.push(sequence as u8 | 0x80);
        sequence >>= 7;
    }
    frame.push(sequence as u8);
    if let Packet::Reading(sensor, value) = packet {
        for byte in sensor.to_le_bytes() {
            frame.push(byte);
        }
        for byte in value.to_le_bytes() {
            frame.push(byte);
        }
    }
    let [low, high] = crc(&frame).to_le_bytes();
    frame.push(low);
    frame.push(high);
    frame
}

#[device]
fn decode(frame: &[u8]) -> Result<(u32, Packet), Malformed> {
    if frame.len() < 4 {
        return Err(Malformed::Truncated);
    }
    let (body, trailer) = frame.split_at(frame.len() - 2);
    let (expected, found) = (crc(body), u16::from_le_bytes([trailer[0], trailer[1]]));
    if expected != found {
        return Err(Malformed::Checksum { expected, found });
    }
    let mut at = 1;
    let sequence = read_varint(body, &mut at)?;
    let payload = &body[at..];
    let packet = match (body[0], payload.len()) {
        (b'P', _) => Packet::Ping,
        (b'R', 6..) => Packet::Reading(
            i16::from_le_bytes([payload[0], payload[1]]),
            f32::from_le_bytes(payload[2..6].try_into().unwrap()),
        ),
        (b'R', _) => return Err(Malformed::Truncated),
        (kind, _) => return Err(Malformed::Kind(kind)),
    };
    Ok((sequence, packet))
}

#[derive(DeviceData, Debug, Default)]
pub struct Link {
    sequence: u32,
}

#[resident]
impl Link {
    pub fn receive(&mut self, frame: Frame) -> Result<Packet, Malformed> {
        let (sequence, packet) = decode(&frame)?;
        self.sequence = self.sequence.max(sequence);
        Ok(packet)
    }

    /// Sends a packet to itself over a line that may flip a bit.
    pub fn echo(
        &mut self,
        skip: u32,
        packet: Packet,
        flip: Option<u8>,
    ) -> Result<(u32, Packet), Malformed> {
        self.sequence = self.sequence.wrapping_add(skip);
        let mut frame = encode(self.sequence, packet);
        if let Some(bit) = flip {
            frame[bit as usize / 8] ^= 1 << (bit % 8);
        }
        decode(&frame)
    }
}
