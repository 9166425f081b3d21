//! The kernel benches of a plan: compiled once, measured in one worker a run, and reported as
//! numbers.

mod running;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use itertools::Itertools;

use super::kernel_numbers::{report_code, report_digests, report_parity, report_times};
use super::runner::{BenchRunner, Manner};
use crate::host::cache;
use crate::host::gpu::worker::{KernelRun, OutputMarks};
use crate::host::gpu::{self, Crew, Device, MOST_AHEAD, ParityResult, Task};
use crate::host::machine::{IdleContexts, Turn};
use crate::host::regime::Sequel;
use crate::host::toolchain::{self, Module};
use crate::measure::compile::Compilation;
use crate::measure::observers::Sight;
use crate::measure::{Purpose, Workspace, oracle};
use crate::model::record::Likeness;
use crate::model::{
    Condition, Error, Failure, KernelRow, OrCannot, Record, Regime, Result, Safeguard,
};
use crate::seal::bundle::Sealable;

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
        let mut each = self.runs.iter().map(|it| &it.outputs);
        each.all_equal_value().ok().cloned()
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
        let runner = Kernels::runner_for(versions);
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
        Kernels::run(versions, run, &mut |sight| {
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
