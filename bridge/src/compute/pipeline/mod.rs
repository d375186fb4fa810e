//! Chains of kernel and host stages.

mod batch;
mod binding;
mod builder;
mod run;

pub use builder::PipelineBuilder;
pub use run::Pipeline;
