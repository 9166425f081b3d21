//! The worker process, and how kernelseal talks to it: a job in a file, and one line of JSON for
//! each event.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::driver::LoadedModule;
use super::parity::ParityResult;
use super::yardsticks::Taken;
use super::{Attempt, Device, Gpu, LaunchFailure, Resources, Task, advise};
use crate::host::process::{self, Finished, Runner};
use crate::host::progress;
use crate::model::record::Likeness;
use crate::model::{Error, FailureKind, OrCannot, Result};

pub const SUBCOMMAND: &str = "internal-worker";
/// Starting a context takes under a second, and much longer on a machine whose driver must first
/// wake.
pub const START_UP: Duration = Duration::from_secs(120);

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    Describe,
    /// Launches one kernel, for the witness to show that it can see.
    Launch,
    /// The tasks of a group take turns, sample by sample. The yardsticks come first: after a task
    /// that reaches the power limit, they would show its throttling and not the board.
    Measure {
        groups: Vec<Vec<Entry>>,
        shortest_warm_up: Duration,
        /// How long each yardstick runs before it is timed. With none, they are not taken.
        yardstick_ramp: Option<Duration>,
    },
    /// Each kernel's cubin, symbol and threads in a block.
    Occupancy(Vec<(PathBuf, String, u32)>),
}

/// One version of a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The place of its version among those that are compared. The base's is 0.
    pub side: usize,
    pub task: Task,
    pub cubin: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Device(Device),
    Measured(Measured),
    Parity {
        side: usize,
        task: String,
        result: ParityResult,
    },
    Resources(Resources),
    Yardsticks(Result<Taken>),
    /// The machine or the manifest is at fault, and not a kernel.
    Refused {
        side: usize,
        error: Error,
    },
    Failed {
        side: usize,
        task: String,
        kind: FailureKind,
        detail: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub side: usize,
    pub task: String,
    pub samples: Vec<f64>,
    pub interleaved: bool,
    pub clock_mhz: f64,
    /// One for each launch.
    pub resources: Vec<Resources>,
    /// The SHA-256 of each output; a second set follows if they changed during the timing.
    pub digests: Vec<Vec<String>>,
    /// Set for a candidate that was measured beside its base.
    pub likeness: Option<Likeness>,
}

/// Sends one event to the parent.
pub fn emit(event: &impl Serialize) {
    let mut stdout = std::io::stdout().lock();
    writeln!(stdout, "\n{}", progress::encode(event))
        .and_then(|()| stdout.flush())
        .ok();
}

/// Runs `kernelseal SUBCOMMAND JOB-FILE`, and returns the events that it sent, however it ended.
pub fn call<E: DeserializeOwned>(
    runner: &Runner,
    subcommand: &str,
    job: &impl Serialize,
    limit: Duration,
    tick: &mut dyn FnMut(u32),
) -> Result<(Vec<E>, Finished)> {
    call_under(&[], runner, subcommand, job, limit, tick)
}

/// The same, with a tool's words before the command.
pub fn call_under<E: DeserializeOwned>(
    tool: &[OsString],
    runner: &Runner,
    subcommand: &str,
    job: &impl Serialize,
    limit: Duration,
    tick: &mut dyn FnMut(u32),
) -> Result<(Vec<E>, Finished)> {
    let scratch = tempfile::tempdir().or_cannot("write in", std::env::temp_dir())?;
    let path = scratch.path().join("job.json");
    std::fs::write(&path, serde_json::to_vec(job).unwrap_or_default()).or_cannot("write", &path)?;
    let arguments = [
        process::own_program()?.into(),
        subcommand.into(),
        path.into(),
    ];
    let finished =
        runner
            .writing_to(scratch.path())
            .watch(&[tool, &arguments].concat(), limit, tick)?;
    let text = String::from_utf8_lossy(&finished.stdout);
    let events = text.lines().filter_map(progress::decode).collect();
    Ok((events, finished))
}

/// The error that a worker ended with, in its own words where it had any.
pub fn failure(finished: &Finished) -> Error {
    let printed = String::from_utf8_lossy(&finished.stderr);
    let own = printed
        .lines()
        .find_map(|line| match progress::decode(line)? {
            progress::Event::Error(error) => Some(error),
            _ => None,
        });
    let error = own.unwrap_or_else(|| finished.failure("the GPU worker"));
    let driver_said = printed
        .lines()
        .find(|line| line.contains("NvRmMemInitNvmap"))
        .map(|line| format!("| {line}"));
    driver_said
        .into_iter()
        .chain(advise(&printed).map(str::to_string))
        .fold(error, Error::note)
}

/// Asks a worker for the selected GPU.
pub fn describe(runner: &Runner) -> Result<Device> {
    let (events, finished) = call(runner, SUBCOMMAND, &Job::Describe, START_UP, &mut |_| {})?;
    match events.into_iter().next() {
        Some(Event::Device(device)) => Ok(device),
        _ => Err(failure(&finished)),
    }
}

/// Has a worker launch one kernel from PTX, as every timing of a kernel does.
pub fn try_launch(runner: &Runner) -> Result<()> {
    let (_, finished) = call::<Event>(runner, SUBCOMMAND, &Job::Launch, START_UP, &mut |_| {})?;
    finished
        .succeeded()
        .then_some(())
        .ok_or_else(|| failure(&finished))
}

/// Has a worker time the yardsticks and nothing else.
pub fn yardsticks(runner: &Runner, ramp: Duration) -> Result<Taken> {
    let job = Job::Measure {
        groups: Vec::new(),
        shortest_warm_up: Duration::ZERO,
        yardstick_ramp: Some(ramp),
    };
    let (events, finished) = call(runner, SUBCOMMAND, &job, START_UP, &mut |_| {})?;
    match events.into_iter().next() {
        Some(Event::Yardsticks(attempt)) => attempt,
        _ => Err(failure(&finished)),
    }
}

/// A worker's `main`: reads the job and does it.
pub fn serve_with<J: DeserializeOwned>(
    path: &Path,
    work: impl FnOnce(J) -> Attempt<()>,
) -> Result<()> {
    let job = serde_json::from_slice(&std::fs::read(path).or_cannot("read", path)?);
    let done = work(job.map_err(|cause| error!("the job is unreadable: {cause}"))?);
    done.map_err(LaunchFailure::into_error)
}

/// The cubins that have been loaded, by path.
#[derive(Default)]
pub struct Modules(HashMap<PathBuf, LoadedModule>);

impl Modules {
    pub fn get(&mut self, gpu: &Gpu, cubin: &Path) -> Attempt<LoadedModule> {
        if !self.0.contains_key(cubin) {
            let module = gpu.load(&std::fs::read(cubin).or_cannot("read", cubin)?)?;
            self.0.insert(cubin.into(), module);
        }
        Ok(self.0[cubin])
    }
}
