//! The kernel benches of a plan: compiled once, measured in one worker a run, and reported as
//! numbers.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::kernel_numbers::{report_code, report_digests, report_parity, report_times};
use super::runner::{BenchRunner, Manner, Tell, shortest_warm_up};
use super::sequel;
use crate::host::cache;
use crate::host::gpu::worker::{
    self, GpuReply, GpuRequest, KernelRun, OutputMarks, Session, SidedTask, Thoroughness, WarmUps,
};
use crate::host::gpu::{
    self, BufferSpec, Crew, Device, HeldTask, MOST_AHEAD, ParityResult, STAYING_BYTES, Task,
};
use crate::host::machine::{IdleContexts, Turn};
use crate::host::message::Replies;
use crate::host::process::{Runner, Worker};
use crate::host::regime::Sequel;
use crate::host::sampling::WARM_UP_WHEN_AWAKE;
use crate::host::toolchain::{self, Module};
use crate::measure::compile::Compilation;
use crate::measure::observers::Sight;
use crate::measure::{Purpose, Workspace, oracle, schedule};
use crate::model::record::Likeness;
use crate::model::{
    Condition, Error, Failure, KernelRow, OrCannot, Record, Regime, Result, Safeguard, turns,
};
use crate::seal::bundle::Sealable;

/// A worker waits for each launch with the bench's own limit. This only bounds a worker that is
/// itself stuck.
const LAUNCH_LIMITS_PER_TASK: f64 = 20.0;

pub struct Kernels<'a> {
    workspace: &'a Workspace<'a>,
    purpose: Purpose<'a>,
    rows: Vec<KernelRow<'a>>,
    modules: Vec<Module>,
    /// Whether the modules are a bundle's own.
    frozen: bool,
    /// By name.
    built: HashMap<String, BuiltRow>,
    failures: Vec<Failure>,
    manner: Manner,
    compilation: Option<Compilation>,
    /// The base's holds the workers of all the versions.
    crew: Crew,
    idle: IdleContexts,
}

/// A row that can be launched, with all that its runs gave.
struct BuiltRow {
    task: Task,
    regime: Regime,
    /// The place of its module, and where a worker finds that.
    module: usize,
    cubin: PathBuf,
    runs: Vec<KernelRun>,
    sequels: Vec<Sequel>,
    parities: Vec<ParityResult>,
    /// How its work differs from that of the base's row of its name.
    other_work: Option<String>,
    /// Two rows with the same launch the same code on the same data.
    identity: Option<String>,
    /// It needs no more runs.
    is_settled: bool,
}

impl<'a> Kernels<'a> {
    pub fn new(
        workspace: &'a Workspace,
        purpose: Purpose<'a>,
        frozen: Option<Vec<Module>>,
    ) -> Self {
        Kernels {
            workspace,
            purpose,
            rows: workspace.plan.kernel_rows(),
            frozen: frozen.is_some(),
            modules: frozen.unwrap_or_default(),
            built: HashMap::new(),
            failures: Vec::new(),
            manner: Manner::default(),
            compilation: None,
            crew: Crew::default(),
            idle: workspace.machine.idle.share(),
        }
    }

    /// Every other row stops for good, so that no row's runs have a gap.
    pub fn keep_running(&mut self, awaited: &BTreeSet<String>) {
        for (name, row) in &mut self.built {
            row.is_settled |= !awaited.contains(name);
        }
    }

    /// Waits for the workers that are starting, and counts them among our own.
    pub fn settle(&mut self) {
        self.crew.settle();
        self.idle.set(self.crew.idle());
    }

    /// Ends the workers that were started for runs that never came.
    pub fn dismiss(&mut self) {
        self.crew = Crew::default();
        self.idle.set(0);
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

    /// Notes the rows that are given other work than the base's of their name.
    pub fn hold_against(&mut self, base: &Kernels<'_>) {
        for (name, row) in &mut self.built {
            let theirs = base.built.get(name);
            row.other_work = theirs.and_then(|theirs| gpu::other_work(&row.task, &theirs.task));
        }
    }
}

impl BuiltRow {
    /// What its outputs were, if they were the same in every run.
    fn steady_outputs(&self) -> Option<OutputMarks> {
        let each = self.runs.iter().map(|it| &it.outputs);
        each.clone().all_equal_value().ok().cloned()
    }

