//! A raw handler and a typed one.

use warpgrain::{DeviceData, handler};

/// Adds two floats, in little-endian messages whose fields are not aligned.
///
/// | bytes | request | response |
/// |---|---|---|
/// | 0..16 | message id | each byte of the id XOR `0xFF` |
/// | 16 | priority | copied |
/// | 17 | has a correlation id | copied |
/// | 18..34 | correlation id | copied |
/// | 34..38 | `a: f32` | `a + b` |
/// | 38..42 | `b: f32` | |
#[derive(DeviceData, Default)]
pub struct VectorAddHandler;

const REQUEST_BYTES: usize = 42;
const RESPONSE_BYTES: usize = 38;

#[handler(request = REQUEST_BYTES, response = RESPONSE_BYTES)]
impl VectorAddHandler {
    /// Returns false, and writes nothing, if a buffer is too short.
    pub fn process_message(input: &[u8], output: &mut [u8]) -> bool {
        if input.len() < REQUEST_BYTES || output.len() < RESPONSE_BYTES {
            return false;
        }
        for i in 0..16 {
            output[i] = input[i] ^ 0xFF;
        }
        output[16..34].copy_from_slice(&input[16..34]);
        let sum = Self::float_at(input, 34) + Self::float_at(input, 38);
        output[34..38].copy_from_slice(&sum.to_le_bytes());
        true
    }

    fn float_at(bytes: &[u8], at: usize) -> f32 {
        f32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
    }
}

/// Asks for a vector of the same direction and a given length.
#[derive(DeviceData, Clone, Copy, Debug)]
pub struct ScaleRequest {
    /// The vector.
    pub vector: [f32; 3],
    /// The length that it is to have.
    pub length: f32,
}

/// Answers a [`ScaleRequest`].
#[derive(DeviceData, Clone, Copy, Debug, PartialEq)]
pub enum ScaleResponse {
    /// The scaled vector.
    Scaled([f32; 3]),
    /// The vector was zero.
    NoDirection,
}

/// Scales vectors.
pub struct ScaleHandler;

#[handler]
impl ScaleHandler {
    /// Scales one vector.
    pub fn process_message(request: ScaleRequest) -> ScaleResponse {
        let length = request.vector.iter().map(|x| x * x).sum::<f32>().sqrt();
        if length == 0.0 {
            return ScaleResponse::NoDirection;
        }
        ScaleResponse::Scaled(request.vector.map(|x| x / length * request.length))
    }
}
