//! What surrounds the handler language: refusals, tables, CUDA C, and the translation service.

mod escape_hatch;
mod refusals;
mod service;
mod tables;
mod translations;
