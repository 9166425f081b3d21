//! A Python process that has imported a bench's libraries, and forks for each run.
//!
//! The fork then answers the requests, until it ends. Arrays go through files in a folder of the
//! server's own, which a sandbox can share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tempfile::TempDir;
use zerocopy::IntoBytes;

use super::Script;
use crate::host::gpu::{CLOCK_SPAN_NS, CONTEXT_BYTES, PHASE_CYCLES};
use crate::host::machine::IdleContexts;
use crate::host::process::{Ending, Finished, Runner, Worker};
use crate::host::{files, message};
use crate::model::{Error, FailureKind, OrCannot, Result, Safeguard};

const LARGEST_FILE: u64 = 256 << 20;
/// The gate opens by itself after this long. A callable that waits for the GPU waits that long, and
/// is then known.
const GATE_LIMIT_NS: u64 = 100_000_000;

const SUPPORT: &str = include_str!("../../../kernels/support.ptx");

pub struct Server {
    /// There is none where Python has started kernelseal, and answers on our standard input.
    worker: Option<RefCell<Worker>>,
    folder: PathBuf,
    has_fork: Cell<bool>,
    has_ended: Cell<bool>,
    spares: Cell<usize>,
    /// Its forks that hold a context and wait.
    pub idle: IdleContexts,
    _own_folder: Option<TempDir>,
}

/// Why a request to a fork has no answer.
pub enum CallError {
    /// The bench's code is at fault, or the machine that it met.
    Failed(CallFailure),
    /// The file cannot be measured at all, or Python itself has ended.
    Fatal(Error),
}

pub type Call<T> = std::result::Result<T, CallError>;

impl From<Error> for CallError {
    fn from(error: Error) -> CallError {
        CallError::Fatal(error)
    }
}

#[derive(Clone, Deserialize)]
pub struct CallFailure {
    pub kind: FailureKind,
    pub detail: String,
    /// Whether it speaks of this machine, as a missing package or too little memory does.
    #[serde(default)]
    pub is_the_machines: bool,
    /// Whether one of the harness's checks found it, and so the fork can go on.
    #[serde(default)]
    pub is_a_flaw: bool,
    /// How the fork ended, if it has.
    pub exit_code: Option<i32>,
    /// The version whose code was running, where that is known.
    pub side: Option<usize>,
    /// When a fork has ended: how many others are waiting.
    #[serde(default)]
    pub spares: usize,
}

