//! The worker that touches the GPU: what it can be asked, and what it answers.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::yardsticks::Taken;
use super::{Attempt, Device, GpuContext, LoadedModule, ParityResult, Resources, Task, advise};
use crate::host::driven::{Stretch, TickTimes};
use crate::host::message::Replies;
use crate::host::process::{self, Finished, Runner, Worker};
use crate::model::Failure;
use crate::model::record::Likeness;
use crate::model::{Error, OrCannot, Result};

const SUBCOMMAND: &str = "internal-worker";
/// Starting a context takes under a second, and much longer on a machine whose driver must first
/// wake.
pub const START_UP: Duration = Duration::from_secs(120);

#[derive(Debug, Serialize, Deserialize)]
pub enum GpuRequest {
    Describe,
    /// Makes the context and fills these tasks' buffers, which otherwise the measurement does.
    Open(Vec<Task>),
    /// Launches one kernel, for the witness to show that it can see.
    Launch,
    /// The tasks of a group take turns, sample by sample. The yardsticks come first: after a task
    /// that reaches the power limit, they would show its throttling and not the board.
    Measure {
        groups: Vec<Vec<SidedTask>>,
        warm_ups: WarmUps,
        /// How long each yardstick runs before it is timed. With none, they are not taken.
        yardstick_ramp: Option<Duration>,
        thoroughness: Thoroughness,
    },
    /// Launches one task as the requests that follow say.
    Hold(SidedTask),
    /// Each kernel's cubin, symbol and threads in a block.
    Occupancy(Vec<(PathBuf, String, u32)>),
}

impl GpuRequest {
    pub fn entries(&self) -> impl Iterator<Item = &SidedTask> {
        let groups = match self {
            GpuRequest::Measure { groups, .. } => groups.as_slice(),
            _ => &[],
        };
        groups.iter().flatten()
    }
}

/// How long a task is warmed up at least.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WarmUps {
    pub from_rest: Duration,
    /// For one that follows another at once.
    pub when_awake: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Thoroughness {
    /// Each output gets its digest.
    ForSealing,
    ForComparing,
    /// It takes few samples, and keeps the base's buffers for the next request.
    AtAGlance,
}

/// One version of a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SidedTask {
    /// The place of its version among those that are compared. The base's is 0.
    pub side: usize,
    pub task: Task,
    pub cubin: PathBuf,
    /// Whether it will be held once all are measured, so that its buffers should stay.
    pub will_be_held: bool,
    /// What its outputs were in every earlier run. Outputs that are the same again are not copied.
    pub earlier: Option<OutputMarks>,
}

