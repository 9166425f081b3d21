//! Takes one run of the kernels of several versions: what a worker is asked, and what its answers add.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{BuiltRow, Kernels};
use crate::host::gpu::worker::{
    self, GpuReply, GpuRequest, KernelRun, Session, SidedTask, Thoroughness, WarmUps,
};
use crate::host::gpu::{self, BufferSpec, Crew, HeldTask, STAYING_BYTES};
use crate::host::message::Replies;
use crate::host::process::{Runner, Worker};
use crate::host::sampling::WARM_UP_WHEN_AWAKE;
use crate::measure::observers::Sight;
use crate::measure::runners::runner::{BenchRunner, Manner, Tell, shortest_warm_up};
use crate::measure::runners::sequel;
use crate::measure::{Workspace, schedule};
use crate::model::record::Likeness;
use crate::model::{Error, KernelRow, Regime, Result, Safeguard, turns};

/// A worker waits for each launch with the bench's own limit. This only bounds a worker that is
/// itself stuck.
const LAUNCH_LIMITS_PER_TASK: f64 = 20.0;

impl Kernels<'_> {
    /// Takes the run with this index, of every row of these versions. Rows of one name take turns in
    /// one worker. A fault ends its worker, and another takes the rows that are left.
    ///
    /// The base comes first. A version that cannot be launched gets its error, and the others go on.
    pub(super) fn run(
        sides: &mut [&mut Kernels],
        run: usize,
        tell: Tell,
    ) -> Result<Vec<Result<()>>> {
        let (workspace, mut outcomes) = (sides[0].workspace, vec![Ok(()); sides.len()]);
        let thoroughness = match sides[0].manner {
            Manner {
                is_a_glance: true, ..
            } => Thoroughness::AtAGlance,
            Manner {
                is_only_compared: true,
                ..
            } => Thoroughness::ForComparing,
            _ => Thoroughness::ForSealing,
        };
        // Only a run's first worker times the yardsticks.
        let mut yardstick_ramp = Some(gpu::yardsticks::ramp(&workspace.machine.conditions));
        let is_a_glance = thoroughness == Thoroughness::AtAGlance;
        if is_a_glance {
            yardstick_ramp = None;
            reuse_unchanged(sides);
        }
        loop {
            let groups = pending(sides, &outcomes, run);
            // A first answer does not wait for another worker once its edit has failed.
            let has_failed = |at: usize| {
                outcomes
                    .get(at)
                    .is_some_and(|it| it.is_err() || sides[at].has_failed())
            };
            if groups.is_empty() || outcomes[0].is_err() || (is_a_glance && has_failed(1)) {
                return Ok(outcomes);
            }
            let job = GpuRequest::Measure {
                groups,
                warm_ups: warm_ups(workspace),
                yardstick_ramp: yardstick_ramp.take(),
                thoroughness,
            };
            let (found, failure) = ask(sides, &job, run, tell)?;
            for event in found {
                match event {
                    GpuReply::Measured(measured) => {
                        let (row, mhz) = (measured.task.clone(), measured.clock_mhz);
                        if is_a_glance && measured.side == 0 {
                            workspace
                                .residents
                                .kernel_runs
                                .borrow_mut()
                                .insert(row.clone(), measured.clone());
                        }
                        if let Some(built) = sides[measured.side].built.get_mut(&row) {
                            built.runs.push(measured);
                        }
                        tell(Sight::Clock { row, mhz });
                    }
                    GpuReply::Parity { side, task, result } => {
                        if let Some(built) = sides[side].built.get_mut(&task) {
                            built.parities.push(result);
                        }
                    }
                    GpuReply::Failed { side, failure } => sides[side].failures.push(failure),
                    GpuReply::Refused { side, error } => {
                        let advice = gpu::advise(&error.to_string());
                        outcomes[side] = Err(advice.into_iter().fold(error, Error::note));
                    }
                    GpuReply::Yardsticks(attempt) => tell(Sight::Yardsticks(attempt)),
                    _ => {}
                }
            }
            if let Some(error) = failure {
                return Err(error);
            }
        }
    }

    /// The base's runner, which can also read the other versions' files.
    pub(super) fn runner_for(sides: &[&mut Kernels<'_>]) -> Runner {
        let mut runner = sides[0].workspace.worker_runner();
        for side in &sides[1..] {
            runner = runner
                .reading(side.workspace.scratch.path())
                .reading(&side.workspace.root);
        }
        runner
    }

    /// A first answer takes the workers that stay.
    fn with_crew<T>(&mut self, work: impl FnOnce(&mut Crew) -> T) -> T {
        let residents = &self.workspace.residents;
        let mut staying = residents.worker.borrow_mut();
        let (crew, idle) = match self.manner.is_a_glance {
            true => (&mut *staying, &residents.idle),
            false => (&mut self.crew, &self.idle),
        };
        let result = work(crew);
        idle.set(crew.idle());
        result
    }

    /// Adds its sequel to a task that was just measured. Where the worker is not fit for that, the
    /// measurement is taken back, so that another worker takes the whole run.
    fn hold(
        &mut self,
        entry: &SidedTask,
        worker: &mut Worker,
        replies: &mut Replies<GpuReply>,
        limit: Duration,
        watch: &mut dyn FnMut(u32),
    ) {
        let is_ready = matches!(replies.found.last(), Some(GpuReply::Ready));
        let measured = replies
            .found
            .iter_mut()
            .enumerate()
            .find_map(|(at, reply)| match reply {
                GpuReply::Measured(it) if (it.side, &it.task) == (entry.side, &entry.task.name) => {
                    Some((at, it))
                }
                _ => None,
            });
        let Some(((at, measured), built)) = measured.zip(self.built.get_mut(&entry.task.name))
        else {
            return;
        };
        let driver = sequel::driver(
            self.workspace,
            &built.sequels,
            &measured.samples,
            Some(measured.clock_mhz),
            entry.task.samples,
        );
        if built.regime == Regime::Burst && !(is_ready && driver.is_worth_a_probe()) {
            return;
        }
        let held = is_ready.then(|| {
            HeldTask::around(worker, entry, limit, watch, |it| {
                driver.run(it, built.regime)
            })
        });
        if let Some(Ok(sequel)) = held {
            let clock = sequel.deployment().and_then(|it| it.clock_mhz);
            measured.clock_mhz = clock.unwrap_or(measured.clock_mhz);
            built.sequels.push(sequel);
            return;
        }
        replies.found.remove(at);
        if let Some(Err(instead)) = held {
            replies.found.pop();
            replies.found.extend(instead.found);
            replies.done = instead.done;
        }
    }
}

