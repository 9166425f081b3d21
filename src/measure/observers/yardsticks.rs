//! Keeps the yardsticks that a kernel worker timed, and has a helper time them for a program.

use super::{Observer, Sight};
use crate::host::gpu::worker;
use crate::host::gpu::yardsticks::{Taken, VERSION, ramp};
use crate::host::process::interrupt;
use crate::measure::Workspace;
use crate::model::{Condition, Record, Result, stats};

/// A helper needs a CUDA context of its own, which costs far more than the yardsticks do. So one
/// helper serves this many runs.
const RUNS_PER_HELPER: usize = 5;

pub struct Yardsticks<'a> {
    workspace: &'a Workspace<'a>,
    /// Whether a program has used the GPU in this run.
    wanted: bool,
    /// How many more runs the last attempt serves, this one included.
    serves: usize,
    taken: Vec<Taken>,
    failure: Option<String>,
}

impl<'a> Yardsticks<'a> {
    pub fn new(workspace: &'a Workspace<'a>) -> Yardsticks<'a> {
        Yardsticks {
            workspace,
            wanted: false,
            serves: 0,
            taken: Vec::new(),
            failure: None,
        }
    }

    /// A failure does not stop the runs, since a verdict falls back to allowances.
    fn keep(&mut self, attempt: Result<Taken>) {
        self.serves = RUNS_PER_HELPER;
        match attempt {
            Ok(taken) => self.taken.push(taken),
            Err(error) => self.failure = Some(self.workspace.privacy.scrub_text(&error.message)),
        }
    }
}

impl Observer for Yardsticks<'_> {
    fn begin_run(&mut self) -> Result<()> {
        (self.wanted, self.serves) = (false, self.serves.saturating_sub(1));
        Ok(())
    }

    fn see(&mut self, sight: &Sight) {
        match sight {
            Sight::Yardsticks(attempt) => self.keep(attempt.clone()),
            Sight::ProgramUsedGpu => self.wanted = true,
            _ => {}
        }
    }

    /// The run's programs have ended by now, and the helper ends before the next one starts.
    fn end_run(&mut self) -> Result<()> {
        if self.wanted && self.serves == 0 && self.workspace.machine.gpu.is_ok() {
            let ramp = ramp(&self.workspace.machine.conditions);
            self.keep(worker::yardsticks(&self.workspace.worker_runner(), ramp));
        }
        interrupt::check()
    }

    fn report(&self, record: &mut Record) {
        let conditions = &mut record.conditions;
        if self.taken.is_empty() {
            let failure = self.failure.clone();
            conditions.yardsticks = failure.map_or(Condition::Absent, Condition::Unavailable);
            return;
        }
        conditions.yardsticks = Condition::Observed(VERSION.into());
        for (yardstick, time) in self.taken.iter().flat_map(|taken| &taken.times) {
            let times = conditions.yardstick_us.entry(yardstick.key().into());
            times.or_default().push(*time);
        }
        [conditions.yardstick_gbs, conditions.yardstick_gflops] = [0, 1].map(|at| {
            let attained = stats::median_of(self.taken.iter().map(|it| it.attained[at]));
            Condition::observed(
                Some(attained)
                    .filter(|it| it.is_finite())
                    .map(|it| (it * 10.0).round() / 10.0),
            )
        });
        let ticks = self.taken.iter().filter_map(|taken| taken.tick);
        conditions.timer_tick_us = Condition::observed(stats::max(ticks));
    }
}
