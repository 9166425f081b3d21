//! Tests of the binary, as its users run it. Those that need more than git and a shell are ignored, with the reason.

mod gpu;
mod oracle;
mod scratch;