    /// An oracle is a better judge of a candidate's results than its base is.
    fn likeness(&self, has_oracle: bool) -> Option<Likeness> {
        let furthest = self.runs.iter().filter_map(|it| it.likeness.clone()).max();
        match (&self.other_work, furthest) {
            (Some(how), _) => Some(Likeness::Unlike(how.clone())),
            (_, Some(Likeness::Unlike(_))) if has_oracle => Some(Likeness::judged_by_oracle()),
            (_, furthest) => furthest,
        }
    }
}

fn identity(task: &Task, module: &Module, regime: Option<Regime>) -> Option<String> {
    let symbols = Vec::from_iter(task.launches.iter().map(|it| it.symbol.as_str()));
    let buffers = task
        .buffers
        .iter()
        .map(|it| (&it.name, it.dtype, it.len, it.role, &it.recipe));
    let code = toolchain::identity(&module.cubin, &symbols)?;
    Some(cache::key(&(
        code,
        &task.launches,
        Vec::from_iter(buffers),
        task.cold,
        regime.unwrap_or_default(),
    )))
}

/// The base's runner, which can also read the other versions' files.
fn runner_for(sides: &[&mut Kernels<'_>]) -> Runner {
    let mut runner = sides[0].workspace.worker_runner();
    for side in &sides[1..] {
        runner = runner
            .reading(side.workspace.scratch.path())
            .reading(&side.workspace.root);
    }
    runner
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
        runner_for(sides),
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

/// Takes the run with this index, of every row of these versions. Rows of one name take turns in
/// one worker. A fault ends its worker, and another takes the rows that are left.
///
/// The base comes first. A version that cannot be launched gets its error, and the others go on.
fn run_kernels(sides: &mut [&mut Kernels], run: usize, tell: Tell) -> Result<Vec<Result<()>>> {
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

impl BenchRunner for Kernels<'_> {
    fn set_manner(&mut self, manner: Manner) {
        self.manner = manner;
    }

    fn begin_build(&mut self) -> Result<()> {
        let workspace = self.workspace;
        let Some(first) = self.rows.first() else {
            return Ok(());
        };
        let device = workspace.machine.device();
        device.map_err(|it| it.about(format!("{} needs a GPU", first.bench.name)))?;
        if !self.frozen && self.compilation.is_none() {
            if let Err(error) = workspace.machine.toolkit.clone() {
                return Err(error.note("`rerun --frozen-code` needs only the driver"));
            }
            self.compilation = Some(Compilation::for_here(workspace, &self.rows)?);
        }
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        self.begin_build()?;
        let (workspace, rows) = (self.workspace, &self.rows);
        if let Some(compilation) = self.compilation.take() {
            self.modules = compilation.finish(workspace, "compile")?;
        }
        for (at, module) in self.modules.iter().enumerate() {
            let (theirs, ours) = (module.arch.as_str(), workspace.machine.device()?.arch());
            if toolchain::running_arch([theirs].into_iter(), &ours).is_none() {
                let advice = "leave out --frozen-code, so that the source is compiled for this GPU";
                let refusal = error!("the bundle's code is for {theirs}, and this GPU is {ours}");
                return Err(refusal.note(advice));
            }
            let cubin = workspace.scratch.path().join(format!("{at}.cubin"));
            std::fs::write(&cubin, &module.cubin).or_cannot("write", &cubin)?;
            for row in rows.iter().filter(|row| module.rows.contains(&row.name)) {
                let about = |error: Error| error.about(&row.name);
                let mut task = Task::new(row, module, &workspace.runner.folder).map_err(about)?;
                task.fits(workspace.machine.device()?).map_err(about)?;
                task.parity = workspace.plan.parity_partner(row);
                let built = BuiltRow {
                    identity: identity(&task, module, row.bench.regime)
                        .filter(|_| self.manner.is_only_compared),
                    task,
                    regime: row.bench.regime.unwrap_or_default(),
                    module: at,
                    cubin: cubin.clone(),
                    runs: Vec::new(),
                    sequels: Vec::new(),
                    parities: Vec::new(),
                    other_work: None,
                    is_settled: false,
                };
                self.built.insert(row.name.clone(), built);
            }
        }
        let module_of = |row: &KernelRow| self.built.get(&row.name).map(|it| it.module);
        for pair in rows.windows(2).filter(|pair| pair[1].is_candidate()) {
            if module_of(&pair[0]) != module_of(&pair[1]) {
                let refusal = error!("the arms of {} compile to two binaries", pair[0].stem());
                return Err(refusal.note("keep their parameter out of `defines` and `flags`"));
            }
        }
        Ok(())
    }

    fn check(&mut self, turn: &Turn, findings: &mut Record) -> Result<()> {
        if self.manner.is_a_glance || self.manner.is_vouched_for {
            return Ok(());
        }
        let (workspace, modules) = (self.workspace, &self.modules);
        oracle::add_checks(
            workspace,
            turn,
            modules,
            self.frozen,
            self.purpose,
            findings,
        )
    }

    /// Contexts wait only where the plan has nothing but kernels, whose need of memory is known.
    fn expect(versions: &mut [&mut Self], runs: usize) -> Result<()> {
        let needs = |it: &&mut Self| {
            let plan = it.workspace.plan;
            let may_wait = plan.has(Safeguard::OverlappedStarts) && plan.command_rows().is_empty();
            let each = it
                .rows
                .iter()
                .map(|row| gpu::bytes_needed(row, &it.workspace.runner.folder));
            each.max().filter(|_| may_wait && !it.manner.is_a_glance)
        };
        let bytes = versions
            .iter()
            .map(needs)
            .try_fold(0, |all: u64, it| Some(all.saturating_add(it?)));
        let device = versions[0].workspace.machine.gpu.as_ref().ok();
        let has_room = |it: &&Device| bytes.is_some_and(|bytes| it.can_hold_waiting(bytes));
        let Some(device) = device.filter(has_room).filter(|_| runs > 1) else {
            return Ok(());
        };
        let runner = runner_for(versions);
        let Kernels {
            workspace,
            rows,
            built,
            crew,
            ..
        } = &mut *versions[0];
        // A row that cannot be laid out is left to fail in the build.
        let tasks = || {
            let is_due = |it: &&KernelRow| built.get(&it.name).is_none_or(|it| !it.is_settled);
            let lay_out = |row| Task::without_launches(row, &workspace.runner.folder).ok();
            rows.iter().filter(is_due).filter_map(lay_out).collect()
        };
        crew.start_ahead(&runner, runs.min(MOST_AHEAD), device, tasks)
    }

    /// The versions share a worker, so each is told all that is seen.
    fn run_in_turn(
        versions: &mut [&mut Self],
        run: usize,
        tell: &mut dyn FnMut(usize, &Sight),
    ) -> Result<Vec<Result<()>>> {
        let count = versions.len();
        run_kernels(versions, run, &mut |sight| {
            (0..count).for_each(|at| tell(at, &sight))
        })
    }

    fn has_failed(&self) -> bool {
        let mut parities = self.built.values().flat_map(|row| &row.parities);
        !self.failures.is_empty() || parities.any(|parity| parity.mismatch.is_some())
    }

    fn add_to(&mut self, sealable: &mut Sealable) {
        let files = &mut sealable.attachments;
        for (at, module) in self.modules.iter().enumerate() {
            let description = serde_json::to_vec_pretty(module).unwrap_or_default();
            files.insert(format!("kernels/{at}.json"), description);
            files.insert(format!("kernels/{at}.cubin"), module.cubin.clone());
        }
    }

    fn report(&mut self, record: &mut Record) -> Result<()> {
        record.failures.extend(self.failures.clone());
        if let Some(first) = self.modules.first() {
            let per_module = self.modules.iter().map(|module| module.flags.join(" "));
            record.conditions.flags = Condition::Observed(per_module.dedup().join("; "));
            record.conditions.nvcc = Condition::Observed(first.nvcc.clone());
            record.conditions.frozen_code = Condition::observed(self.frozen.then_some(true));
        }
        for row in &self.rows {
            let Some(built) = self.built.get(&row.name).filter(|it| !it.runs.is_empty()) else {
                continue;
            };
            let (task, runs, first) = (&built.task, &built.runs, record.numbers.len());
            if let Some(likeness) =
                built.likeness(row.work.oracle.is_some() && !self.manner.is_a_glance)
            {
                record.likeness.insert(row.name.clone(), likeness);
            }
            if let Some(bounds) = task.parity.as_ref().filter(|_| !built.parities.is_empty()) {
                report_parity(row, bounds, &built.parities, record);
            }
            report_digests(row, task, runs, record);
            let module = &self.modules[built.module];
            report_code(self.workspace, row, task, module, runs, record)?;
            report_times(row, runs, &built.sequels, record)?;
            record
                .identities
                .extend(built.identity.clone().map(|it| (row.name.clone(), it)));
            for number in &mut record.numbers[first..] {
                number.benches = vec![row.name.clone()];
            }
        }
        Ok(())
    }
}
