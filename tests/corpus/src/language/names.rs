//! Names that are reserved, predefined or unspellable in C++, CUDA or MSL.
#![allow(non_snake_case, non_camel_case_types)]

use crate::prelude::*;

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct float4 {
    pub class: u8,
    pub class_: u8,
    pub kernel: u8,
    pub r#struct: u8,
    pub float4: u8,
    pub NULL: u8,
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Union {
    NAN,
    INFINITY(u8),
    tag { tag: u8, default: u8 },
    Union,
}

#[device]
fn main(new: u8, delete: u8) -> u8 {
    new ^ delete
}

#[device]
fn sqrt(template: u8) -> u8 {
    template / 2
}

#[derive(DeviceData, Debug, Default)]
pub struct Names {
    this: float4,
    größe: u8,
}

#[resident]
impl Names {
    pub fn switch(&mut self, int: float4, auto: Union) -> (float4, u8) {
        let (threadIdx, blockDim, warpSize, __device__) = (int.class, int.class_, 3, int.NULL);
        let (thread, constant, half, uint, metal, wg) = (1, 2, 3, 4, 5, 6);
        let (and, or, not, xor, signed, assert) = (int.kernel, int.r#struct, 7, 8, 9, int.float4);
        let goto = match auto {
            Union::NAN => thread + constant + half,
            Union::INFINITY(r#for) => r#for,
            Union::tag { tag, default } => tag & default,
            Union::Union => uint + metal + wg,
        };
        let double = threadIdx ^ blockDim ^ warpSize ^ __device__ ^ goto;
        self.größe ^= main(and | or, sqrt(not + xor + signed)) ^ assert;
        let old = self.this;
        self.this = float4 { class: double, ..int };
        (old, self.größe)
    }

    /// Names that generated code is likely to use for itself.
    pub fn operator(&self, reply: u8, argument: u8, fault: u8) -> (u8, u8, u8) {
        let (turn, result, t0, t1, _0, x_1, u32) = (reply, argument, fault, 1, 2, 3, 4u32);
        let x = turn ^ t1;
        let x = x ^ x_1;
        let budget = (0..u32).fold(_0, |i, self_| i ^ self_ as u8);
        let λ = if result > t0 { result - t0 } else { x };
        let sqrt = sqrt(λ);
        (sqrt, budget, x)
    }
}
