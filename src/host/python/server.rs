//! A Python process that has imported a bench's libraries, and forks for each request.
//!
//! Requests and answers are files in a folder of its own, which a sandbox can share.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::host::files::{self, Destination};
use crate::host::process::{Ending, Finished, Runner, interrupt};
use crate::model::{Error, OrCannot, Result};

const POLL: Duration = Duration::from_millis(3);
const TICK: Duration = Duration::from_millis(40);
const LARGEST_ANSWER: u64 = 256 << 20;

/// The process ends by itself once this is dropped, since its folder is then gone.
pub struct Server {
    folder: TempDir,
    process: RefCell<Option<JoinHandle<Result<Finished>>>>,
    /// The root of its tree of processes, once it has started.
    root: Arc<AtomicU32>,
}

impl Server {
    /// `line` starts the harness on a file.
    pub fn start(runner: &Runner, line: &str) -> Result<Server> {
        let folder = tempfile::tempdir().or_cannot("write in", std::env::temp_dir())?;
        std::fs::write(folder.path().join("wanted"), "").or_cannot("write in", folder.path())?;
        let (runner, root) = (
            runner.writing_to(folder.path()),
            Arc::<AtomicU32>::default(),
        );
        let mut arguments = Runner::shell(&format!("exec {line} \"$0\""));
        arguments.push(folder.path().into());
        let told = root.clone();
        let process = std::thread::spawn(move || {
            runner.watch(&arguments, Duration::MAX, &mut |it| {
                told.store(it, Ordering::Relaxed)
            })
        });
        Ok(Server {
            folder,
            process: RefCell::new(Some(process)),
            root,
        })
    }

    /// The process can write here, also from inside a sandbox.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Has a fork call each case, with the variables that bring the witness in.
    pub fn trace(&self, variables: &[(&str, String)], limit: Duration) -> Result<Finished> {
        let (start, timeout_s) = (Instant::now(), limit.as_secs_f64());
        let request = serde_json::json!({"traced": true, "env": variables, "timeout_s": timeout_s});
        let (code, stdout) = self.ask(&request, &mut |_| {})?;
        let ending = match code != 0 && start.elapsed() >= limit {
            true => Ending::TimedOut(limit),
            false => Ending::Exited(code),
        };
        Ok(Finished {
            ending,
            stdout,
            stderr: Vec::new(),
        })
    }

    /// Returns the answer, and what the cases printed. Calls `tick` as `Runner::watch` does.
    pub fn ask<A: DeserializeOwned>(
        &self,
        request: &impl Serialize,
        tick: &mut dyn FnMut(u32),
    ) -> Result<(A, Vec<u8>)> {
        let [asked, answer, printed] =
            ["request", "answer", "printed"].map(|name| self.folder.path().join(name));
        Destination::new(&asked, true)?.write(|sink| Ok(serde_json::to_writer(sink, request)?))?;
        let mut last_tick = Instant::now();
        while !answer.exists() {
            let mut process = self.process.borrow_mut();
            if process.as_ref().is_none_or(JoinHandle::is_finished) {
                let ended = process.take().and_then(|it| it.join().ok());
                let ended = ended.unwrap_or_else(|| Err(Error::new("Python has ended")))?;
                return Err(ended
                    .failure("Python")
                    .note("a bench needs Python 3.8 or later"));
            }
            interrupt::sleep(POLL)?;
            let root = self.root.load(Ordering::Relaxed);
            if root != 0 && last_tick.elapsed() >= TICK {
                tick(root);
                last_tick = Instant::now();
            }
        }
        let [answered, said] = [&answer, &printed].map(|path| {
            let bytes = files::read_regular(path, LARGEST_ANSWER);
            std::fs::remove_file(path).ok();
            bytes
        });
        let parsed = serde_json::from_slice(&answered?);
        let parsed = parsed.map_err(|cause| error!("Python's answer is unreadable: {cause}"))?;
        Ok((parsed, said.unwrap_or_default()))
    }
}