/// A Jetson's governor answers each kernel's load afresh.
fn warm_ups(workspace: &Workspace<'_>) -> WarmUps {
    let from_rest = shortest_warm_up(workspace);
    let keeps_its_clocks = !workspace.machine.conditions.is_jetson();
    let when_awake = match keeps_its_clocks && workspace.plan.has(Safeguard::ShortWarmUps) {
        true => WARM_UP_WHEN_AWAKE,
        false => from_rest,
    };
    WarmUps {
        from_rest,
        when_awake,
    }
}

/// In a first answer, a row that no version has changed takes the base's last run.
fn reuse_unchanged(sides: &mut [&mut Kernels<'_>]) {
    for (name, run) in sides[0].workspace.residents.kernel_runs.borrow().iter() {
        let identity =
            |side: &&mut Kernels| side.built.get(name).and_then(|it| it.identity.clone());
        if sides
            .iter()
            .map(identity)
            .all_equal_value()
            .is_ok_and(|it| it.is_some())
        {
            for built in sides.iter_mut().filter_map(|it| it.built.get_mut(name)) {
                let (likeness, interleaved) = (Some(Likeness::Equal), true);
                built.runs.push(KernelRun {
                    likeness,
                    interleaved,
                    ..run.clone()
                });
            }
        }
    }
}

/// Has a worker measure these groups. It returns what that found, and why it is stuck if it is.
fn ask(
    sides: &mut [&mut Kernels],
    job: &GpuRequest,
    run: usize,
    tell: Tell,
) -> Result<(Vec<GpuReply>, Option<Error>)> {
    let (workspace, is_a_glance, runner) = (
        sides[0].workspace,
        sides[0].manner.is_a_glance,
        Kernels::runner_for(sides),
    );
    let mut worker = sides[0].with_crew(|crew| crew.take(&runner))?;
    let allowed_s = job
        .entries()
        .map(|it| 10.0 + LAUNCH_LIMITS_PER_TASK * it.task.timeout_s);
    let limit = worker::START_UP + Duration::from_secs_f64(allowed_s.sum());
    let own_processes = Some(1);
    let watch = &mut |_| tell(Sight::Running { own_processes });
    let mut replies = worker.ask(job, limit, watch);
    // A probe times nothing, so the others may end beside it.
    let is_a_burst = |it: &KernelRow| it.bench.regime.unwrap_or_default() == Regime::Burst;
    let is_done = matches!(replies.found.last(), Some(GpuReply::Ready));
    if is_done && sides.iter().flat_map(|it| &it.rows).all(is_a_burst) {
        sides[0].crew.release_spent();
    }
    for entry in job.entries().filter(|it| it.will_be_held) {
        sides[entry.side].hold(entry, &mut worker, &mut replies, limit, watch);
    }
    let heading = format!("run {}", run + 1);
    if !matches!(replies.found.last(), Some(GpuReply::Ready)) {
        let session = Session::ending(worker, replies)?;
        workspace.log("kernels", &heading, session.finished.text().as_bytes())?;
        let is_stuck = !session.succeeded() || session.found.is_empty();
        let failure = is_stuck.then(|| session.failure());
        return Ok((session.found, failure));
    }
    let printed = worker.printed();
    if is_a_glance {
        sides[0].with_crew(|crew| crew.put_back(worker));
    } else {
        workspace.log("kernels", &heading, &printed)?;
        sides[0].with_crew(|crew| crew.retire(worker));
    }
    Ok((replies.found, None))
}

/// The rows that still lack this run, grouped by name.
fn pending(sides: &[&mut Kernels<'_>], outcomes: &[Result<()>], run: usize) -> Vec<Vec<SidedTask>> {
    let mut groups: IndexMap<&str, Vec<SidedTask>> = IndexMap::new();
    let mut held_bytes = 0;
    for side in turns::order(sides.len(), run) {
        let kernels = &sides[side];
        // Either row of a parity may need the other's outputs.
        let has_parity = kernels.built.values().any(|it| it.task.parity.is_some());
        for row in schedule::rows(&kernels.rows, run) {
            let is_due = |built: &&BuiltRow| built.runs.len() <= run && !built.is_settled;
            let has_failed = kernels.failures.iter().any(|it| it.name == row.name);
            let built = kernels.built.get(&row.name).filter(is_due);
            if let Some(built) = built.filter(|_| !has_failed && outcomes[side].is_ok()) {
                let (task, cubin) = (built.task.clone(), built.cubin.clone());
                let Kernels {
                    workspace,
                    purpose,
                    manner,
                    ..
                } = kernels;
                held_bytes += task.buffers.iter().map(BufferSpec::bytes).sum::<usize>();
                // A probe is not worth making a row's inputs again.
                let will_be_held = sequel::is_due(
                    workspace,
                    *purpose,
                    built.regime,
                    run,
                    manner.is_only_compared,
                ) && (built.regime != Regime::Burst
                    || held_bytes <= STAYING_BYTES);
                let entry = SidedTask {
                    side,
                    task,
                    cubin,
                    will_be_held,
                    earlier: built.steady_outputs().filter(|_| !has_parity),
                };
                groups.entry(&row.name).or_default().push(entry);
            }
        }
    }
    groups.into_values().collect()
}
