//! Finds stateless handlers by the name of their message type, and prints them for a GPU.

mod entry;
mod handler;
mod stored;
mod translation;

pub use entry::Language;
#[doc(hidden)]
pub use handler::{Form, LINKED, Parts, on_bytes};
pub use handler::{HandlerInfo, MessageHandler};
#[doc(hidden)]
pub use linkme;
pub use translation::{TranslationError, TranslationService};

pub use crate::lower::Untranslatable;
