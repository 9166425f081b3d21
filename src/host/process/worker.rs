//! A process that stays and answers requests, in the protocol of [`message`].

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::runner::{Finished, Runner, Running};
use crate::host::message::{self, Replies, Reply};
use crate::model::Result;

/// A tool around a worker, such as a sanitizer, gets this long to write its findings.
const LONGEST_EXIT: Duration = Duration::from_secs(30);

pub struct Worker {
    process: Running,
    /// This many bytes of its standard output are lines that were no messages. They stay there, so
    /// that they count towards the cap on output.
    passed_over: usize,
}

impl Worker {
    pub fn start(runner: &Runner, arguments: &[OsString]) -> Result<Worker> {
        Ok(Worker {
            process: runner.start(arguments, true)?,
            passed_over: 0,
        })
    }

    /// Calls `tick` as [`Runner::watch`] does.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        limit: Duration,
        tick: &mut dyn FnMut(u32),
    ) -> Replies<T> {
        self.send(request);
        self.listen(limit, tick)
    }

    /// Waits for the answer to a request that has been sent.
    pub fn listen<T: DeserializeOwned>(
        &mut self,
        limit: Duration,
        tick: &mut dyn FnMut(u32),
    ) -> Replies<T> {
        let mut replies = Replies {
            found: Vec::new(),
            done: None,
        };
        let (mut searched, mut unreadable) = (self.passed_over, None);
        self.process.wait(limit, tick, |stdout| {
            if stdout[searched..].contains(&b'\n') {
                let fresh = stdout.split_off(self.passed_over);
                for line in fresh.split_inclusive(|byte| *byte == b'\n') {
                    if replies.done.is_some() || !line.ends_with(b"\n") {
                        stdout.extend(line);
                        continue;
                    }
                    match message::decode(line) {
                        Some(Ok(Reply::Found(found))) => replies.found.push(found),
                        Some(Ok(Reply::Done(done))) => replies.done = Some(done),
                        // Its `done` is still awaited, or that would answer the next request.
                        Some(Err(error)) => unreadable = Some(error),
                        None if line.len() > 1 => stdout.extend(line),
                        None => {}
                    }
                    self.passed_over = stdout.len();
                }
            }
            searched = stdout.len();
            replies.done.is_some()
        });
        if let Some(error) = unreadable {
            replies.done = replies.done.and(Some(Err(error)));
        }
        replies
    }

    /// A worker that cannot be written to has ended, which the wait for its reply then shows.
    pub fn send(&mut self, request: &impl Serialize) {
        if let Some(input) = self.process.input() {
            input.write_all(message::encode(request).as_bytes()).ok();
        }
    }

    /// The process that is the root of its tree.
    pub fn root(&self) -> u32 {
        self.process.root()
    }

    /// Takes what it has printed beside its answers.
    pub fn printed(&mut self) -> Vec<u8> {
        self.passed_over = 0;
        self.process.take_printed()
    }

    /// Asks it to end, and tells how it did.
    pub fn finish(&mut self) -> Result<Finished> {
        self.send(&());
        self.process.wait(LONGEST_EXIT, &mut |_| {}, |_| false);
        self.process.finish()
    }
}
