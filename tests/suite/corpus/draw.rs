//! Seeded arguments of any type.

use fastrand::Rng;
use warpgrain_kernels::grain::TypeInfo;
use warpgrain_kernels::ir::{Float, Int, RecordKind, Type};

/// How many arguments the corners of one method may take.
const MOST_CORNERS: usize = 600;
/// A `u8` before other arguments picks one of at most this many operations.
const OPERATIONS: usize = 24;

#[derive(Clone, Copy)]
pub enum Mood {
    /// Small numbers, so that turns succeed and states grow.
    Tame,
    /// Numbers at and beside the limits of their types.
    Edge,
    /// Any bits.
    Wild,
    /// One of the others, for each number.
    Mixed,
}

pub struct Draw<'a> {
    rng: &'a mut Rng,
    mood: Mood,
    /// While corners are enumerated: the digits yet to be used, and the product of the bases so far.
    corner: Option<(usize, usize)>,
}

impl<'a> Draw<'a> {
    pub fn value(ty: &Type, rng: &'a mut Rng, mood: Mood) -> Vec<u8> {
        let mut bytes = vec![0; ty.size()];
        Self { rng, mood, corner: None }.fill(ty, &mut bytes);
        bytes
    }

    /// Every combination of the worst values of the first few numbers in `ty`, since chance alone
    /// would seldom divide `MIN` by -1.
    pub fn corners(ty: &Type, rng: &mut Rng) -> Vec<Vec<u8>> {
        let (mut all, mut count) = (Vec::new(), 1);
        while all.len() < count {
            let mut bytes = vec![0; ty.size()];
            let mut draw = Draw { rng, mood: Mood::Edge, corner: Some((all.len(), 1)) };
            let selects = matches!(ty, Type::Record(record)
                if record.name.is_empty() && record.fields.first().is_some_and(|f| f.ty == (TypeInfo::of::<u8>().layout)()));
            match ty {
                Type::Record(record) if selects => {
                    bytes[0] = draw.digit(OPERATIONS).unwrap_or(0) as u8;
                    record.fields[1..]
                        .iter()
                        .for_each(|f| draw.fill(&f.ty, &mut bytes[f.offset..]));
                }
                _ => draw.fill(ty, &mut bytes),
            }
            count = count.max(draw.corner.map_or(1, |(_, product)| product));
            all.push(bytes);
        }
        all
    }

    fn digit(&mut self, base: usize) -> Option<usize> {
        let (digits, product) =
            self.corner.filter(|(_, product)| product * base <= MOST_CORNERS)?;
        self.corner = Some((digits / base, product * base));
        Some(digits % base)
    }

    fn fill(&mut self, ty: &Type, bytes: &mut [u8]) {
        match ty {
            Type::Bool => bytes[0] = self.rng.bool().into(),
            Type::Int(int) => {
                bytes[..ty.size()].copy_from_slice(&self.int(*int).to_le_bytes()[..ty.size()]);
            }
            Type::Float(float) => {
                bytes[..ty.size()].copy_from_slice(&self.float(*float).to_le_bytes()[..ty.size()]);
            }
            Type::Array(element, length) => {
                (0..*length).for_each(|at| self.fill(element, &mut bytes[at * element.size()..]));
            }
            Type::Record(record) if record.kind == RecordKind::String => {
                let texts = ["", "a", "ab", "é", "日本", "12345678"];
                let text = texts[self.rng.usize(..texts.len())];
                let text = &text.as_bytes()[..text.floor_char_boundary(ty.size())];
                bytes[..text.len()].copy_from_slice(text);
            }
            Type::Record(record) if record.kind == RecordKind::Vec => {
                let items = &record.fields[1];
                let Type::Array(element, most) = &items.ty else { panic!("{ty} holds no array") };
                let length = self.rng.usize(..=*most);
                bytes[..4].copy_from_slice(&(length as u32).to_le_bytes());
                self.fill(&Type::Array(element.clone(), length), &mut bytes[items.offset..]);
            }
            Type::Record(record) => {
                record.fields.iter().for_each(|f| self.fill(&f.ty, &mut bytes[f.offset..]));
            }
            Type::Enum(of) => {
                bytes[0] = self.rng.u8(..of.variants.len() as u8);
                self.fill(&of.variants[bytes[0] as usize].fields, &mut bytes[of.payload..]);
            }
            _ => panic!("{ty} is not data"),
        }
    }

    fn mood(&mut self) -> Mood {
        match self.mood {
            Mood::Mixed => [Mood::Tame, Mood::Tame, Mood::Edge, Mood::Wild][self.rng.usize(..4)],
            mood => mood,
        }
    }

    /// The caller keeps the low bits.
    fn int(&mut self, int: Int) -> i128 {
        let (min, max, bits) = (int.min(), int.max(), i128::from(int.bits));
        let worst =
            if int.signed { [0, -1, bits, min, max] } else { [0, 1, bits, max / 2 + 1, max] };
        if let Some(digit) = self.digit(worst.len()) {
            return worst[digit];
        }
        match self.mood() {
            Mood::Tame if self.rng.u8(..4) == 0 => self.rng.i128(min.max(-120)..=120),
            Mood::Tame => self.rng.i128(min.max(-3)..=7),
            Mood::Edge if self.rng.bool() => worst[self.rng.usize(..5)] + self.rng.i128(-1..=1),
            Mood::Edge => (1 << self.rng.u32(..int.bits)) + self.rng.i128(-1..=1),
            _ => self.rng.i128(min..=max) >> (self.rng.u32(..int.bits) * self.rng.u32(..2)),
        }
    }

    /// The bits of a float.
    fn float(&mut self, float: Float) -> u64 {
        let (max, tiny, mask) = match float {
            Float::F32 => (f32::MAX.into(), f32::from_bits(1).into(), u32::MAX.into()),
            Float::F64 => (f64::MAX, f64::from_bits(1), u64::MAX),
        };
        let bits =
            |x: f64| if float == Float::F32 { (x as f32).to_bits().into() } else { x.to_bits() };
        let worst = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, max, tiny, -1.0];
        if let Some(digit) = self.digit(worst.len()) {
            return bits(worst[digit]);
        }
        let sign = if self.rng.u8(..3) == 0 { -1.0 } else { 1.0 };
        match self.mood() {
            Mood::Tame if self.rng.u8(..4) == 0 => bits(sign * f64::from(self.rng.u8(..12)) / 2.0),
            Mood::Tame => bits(sign * 2.0 * self.rng.f64()),
            Mood::Edge if self.rng.bool() => bits(sign * worst[self.rng.usize(..worst.len())]),
            // Beside the limits of the integer types, and where floats lose their fractions.
            Mood::Edge => {
                let power = [-1, 7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64][self.rng.usize(..12)];
                bits(sign * 2f64.powi(power)) + self.rng.u64(..3) - 1
            }
            _ => self.rng.u64(..) & mask,
        }
    }
}
