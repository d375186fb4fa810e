//! Prints handlers with the entry points that other programs call.

use std::fmt;

use super::{Form, HandlerInfo, stored};
use crate::print::{CudaUnit, Export, MslUnit, Unlinked, Untranslatable};

/// The bytes of each buffer that a raw handler sees in MSL, unless it states larger messages. They
/// are copied to the thread's stack, which is small.
const MSL_BUFFER_BYTES: usize = 1024;

/// What a [`TranslationService`](super::TranslationService) prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// CUDA C.
    Cuda,
    /// Metal Shading Language.
    Msl,
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "CUDA C",
            Self::Msl => "Metal Shading Language",
        })
    }
}

/// What differs between the languages.
struct Dialect {
    entry: &'static str,
    raw: &'static str,
    /// What stands before a function.
    function: &'static str,
    /// The address space of a local variable.
    space: &'static str,
}

const CUDA: Dialect = Dialect {
    entry: include_str!("text/entry.cu"),
    raw: include_str!("text/raw.cu"),
    function: "__device__",
    space: "",
};

const MSL: Dialect = Dialect {
    entry: include_str!("text/entry.metal"),
    raw: include_str!("text/raw.metal"),
    function: "inline",
    space: "thread ",
};

/// A handler's path, and why it cannot be printed.
type Refusal = (String, Untranslatable);

pub(super) fn print(language: Language, handlers: &[HandlerInfo]) -> Result<String, Refusal> {
    let (mut source, exports, dialect) = match language {
        Language::Cuda => {
            let mut unlinked = Unlinked;
            let mut unit = CudaUnit::new(&mut unlinked);
            let exports = add(handlers, |handler| (handler.0.cuda)(&mut unit))?;
            (unit.finish().0, exports, CUDA)
        }
        Language::Msl => {
            let mut unit = MslUnit::new();
            let exports = add(handlers, |handler| (handler.0.msl)(&mut unit))?;
            (unit.finish().0, exports, MSL)
        }
    };
    if handlers.iter().any(|handler| matches!(handler.0.form, Form::Typed { .. })) {
        source += "\n";
        source += &fill(include_str!("text/bytes.h"), &[("FUNCTION", dialect.function)]);
    }
    for (HandlerInfo(handler), export) in handlers.iter().zip(&exports) {
        let body = body(handler.form, export, &dialect);
        let blanks = [("HANDLER", handler.name), ("STEM", handler.stem), ("BODY", &body)];
        source += "\n";
        source += &fill(dialect.entry, &blanks);
    }
    Ok(source)
}

fn add(
    handlers: &[HandlerInfo],
    mut one: impl FnMut(&HandlerInfo) -> Result<Export, Untranslatable>,
) -> Result<Vec<Export>, Refusal> {
    handlers.iter().map(|handler| one(handler).map_err(|error| (handler.path(), error))).collect()
}

fn body(form: Form, export: &Export, dialect: &Dialect) -> String {
    match form {
        Form::Raw { largest } => fill(
            dialect.raw,
            &[
                ("CALLEE", &export.function),
                ("INPUT", &export.parameters[0]),
                ("OUTPUT", &export.parameters[1]),
                ("RESULT", &export.result),
                ("LIMIT", &largest.max(MSL_BUFFER_BYTES).to_string()),
            ],
        ),
        Form::Typed { request, response, borrowed } => {
            let (request, response) = (request(), response());
            let pointee =
                export.parameters[0].trim_start_matches(dialect.space).trim_end_matches('*');
            fill(
                include_str!("text/typed.h"),
                &[
                    ("CALLEE", &export.function),
                    ("REQUEST_SIZE", &request.size.to_string()),
                    ("RESPONSE_SIZE", &response.size.to_string()),
                    ("REQUEST", pointee),
                    ("RESPONSE", &export.result),
                    ("SPACE", dialect.space),
                    ("BORROW", if borrowed { "&" } else { "" }),
                    ("LOAD", &stored::copy(&(request.layout)(), "request_bytes", "input_buffer")),
                    (
                        "STORE",
                        &stored::copy(&(response.layout)(), "output_buffer", "response_bytes"),
                    ),
                ],
            )
        }
    }
}

/// Puts each text in the place of `$` and its name, in order.
fn fill(template: &str, blanks: &[(&str, &str)]) -> String {
    let put = |text: String, (name, value): &(&str, &str)| text.replace(&format!("${name}"), value);
    blanks.iter().fold(template.to_owned(), put)
}
