//! Tests of the binary, as its users run it. Those that need more than git and a shell are ignored, with the reason.

mod certificates;
mod commands;
mod faults;
mod gpu;
mod jetson;
mod oracle;
mod scratch;
mod source;
mod via;
