//! What `#[handler]` records about a handler.

use std::any::TypeId;

use crate::cpu::{DEFAULT_BUDGET, guard};
use crate::grain::{Fault, TypeInfo};
use crate::layout::DeviceData;
use crate::print::{CudaUnit, Export, MslUnit, Untranslatable};

/// A type with `#[handler]` on its `impl` block.
pub trait MessageHandler {
    /// The handler, as a [`TranslationService`](super::TranslationService) takes it.
    const INFO: HandlerInfo;
}

/// A stateless handler, for code that is not generic over it.
#[derive(Clone, Copy, Debug)]
pub struct HandlerInfo(pub(super) Parts);

/// The handlers of every linked crate, which the linker gathers.
#[linkme::distributed_slice]
pub static LINKED: [HandlerInfo];

impl HandlerInfo {
    #[doc(hidden)]
    pub const fn new(parts: Parts) -> Self {
        Self(parts)
    }

    /// The name of the handler's type, such as `VectorAddHandler`.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// The path of the module that holds it, from the crate's name on.
    pub fn module(&self) -> &'static str {
        self.0.module
    }

    /// Runs the handler on this thread, as its translations would: on bytes, and with a loop budget.
    pub fn process_message(&self, input: &[u8], output: &mut [u8]) -> Result<bool, Fault> {
        guard(DEFAULT_BUDGET, || (self.0.process)(input, output))
    }

    /// Two handlers in one module can have one name, each in a function of its own.
    pub(super) fn identity(&self) -> TypeId {
        self.0.id
    }

    pub(super) fn path(&self) -> String {
        format!("{}::{}", self.0.module, self.0.name)
    }
}

#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Parts {
    pub id: TypeId,
    pub name: &'static str,
    /// The name less `Handler`, in snake case.
    pub stem: &'static str,
    pub module: &'static str,
    pub form: Form,
    pub process: fn(&[u8], &mut [u8]) -> bool,
    pub cuda: fn(&mut CudaUnit<'_>) -> Result<Export, Untranslatable>,
    pub msl: fn(&mut MslUnit) -> Result<Export, Untranslatable>,
}

/// The signature of `process_message`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Form {
    /// On bytes. `largest` is the longer of its stated request and response, or 0.
    Raw { largest: usize },
    /// From a request, which it may take by reference, to a response.
    Typed { request: fn() -> TypeInfo, response: fn() -> TypeInfo, borrowed: bool },
}

/// Runs a typed handler as a raw one.
pub fn on_bytes<Request: DeviceData, Response: DeviceData>(
    input: &[u8],
    output: &mut [u8],
    handler: impl FnOnce(Request) -> Response,
) -> bool {
    let fits = input.len() >= Request::SIZE && output.len() >= Response::SIZE;
    if fits {
        handler(Request::load(input)).store(output);
    }
    fits
}
