//! This machine: its files, processes, boards and toolchains. Each module wraps one outside thing.

pub mod cache;
pub mod container;
pub mod dependencies;
pub mod driven;
pub mod fetch;
pub mod files;
pub mod gpu;
pub mod machine;
mod memory;
pub mod message;
pub mod process;
pub mod program;
pub mod progress;
pub mod python;
pub mod readers;
pub mod regime;
pub mod sampling;
pub mod service;
pub mod toolchain;
pub mod witness;
