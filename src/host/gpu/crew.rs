//! Workers that make their contexts side by side, and then measure one at a time.
//!
//! Making a context takes longer than most runs do, and so does ending one. Both disturb a timing,
//! so every worker has started before the first measures, and none ends before the last has.

use std::collections::VecDeque;

use super::worker::{self, GpuReply, GpuRequest, START_UP};
use super::{BufferSpec, Device, STAYING_BYTES, Task};
use crate::host::process::{Runner, Worker};
use crate::model::Result;

/// What a context takes of the GPU's memory, at most.
pub const CONTEXT_BYTES: u64 = 768 << 20;
/// More would start no sooner, since the driver makes them partly in turn.
pub const MOST_AHEAD: usize = 6;

#[derive(Default)]
pub struct Crew {
    starting: Vec<Worker>,
    ready: VecDeque<Worker>,
    spent: Vec<Worker>,
}

impl Crew {
    /// Starts this many, unless some are left from before. It does not wait for them. They also fill
    /// the buffers of the `tasks`, where that takes little of the GPU's memory.
    pub fn start_ahead(
        &mut self,
        runner: &Runner,
        count: usize,
        device: &Device,
        tasks: impl FnOnce() -> Vec<Task>,
    ) -> Result<()> {
        // One that started now would delay those that wait.
        if !self.starting.is_empty() || !self.ready.is_empty() {
            return Ok(());
        }
        let mut tasks = tasks();
        let buffers = tasks.iter().flat_map(|it| &it.buffers);
        let bytes = buffers
            .map(BufferSpec::bytes)
            .fold(0, usize::saturating_add);
        if bytes > STAYING_BYTES || !device.can_hold_waiting((3 * bytes * MOST_AHEAD) as u64) {
            tasks.clear();
        }
        let request = GpuRequest::Open(tasks);
        for _ in 0..count {
            let mut worker = worker::start(runner)?;
            worker.send(&request);
            self.starting.push(worker);
        }
        Ok(())
    }

    /// Waits until none is starting. One that could not start is left out.
    pub fn settle(&mut self) {
        for mut worker in std::mem::take(&mut self.starting) {
            let replies = worker.listen::<GpuReply>(START_UP, &mut |_| {});
            if matches!(replies.done, Some(Ok(()))) {
                self.ready.push_back(worker);
            }
        }
    }

    /// A worker that has measured nothing yet.
    pub fn take(&mut self, runner: &Runner) -> Result<Worker> {
        self.settle();
        match self.ready.pop_front() {
            Some(worker) => Ok(worker),
            None => worker::start(runner),
        }
    }

    /// A worker that has done its run waits for the others, if any is still to come.
    pub fn retire(&mut self, worker: Worker) {
        self.spent.push(worker);
        if self.ready.is_empty() {
            self.end_spent();
        }
    }

    /// Lets the spent workers begin to end, if no other run is to come. Nothing may be timed after
    /// this, until the last has retired.
    pub fn release_spent(&mut self) {
        if self.ready.is_empty() {
            self.spent.iter_mut().for_each(|it| it.send(&()));
        }
    }

    /// A worker that is to measure again.
    pub fn put_back(&mut self, worker: Worker) {
        self.ready.push_front(worker);
    }

    /// How many hold a context and wait.
    pub fn idle(&self) -> usize {
        self.ready.len() + self.spent.len()
    }

    fn end_spent(&mut self) {
        self.spent.iter_mut().for_each(|it| it.send(&()));
        for mut worker in self.spent.drain(..) {
            worker.finish().ok();
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.spent.append(&mut self.starting);
        self.spent.extend(self.ready.drain(..));
        self.end_spent();
    }
}
