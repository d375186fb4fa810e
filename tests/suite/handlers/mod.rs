//! What surrounds the handler language: refusals, tables, CUDA C, and the translation service.

mod constants;
mod defaults;
mod escape_hatch;
mod namesakes;
mod refusals;
mod service;
mod start_up;
mod tables;
mod translations;
