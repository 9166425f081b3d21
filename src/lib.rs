//! Freeze GPU benchmark numbers into a signed bundle, re-run it, and learn what held.
//!
//! kernelseal's interface is its command line, its JSON and its file formats. The library offers that command line
//! and nothing else.

/// A regular expression that is compiled when it is first used.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a built-in pattern is valid"));
        &*REGEX
    }};
}

// Commands
mod cli;
// Workflows
mod check;
mod demo;
mod freeze;
mod lint;
mod measure;
mod oracle;
mod rerun;
// Parts
mod bundle;
mod certificate;
mod command;
mod gpu;
mod keys;
mod machine;
mod process;
mod readers;
mod report;
mod source;
mod toolchain;
// Judgement
mod stats;
mod verdict;
// Vocabulary
mod error;
mod files;
mod formula;
mod manifest;
mod progress;
mod record;
mod units;

#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;

/// Runs the command line. The first argument is the program's name.
///
/// kernelseal starts its own executable again for its workers, so a program that calls this must hand it all of
/// its arguments.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> std::process::ExitCode {
    cli::run(arguments)
}