impl CallFailure {
    pub fn new(kind: FailureKind, detail: String) -> CallFailure {
        CallFailure {
            kind,
            detail,
            is_the_machines: false,
            is_a_flaw: false,
            exit_code: None,
            side: None,
            spares: 0,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum HarnessReply<T> {
    Value(T),
    Failed(CallFailure),
    /// An error's message, and then its notes.
    Refused(Vec<String>),
}

impl Server {
    /// `line` starts the harness on a file.
    pub fn start(runner: &Runner, line: &str, idle: IdleContexts) -> Result<Server> {
        let folder = tempfile::tempdir().or_cannot("write in", std::env::temp_dir())?;
        let mut arguments = Runner::shell(&format!("exec {line} \"$0\""));
        arguments.push(folder.path().into());
        let worker = Worker::start(&runner.writing_to(folder.path()), &arguments)?;
        Ok(Server {
            worker: Some(worker.into()),
            idle,
            folder: folder.path().into(),
            _own_folder: Some(folder),
            has_fork: Cell::default(),
            has_ended: Cell::default(),
            spares: Cell::default(),
        })
    }

    /// The Python that started this process. It is its own fork.
    pub fn of_caller(folder: &Path) -> Server {
        Server {
            worker: None,
            idle: IdleContexts::default(),
            folder: folder.into(),
            _own_folder: None,
            has_fork: Cell::default(),
            has_ended: Cell::default(),
            spares: Cell::default(),
        }
    }

    /// The root of its tree of processes, unless it is the caller.
    pub fn root(&self) -> Option<u32> {
        Some(self.worker.as_ref()?.borrow().root())
    }

    pub fn has_fork(&self) -> bool {
        self.has_fork.get()
    }

    /// Whether Python itself has gone, as it does when a request is cut short.
    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    /// How many forks have their contexts, and wait for a run.
    pub fn spares(&self) -> usize {
        self.spares.get()
    }

    /// The process can write here, also from inside a sandbox.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Has a fork call each case, with the variables that bring the witness in.
    pub fn trace(
        &self,
        script: &Script,
        variables: &[(&str, String)],
        limit: Duration,
    ) -> Result<Finished> {
        let (start, tick) = (Instant::now(), &mut |_| {});
        let mut fork = Fork::of(self, tick);
        let traced = fork
            .begin(variables, limit, &BTreeSet::new(), false)
            .and_then(|()| fork.load::<IgnoredAny>(0, script))
            .and_then(|_| fork.call::<()>("trace", json!({})));
        let mut stdout = fork.end()?;
        let ending = match traced {
            Ok(()) => Ending::Exited(0),
            Err(CallError::Fatal(error)) => return Err(error),
            Err(CallError::Failed(_)) if start.elapsed() >= limit => Ending::TimedOut(limit),
            Err(CallError::Failed(failure)) => {
                stdout.extend(failure.detail.bytes());
                Ending::Exited(failure.exit_code.unwrap_or(1))
            }
        };
        Ok(Finished {
            ending,
            stdout,
            stderr: Vec::new(),
        })
    }
}

/// One fresh process of a server.
pub struct Fork<'a> {
    server: &'a Server,
    /// It is called as [`Runner::watch`] calls its own.
    tick: &'a mut dyn FnMut(u32),
}

impl<'a> Fork<'a> {
    pub fn of(server: &'a Server, tick: &'a mut dyn FnMut(u32)) -> Fork<'a> {
        Fork { server, tick }
    }

    pub fn is_alive(&self) -> bool {
        self.server.has_fork()
    }

    /// Starts it with these further variables. Importing a file and each of its rows may take as long
    /// as `limit`. One that `is_quick` looks at less of each array, and keeps the base's cases.
    pub fn begin(
        &mut self,
        variables: &[(&str, String)],
        limit: Duration,
        omitted: &BTreeSet<Safeguard>,
        is_quick: bool,
    ) -> Call<()> {
        self.server.has_fork.set(true);
        let gate = json!({
            "ptx": SUPPORT, "limit_ns": GATE_LIMIT_NS, "phase_cycles": PHASE_CYCLES,
            "clock_span_ns": CLOCK_SPAN_NS, "context_bytes": CONTEXT_BYTES
        });
        let all = json!({
            "variables": variables, "timeout_s": limit.as_secs_f64(), "gate": gate,
            "omitted": omitted, "is_quick": is_quick
        });
        self.call("begin", all)
    }

    /// Imports a version of the file, and returns its rows.
    pub fn load<T: DeserializeOwned>(&mut self, side: usize, script: &Script) -> Call<T> {
        self.call("load", json!({"side": side, "script": script}))
    }

    /// Calls the method of that name on the harness's `Session`, with these keyword arguments.
    pub fn call<T: DeserializeOwned>(&mut self, method: &str, arguments: Value) -> Call<T> {
        let (server, request) = (
            self.server,
            json!({"method": method, "arguments": arguments}),
        );
        let mut replies = match &server.worker {
            Some(worker) => worker.borrow_mut().ask(&request, Duration::MAX, self.tick),
            None => message::ask_parent(&request),
        };
        match (replies.done.transpose()?, replies.found.pop()) {
            (Some(()), Some(HarnessReply::Value(value))) => Ok(value),
            (Some(()), Some(HarnessReply::Failed(failure))) => {
                if failure.exit_code.is_some() {
                    server.has_fork.set(false);
                    server.spares.set(failure.spares);
                    server.idle.set(failure.spares);
                }
                Err(CallError::Failed(failure))
            }
            (Some(()), Some(HarnessReply::Refused(lines))) => {
                let mut lines = lines.into_iter();
                let first = Error::new(lines.next().unwrap_or_default());
                Err(lines.fold(first, Error::note).into())
            }
            _ => {
                server.has_fork.set(false);
                server.has_ended.set(true);
                let worker = server
                    .worker
                    .as_ref()
                    .ok_or_else(|| error!("Python has gone"))?;
                let ended = worker.borrow_mut().finish()?.failure("Python");
                Err(ended.note("a bench needs Python 3.8 or later").into())
            }
        }
    }

    /// Lets it end, and returns what it printed.
    pub fn end(&mut self) -> Result<Vec<u8>> {
        // The server answers this, with how the fork ended.
        if self.is_alive()
            && let Err(CallError::Fatal(error)) = self.call::<()>("end", json!({}))
        {
            return Err(error);
        }
        Ok(self.take("printed").unwrap_or_default())
    }

    /// Takes a file that the fork has written.
    pub fn take(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.server.folder().join(name);
        let bytes = files::read_regular(&path, LARGEST_FILE);
        std::fs::remove_file(path).ok();
        bytes
    }

    /// Takes an array that the fork has written.
    pub fn read(&self, name: &str) -> Result<Vec<f64>> {
        let path = self.server.folder().join(name);
        let values = files::read_doubles(&path, LARGEST_FILE);
        std::fs::remove_file(path).ok();
        values
    }

    /// Leaves an array for the fork to read. A link that its code put there is not followed.
    pub fn write(&self, name: &str, values: &[f64]) -> Result<()> {
        let path = self.server.folder().join(name);
        std::fs::remove_file(&path).ok();
        let created = std::fs::File::create_new(&path);
        created
            .and_then(|mut file| std::io::Write::write_all(&mut file, values.as_bytes()))
            .or_cannot("write", &path)
    }
}
