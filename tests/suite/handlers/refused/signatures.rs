use warpgrain::{DeviceData, device, kernel, resident};

#[device]
async fn waits() {} //~ leave out `async`, or write a host `#[grain]`

#[device]
unsafe fn trusts() {} //~ or a helper in CUDA C

#[device]
fn dynamic(_: &dyn Send) {} //~ no `dyn`: write an enum

#[device]
fn opaque(_: impl Send) {} //~ name the type, or take a slice

#[device]
fn indirect(_: fn()) {} //~ no function pointers: write an enum

#[device]
fn pointer(_: *const u8) {} //~ use a reference or a slice

#[device]
fn diverges() -> ! { loop {} } //~ write `panic!` where it is needed

#[device(cuda = "return 1;")] //~ it is written `#[device(unsafe(cuda =
fn without_unsafe() -> u8 { 1 }

#[device(unsafe(cuda = "return 1;"))]
fn unnamed((a, b): (u8, u8)) -> u8 { 1 } //~ a plain name for each parameter

#[device]
struct Marked; //~ a type takes `#[derive(DeviceData)]`

#[derive(DeviceData, Default)]
struct Plain;

#[device(unsafe(cuda = ""))] //~ put this on one function of the block
impl Plain {}

impl Plain {
    #[device]
    fn alone(&self) {} //~ put `#[device]` on this method's `impl` block
}

#[device]
impl Clone for Plain { //~ derive this trait
    fn clone(&self) -> Self { loop {} }
}

#[device]
impl PartialEq for Plain {
    fn eq(&self, _: &Self) -> bool { true }
    fn ne(&self, _: &Self) -> bool { true } //~ leave it out
}

#[device]
impl PartialEq<u8> for Plain { //~ compares a type only with itself
    fn eq(&self, _: &u8) -> bool { true }
}

#[device]
impl Drop for Plain { //~ write a method with a name of its own
    fn drop(&mut self) {}
}

#[resident]
impl Send for Plain {} //~ without a trait or generics

#[resident(size = 3)] //~ the options are `key = Type`, `active = field` and `budget = N`
impl Plain {}

#[resident]
impl Plain {
    fn consumes(self) {} //~ take `&self` or `&mut self`
}

#[resident]
impl Plain {
    fn generic<T>(&self, _: T) {} //~ cannot be generic
}

#[resident]
impl Plain {
    fn borrows(&self, _: &[u8]) {} //~ a message is a copy of fixed size
}

#[resident]
impl Plain {
    async fn sleeps(&self) {} //~ cannot wait
}

#[kernel]
fn generic<T>(index: usize) {} //~ call a generic `#[device]` function from it

#[kernel]
fn returns(index: usize) -> u8 { 0 } //~ write the result to a `&mut` parameter

#[kernel]
fn no_index(out: &mut u8) {} //~ write `index: usize`

#[kernel]
fn borrows(index: usize, value: &u8) {} //~ take a buffer as `&[T]`

#[kernel(key = u8)] //~ the one option is `budget = N`
fn keyed(index: usize) {}

#[derive(DeviceData)]
struct Borrowed<'a>(&'a u8); //~ store the value, or an index

#[derive(DeviceData)]
enum Never {} //~ an enum with at least one variant

#[device]
const fn unchecked(x: u8) -> u8 { x + 1 } //~ leave out `const`

#[device]
fn hidden<const N: usize>() -> usize { N } //~ must appear in a parameter or the result

#[resident]
impl Plain {
    #[cfg(unix)] //~ put `#[cfg]` on the whole block
    fn sometimes(&self) {}
}

#[resident]
impl Plain {
    #[timer] //~ name one field of the state
    fn rings(&self) {}
}

#[resident]
impl Plain {
    #[combine(sum)] //~ merged messages have no reply each
    fn replies(&self, amount: u8) -> u8 { amount }
}

#[resident]
impl Plain {
    #[combine(sum)] //~ this method has none
    fn bare(&self) {}
}

#[resident]
impl Plain {
    #[reduce(sum)] //~ folds replies
    fn silent(&self) {}
}

#[resident]
impl Plain {
    #[reduce] //~ write `sum`, `min`, `max`
    fn vague(&self) -> u8 { 0 }
}

#[derive(DeviceData, Default)]
struct Restless { moves: u8 }

#[resident(active = moves)] //~ mismatched types
impl Restless {}
