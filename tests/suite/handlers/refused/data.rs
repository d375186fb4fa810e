use warpgrain::__kernels::ir::{Constant, Type};
use warpgrain::__kernels::layout::DeviceType;
use warpgrain::DeviceData;

struct Short([u64; 4]);

impl DeviceType for Short {
    fn ty() -> Type { <[u64; 4]>::ty() }
    fn constant(&self) -> Constant { self.0.constant() }
}

impl DeviceData for Short { //~ requires an `unsafe impl`
    const SIZE: usize = 1;
    const ALIGN: usize = 1;
    fn store(&self, _: &mut [u8]) {}
    fn load(_: &[u8]) -> Self { Self([0; 4]) }
}
