use warpgrain::handler;

struct Misnamed;
#[handler]
impl Misnamed { //~ ends in `Handler`
    fn process_message(request: u8) -> u8 { request }
}

struct EmptyHandler;
#[handler]
impl EmptyHandler {} //~ has no `process_message`

struct GenericHandler<T>(T);
#[handler]
impl<T> GenericHandler<T> {} //~ without a trait or generics

struct StatefulHandler;
#[handler]
impl StatefulHandler {
    fn process_message(&self, input: &[u8], output: &mut [u8]) -> bool { true } //~ has no `self`
}

struct OpenHandler;
#[handler]
impl OpenHandler {
    fn process_message<T>(request: T) -> T { request } //~ cannot be generic
}

struct SilentHandler;
#[handler]
impl SilentHandler {
    fn process_message(input: &[u8], output: &mut [u8]) {} //~ returns nothing
}

struct WordsHandler;
#[handler]
impl WordsHandler {
    fn process_message(input: &[u32], output: &mut [u8]) -> bool { true } //~ the input is not `&[u8]`
}

struct ReadOnlyHandler;
#[handler]
impl ReadOnlyHandler {
    fn process_message(input: &[u8], output: &[u8]) -> bool { true } //~ the output is not `&mut [u8]`
}

struct CountingHandler;
#[handler]
impl CountingHandler {
    fn process_message(input: &[u8], output: &mut [u8]) -> i32 { 0 } //~ the result is not `bool`
}

struct HalfHandler;
#[handler]
impl HalfHandler {
    fn process_message(input: &[u8]) -> bool { true } //~ has no output
}

struct ChangingHandler;
#[handler]
impl ChangingHandler {
    fn process_message(request: &mut u8) -> bool { true } //~ cannot change its request
}

struct ThreeHandler;
#[handler]
impl ThreeHandler {
    fn process_message(a: u8, b: u8, c: u8) -> bool { true } //~ has 3 parameters
}

struct OneSizeHandler;
#[handler(request = 4)] //~ give both sizes
impl OneSizeHandler {
    fn process_message(input: &[u8], output: &mut [u8]) -> bool { true }
}

struct SizedHandler;
#[handler(request = 1, response = 1)] //~ a typed handler has the sizes of its types
impl SizedHandler {
    fn process_message(request: u8) -> u8 { request }
}