/// What tells a task's outputs from others, with one of each kind for each output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputMarks {
    /// The GPU works these out.
    pub checksums: Vec<u64>,
    /// These are SHA-256s, which only a run that may be sealed takes.
    pub digests: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum GpuReply {
    Device(Device),
    Measured(KernelRun),
    Parity {
        side: usize,
        task: String,
        result: ParityResult,
    },
    Resources(Resources),
    Stretch(Stretch),
    Ticks(Vec<TickTimes>),
    Clock(f64),
    /// Every task was dealt with, and the context is fit for more.
    Ready,
    Yardsticks(Result<Taken>),
    /// The machine or the manifest is at fault, and not a kernel.
    Refused {
        side: usize,
        error: Error,
    },
    Failed {
        side: usize,
        failure: Failure,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelRun {
    pub side: usize,
    pub task: String,
    pub samples: Vec<f64>,
    pub interleaved: bool,
    pub clock_mhz: f64,
    /// One for each launch.
    pub resources: Vec<Resources>,
    pub outputs: OutputMarks,
    /// The outputs' digests after the timing, if they changed during it.
    pub later_digests: Option<Vec<String>>,
    /// Set for a candidate that was measured beside its base.
    pub likeness: Option<Likeness>,
}

/// What a fresh worker made of one request.
pub struct Session<T> {
    /// All that it found, however it ended.
    pub found: Vec<T>,
    pub finished: Finished,
    done: Option<Result<()>>,
}

impl<T: DeserializeOwned> Session<T> {
    /// `arguments` start the worker.
    pub fn of(
        runner: &Runner,
        arguments: &[OsString],
        request: &impl Serialize,
        limit: Duration,
        tick: &mut dyn FnMut(u32),
    ) -> Result<Session<T>> {
        let mut worker = Worker::start(runner, arguments)?;
        let replies = worker.ask(request, limit, tick);
        Session::ending(worker, replies)
    }

    /// Ends a worker that has given these replies.
    pub fn ending(mut worker: Worker, replies: Replies<T>) -> Result<Session<T>> {
        Ok(Session {
            found: replies.found,
            finished: worker.finish()?,
            done: replies.done,
        })
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.done, Some(Ok(())))
    }

    /// The error that it ended with, in its own words where it had any.
    pub fn failure(&self) -> Error {
        let own = self.done.clone().and_then(Result::err);
        let mut error = own.unwrap_or_else(|| self.finished.failure("the GPU worker"));
        let printed = String::from_utf8_lossy(&self.finished.stderr);
        let advice = advise(&format!("{error}\n{printed}"));
        if let Some(line) = printed.lines().find(|it| it.contains("NvRmMemInitNvmap")) {
            error = error.note(format!("| {line}"));
        }
        advice.into_iter().fold(error, Error::note)
    }
}

/// A worker has one stream, and the driver's usual eight queues take half of a context's start and
/// end.
pub fn with_one_queue(mut runner: Runner) -> Runner {
    let queues = runner
        .environment
        .entry("CUDA_DEVICE_MAX_CONNECTIONS".into());
    queues.or_insert("1".into());
    runner
}

pub fn start(runner: &Runner) -> Result<Worker> {
    Worker::start(runner, &[process::own_program()?.into(), SUBCOMMAND.into()])
}

pub fn call(
    runner: &Runner,
    request: &GpuRequest,
    limit: Duration,
    tick: &mut dyn FnMut(u32),
) -> Result<Session<GpuReply>> {
    let mut worker = start(runner)?;
    let replies = worker.ask(request, limit, tick);
    Session::ending(worker, replies)
}

/// The replies to a request that takes no longer than the worker's start.
pub fn ask(runner: &Runner, request: &GpuRequest) -> Result<Vec<GpuReply>> {
    let session = call(runner, request, START_UP, &mut |_| {})?;
    if !session.succeeded() {
        return Err(session.failure());
    }
    Ok(session.found)
}

/// Asks a worker for the selected GPU. That worker has started the driver, and has no context.
pub fn describe(runner: &Runner) -> Result<(Device, Worker)> {
    let mut worker = start(runner)?;
    let mut replies = worker.ask(&GpuRequest::Describe, START_UP, &mut |_| {});
    match replies.found.pop() {
        Some(GpuReply::Device(device)) => Ok((device, worker)),
        _ => Err(Session::ending(worker, replies)?.failure()),
    }
}

/// Has a worker time the yardsticks and nothing else.
pub fn yardsticks(runner: &Runner, ramp: Duration) -> Result<Taken> {
    let request = GpuRequest::Measure {
        groups: Vec::new(),
        warm_ups: WarmUps::default(),
        yardstick_ramp: Some(ramp),
        thoroughness: Thoroughness::ForComparing,
    };
    match ask(runner, &request)?.into_iter().next() {
        Some(GpuReply::Yardsticks(attempt)) => attempt,
        _ => bail!("the GPU worker timed no yardstick"),
    }
}

/// The cubins that have been loaded, by path.
#[derive(Default)]
pub struct Modules(HashMap<PathBuf, LoadedModule>);

impl Modules {
    pub fn get(&mut self, gpu: &GpuContext, cubin: &Path) -> Attempt<LoadedModule> {
        if !self.0.contains_key(cubin) {
            let module = gpu.load(&std::fs::read(cubin).or_cannot("read", cubin)?)?;
            self.0.insert(cubin.into(), module);
        }
        Ok(self.0[cubin])
    }

    pub(super) fn unload(&mut self) {
        self.0.drain().for_each(|(_, module)| module.unload());
    }
}
