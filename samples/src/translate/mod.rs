//! Prints the handlers of message types as CUDA C or Metal Shading Language.

mod handlers;

use std::io::Write;

use anyhow::{Context, ensure};
pub use handlers::{ScaleHandler, ScaleRequest, ScaleResponse, VectorAddHandler};
use warpgrain::service::{Language, TranslationService};

/// Prints the handlers of message types as CUDA C or Metal Shading Language.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The language to print.
    #[arg(long, value_enum)]
    pub to: To,
    /// The names of message types, such as VectorAddRequest.
    #[arg(required = true, value_name = "MESSAGE_TYPE")]
    pub message_types: Vec<String>,
}

/// A language, as the command line spells it.
#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum To {
    /// CUDA C.
    Cuda,
    /// Metal Shading Language.
    Msl,
}

/// Writes one source for all the handlers to `out`.
pub fn run(args: Args, mut out: impl Write) -> anyhow::Result<()> {
    let service = TranslationService::new(match args.to {
        To::Cuda => Language::Cuda,
        To::Msl => Language::Msl,
    });
    for name in &args.message_types {
        ensure!(
            service.find_handler(name)?.is_some(),
            "no handler takes the message type {name:?}; the known types are {}",
            known_types(&service)
        );
    }
    let source = service.translate_handlers(&args.message_types)?;
    Ok(out.write_all(source.context("name a message type")?.as_bytes())?)
}

fn known_types(service: &TranslationService) -> String {
    let stems = service.handlers().iter().filter_map(|found| found.name().strip_suffix("Handler"));
    stems.map(|stem| format!("{stem}Request")).collect::<Vec<_>>().join(", ")
}
