//! [`TranslationService`].

use tracing::{debug, info, warn};

use super::{HandlerInfo, LINKED, Language, entry};
use crate::print::Untranslatable;

/// Gives the source of a message type's handler, in Metal Shading Language or CUDA C.
///
/// The message type `ScaleRequest`, `ScaleResponse` or `ScaleMessage` belongs to `ScaleHandler`.
/// What the service finds and skips is logged through `tracing`.
///
/// ```
/// use warpgrain_kernels::handler;
/// use warpgrain_kernels::service::{Language, TranslationService};
///
/// struct DoubleHandler;
///
/// #[handler]
/// impl DoubleHandler {
///     fn process_message(request: u32) -> u32 {
///         request * 2
///     }
/// }
///
/// let service = TranslationService::new(Language::Msl);
/// let source = service.translate_handler("DoubleRequest")?.expect("a handler");
/// assert!(source.contains("bool process_double_message(device uchar* input_buffer"));
/// assert_eq!(service.translate_handler("TripleRequest")?, None);
/// # Ok::<(), warpgrain_kernels::service::TranslationError>(())
/// ```
#[derive(Clone, Debug)]
pub struct TranslationService {
    language: Language,
    /// Sorted by name, so that nothing depends on the order of linking.
    handlers: Vec<HandlerInfo>,
}

/// Why a handler that exists has no translation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TranslationError {
    /// Two handlers have one name, or would have one entry point.
    #[error(
        "`{first}` and `{second}` would both be `process_{stem}_message`: rename one, or give the \
         service only one of them"
    )]
    #[non_exhaustive]
    Ambiguous {
        /// The path of one.
        first: String,
        /// The path of the other.
        second: String,
        /// The part of the entry point's name that they share.
        stem: &'static str,
    },
    /// The language cannot express the handler: MSL has no `f64`, for one.
    #[error("`{handler}` cannot be translated to {language}: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// The handler's path.
        handler: String,
        /// The language that was asked for.
        language: Language,
        /// What it lacks.
        reason: Untranslatable,
    },
}

impl TranslationService {
    /// A service for the handlers of every crate that is linked into the program.
    ///
    /// Rust links a dependency only if the program names it; `use that_crate as _;` is enough.
    pub fn new(language: Language) -> Self {
        Self::with_handlers(language, LINKED.iter().copied())
    }

    /// A service for the handlers of the linked crates with these names.
    pub fn with_crates(language: Language, crates: &[&str]) -> Self {
        let wanted = |handler: &&HandlerInfo| {
            let home = handler.module().split("::").next();
            let wanted = crates.iter().any(|name| Some(&*name.replace('-', "_")) == home);
            if !wanted {
                debug!(handler = handler.path(), "skipped a handler of another crate");
            }
            wanted
        };
        Self::with_handlers(language, LINKED.iter().filter(wanted).copied())
    }

    /// A service for these handlers alone, each the [`INFO`](super::MessageHandler::INFO) of its
    /// type.
    pub fn with_handlers(
        language: Language,
        handlers: impl IntoIterator<Item = HandlerInfo>,
    ) -> Self {
        let mut handlers: Vec<_> = handlers.into_iter().collect();
        handlers.sort_by_key(|handler| (handler.name(), handler.module()));
        handlers.dedup_by_key(|handler| handler.identity());
        for handler in &handlers {
            debug!(handler = handler.path(), "found a handler");
        }
        Self { language, handlers }
    }

    /// The handlers that the service knows, sorted by name.
    pub fn handlers(&self) -> &[HandlerInfo] {
        &self.handlers
    }

    /// The handler of a message type, if there is one. A module path before the name is ignored.
    pub fn find_handler(
        &self,
        message_type: &str,
    ) -> Result<Option<HandlerInfo>, TranslationError> {
        let name = message_type.rsplit("::").next().unwrap_or(message_type);
        let suffixes = ["Request", "Response", "Message"];
        let stem = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
        let wanted = format!("{stem}Handler");
        let mut named = self.handlers.iter().filter(|handler| handler.name() == wanted);
        match (named.next(), named.next()) {
            (Some(first), Some(second)) => Err(ambiguous(first, second)),
            (found, _) => Ok(found.copied()),
        }
    }

    /// The self-contained source of a message type's handler, or none if it has no handler.
    pub fn translate_handler(
        &self,
        message_type: &str,
    ) -> Result<Option<String>, TranslationError> {
        self.translate_handlers([message_type])
    }

    /// One source for all the message types that have a handler, with the types and helpers that
    /// they share once. The others are skipped, and if all are, there is no source.
    pub fn translate_handlers(
        &self,
        message_types: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Option<String>, TranslationError> {
        let mut chosen: Vec<HandlerInfo> = Vec::new();
        for message_type in message_types {
            let message_type = message_type.as_ref();
            let Some(handler) = self.find_handler(message_type)? else {
                warn!(message_type, "skipped a message type that has no handler");
                continue;
            };
            match chosen.iter().find(|earlier| earlier.0.stem == handler.0.stem) {
                None => chosen.push(handler),
                Some(earlier) if earlier.name() == handler.name() => {}
                Some(earlier) => return Err(ambiguous(earlier, &handler)),
            }
        }
        if chosen.is_empty() {
            return Ok(None);
        }
        let language = self.language;
        let source = entry::print(language, &chosen).map_err(|(handler, reason)| {
            TranslationError::Unsupported { handler, language, reason }
        })?;
        for handler in &chosen {
            info!(handler = handler.path(), %language, "translated a handler");
        }
        Ok(Some(source))
    }
}

fn ambiguous(first: &HandlerInfo, second: &HandlerInfo) -> TranslationError {
    TranslationError::Ambiguous { first: first.path(), second: second.path(), stem: first.0.stem }
}
