//! Stored bytes read as a value, so that padding and the bits of a NaN do not count.

use std::fmt;

use warpgrain_corpus::Accuracy;
use warpgrain_kernels::ir::{Float, RecordKind, Type};

/// The bound that docs/handlers.md states for functions such as `exp`, in units of the last place.
const ULPS: f64 = 8.0;

pub enum Value {
    Int(i128),
    Float(f64, Float),
    Parts(String, Vec<Value>),
}

impl Value {
    pub fn read(ty: &Type, bytes: &[u8]) -> Self {
        let all = |element: &Type, length: usize, bytes: &[u8]| {
            let read = |index| Self::read(element, &bytes[index * element.size()..]);
            Self::Parts(String::new(), (0..length).map(read).collect())
        };
        match ty {
            Type::Bool => Self::Int(bytes[0].into()),
            Type::Int(int) => {
                let unused = 128 - int.bits;
                let raw = unsigned(&bytes[..ty.size()]) as i128;
                Self::Int(if int.signed { raw << unused >> unused } else { raw })
            }
            Type::Float(Float::F32) => {
                Self::Float(f32::from_bits(unsigned(&bytes[..4]) as u32).into(), Float::F32)
            }
            Type::Float(Float::F64) => {
                Self::Float(f64::from_bits(unsigned(&bytes[..8])), Float::F64)
            }
            Type::Array(element, length) => all(element, *length, bytes),
            Type::Record(record) if record.kind == RecordKind::Vec => {
                let items = &record.fields[1];
                let Type::Array(element, _) = &items.ty else { panic!("{ty} holds no array") };
                all(element, unsigned(&bytes[..4]) as usize, &bytes[items.offset..])
            }
            Type::Record(record) => {
                let fields = record.fields.iter().map(|f| Self::read(&f.ty, &bytes[f.offset..]));
                Self::Parts(record.name.clone(), fields.collect())
            }
            Type::Enum(of) => {
                let variant = &of.variants[unsigned(&bytes[..of.tag.bits as usize / 8]) as usize];
                let fields = Self::read(&variant.fields, &bytes[of.payload..]);
                Self::Parts(variant.name.to_owned(), vec![fields])
            }
            _ => panic!("{ty} is not data"),
        }
    }

    pub fn agrees(&self, other: &Self, accuracy: Accuracy) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (&Self::Float(a, float), &Self::Float(b, _)) => close(a, b, float, accuracy),
            (Self::Parts(name, parts), Self::Parts(other_name, others)) => {
                (name, parts.len()) == (other_name, others.len())
                    && parts.iter().zip(others).all(|(a, b)| a.agrees(b, accuracy))
            }
            _ => false,
        }
    }
}

fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
}

fn close(a: f64, b: f64, float: Float, accuracy: Accuracy) -> bool {
    let (epsilon, smallest) = match float {
        Float::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        Float::F64 => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let size = a.abs().min(b.abs());
    let allowed = match accuracy {
        Accuracy::Exact => -1.0,
        Accuracy::Ulps => ULPS * epsilon * size.max(smallest),
        // The terms are prices of up to 1,000.
        Accuracy::Cancelling => ULPS * epsilon * (size + 1_000.0),
    };
    a.to_bits() == b.to_bits()
        || a.is_nan() && b.is_nan()
        || (a - b).abs() <= allowed && size.is_finite()
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(int) => write!(f, "{int}"),
            Self::Float(float, Float::F32) => write!(f, "{:?}", *float as f32),
            Self::Float(float, Float::F64) => write!(f, "{float:?}"),
            Self::Parts(name, parts) => write!(f, "{name}{parts:?}"),
        }
    }
}

#[test]
fn floats_differ_by_one_bit_or_the_sign_of_zero_but_nans_do_not() {
    let exact = |a, b| close(a, b, Float::F64, Accuracy::Exact);
    assert!(exact(f64::NAN, -f64::NAN));
    assert!(!exact(0.0, -0.0) && !exact(1.0, 1.0f64.next_up()) && !exact(f64::NAN, 1.0));
    let near = |a, b| close(a, b, Float::F64, Accuracy::Ulps);
    assert!(near(1.0, 1.0f64.next_up()));
    assert!(!near(1.0, 1.0 + 1e-14) && !near(f64::INFINITY, f64::NEG_INFINITY));
}
