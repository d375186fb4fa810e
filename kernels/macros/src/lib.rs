//! The macros of warpgrain. Use them through `warpgrain` or `warpgrain-bridge`.

mod attribute;
mod checked_once;
mod data;
mod device;
mod front;
mod grain;
mod handler;
mod kernel;
mod key;
mod merge;
mod options;
mod paths;
mod resident;
mod transaction;
mod types;

use proc_macro::TokenStream;

/// Gives a struct or an enum a layout on every device, so that it can be a state or a message.
#[proc_macro_derive(DeviceData)]
pub fn device_data(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(data::derive).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a struct of keys the key of a host grain. It also needs `Clone`, `Debug`, `Eq` and `Hash`.
#[proc_macro_derive(Key)]
pub fn key(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(key::for_host).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a struct of a device's keys the key of a resident or a host grain, so it includes `Key`.
/// It also needs `DeviceData`, `Clone`, `Debug`, `Eq`, `Ord` and `Hash`.
#[proc_macro_derive(DeviceKey)]
pub fn device_key(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(key::for_device).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a type a resident grain, whose state and turns live on the device.
///
/// Each method of the `impl` block that takes `self` can be called, unless it is marked
/// `#[device]`, which makes it a helper. It may take a `turn: &mut Turn` beside its arguments.
/// `observe` is named by the constant `OBSERVE`. A method marked `#[timer(field)]` runs when that
/// `WallTimer` or `EventTimer` of the state is due, and may take the due time.
///
/// `#[combine(f)]` on a method without a reply lets the runtime merge two of its messages into one. `#[reduce(f)]`
/// on a method with a reply has a step fold its replies into a total. `f` is `sum`, `min`, `max`, or a device function
/// that takes two values and gives one.
///
/// `key = T` sets the type of the key, `u64` by default. `active = field` names a `bool` of the state, without which
/// steps pass the grain by. `budget = N` sets how many times a turn's loops may go round, 4,194,304 by default.
#[proc_macro_attribute]
pub fn resident(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::expand(resident::expand_item, options, item)
}

/// Lets handlers and kernels call a function, or the functions of an `impl` block.
///
/// A trait whose methods they call from other modules has it on its definition too.
///
/// The host can still call them. Integer overflow in them panics in every build profile.
///
/// `#[device(unsafe(cuda = "…"))]` on a function gives its body in CUDA C. The Rust body then runs
/// on the CPU alone, and may be any Rust.
#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::expand(device::expand, options, item)
}

/// Makes a function a kernel that runs once for each index, on either device.
///
/// The first parameter is the index, a `usize`. After it, `&[T]` is a buffer that all threads
/// read, `&mut T` is this thread's element of a buffer, `&mut [T]` is its equal share of one, and
/// any other type is a value. `fn add` is named by `add::KERNEL`.
///
/// `budget = N` sets how many times a thread's loops may go round, 4,194,304 by default.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::expand(kernel::expand, options, item)
}

/// Makes a function a transaction: one turn of each of its grains, which is kept whole or not at all.
///
/// Each parameter that is a `&mut` or a `&` is a grain, and there are one to eight. The others are the
/// argument. `transfer` is named by the constant `TRANSFER`. If the function fails or returns an `Err`, nothing
/// is changed and nothing is sent.
///
/// Its grains are resident, and it runs on the device like a handler. It may take a `turn: &mut Turn`, and
/// `budget = N` sets how many times its loops may go round.
///
/// With `host` it is plain Rust, over durable grains of either kind, and may take a `&TransactionContext`. It
/// may be `async`, to await what it sends, which ends at once.
#[proc_macro_attribute]
pub fn transaction(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::expand(transaction::expand, options, item)
}

/// Makes a type a host grain: an async actor that a silo activates by key.
///
/// Every method in the block that takes `self` is a message. It may be `async`, its arguments and
/// reply are owned and `Send`, and it may also take a `&Context<Self>`. Each gets a constant that
/// names it: `Type::METHOD`. Helpers belong in another `impl` block. Methods named `on_activate`
/// and `on_deactivate` are hooks, not messages.
///
/// | argument | meaning |
/// |---|---|
/// | `key = String` | the key's type; `u64` by default |
/// | `mailbox = 64` | how many messages may queue before senders wait |
/// | `idle = Duration::from_secs(60)` | drop the grain after this long without a message |
/// | `reentrant` | as `#[reentrant]` on every method that takes `&self` |
/// | `stateless`, `workers = 4` | a key has up to so many activations; one a core by default |
/// | `resettable` | in a cluster, a volatile grain may start anew when it moves, and needs no serde |
/// | `durable`, `durable = field` | keep the grain, or that field, in the silo's store |
/// | `expire = duration` | forget a stored state that has not been written for this long |
/// | `name = "Account"` | the name that it is stored under; the type's by default |
/// | `version = 2`, `migrate = function` | the state's version, and what reads earlier ones |
///
/// Turns of methods marked `#[reentrant]` run side by side, switching where they await. A
/// method marked `#[reminder]` can be called by a reminder with stored arguments.
#[proc_macro_attribute]
pub fn grain(arguments: TokenStream, item: TokenStream) -> TokenStream {
    grain::expand(&paths::warpgrain(), arguments.into(), item.into()).into()
}

/// Makes a type a stateless handler, which the translation service finds by its name.
///
/// The name ends in `Handler`, and the block has one of these functions:
///
/// - `fn process_message(input: &[u8], output: &mut [u8]) -> bool`, a raw handler;
/// - `fn process_message(request: Request) -> Response`, a typed one.
///
/// `request = N, response = M` state a raw handler's sizes in bytes. They also make the type, which
/// then needs `DeviceData` and `Default`, a resident grain with the method `PROCESS`.
#[proc_macro_attribute]
pub fn handler(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::expand(handler::expand, options, item)
}
