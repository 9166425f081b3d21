//! One version of an artifact while it is measured.

use std::time::{Duration, Instant, SystemTime};

use itertools::Itertools;

use super::observers::{Loaded, Monitor, Observer, OtherDevice, Sight, Surroundings, Yardsticks};
use super::runners::{BenchRunner, Callables, Commands, Kernels, Manner};
use super::witness::Witness;
use super::{Purpose, Workspace, arms, checks, classes, derived};
use crate::host::machine::Turn;
use crate::host::process::interrupt;
use crate::host::toolchain::Module;
use crate::model::record::{self, Record};
use crate::model::{Error, Result, secret, turns};
use crate::seal::bundle::Sealable;

pub struct Subject<'a> {
    pub(super) workspace: &'a Workspace<'a>,
    manner: Manner,
    purpose: Purpose<'a>,
    pub(super) runners: Runners<'a>,
    watchers: Watchers<'a>,
    /// Why it could not be built or run. It then takes no more turns.
    pub(super) stopped: Option<Error>,
    /// What is known before any run, such as the checks of the source and of an oracle.
    pub(super) findings: Record,
}

pub(super) struct Runners<'a> {
    pub kernels: Kernels<'a>,
    commands: Commands<'a>,
    callables: Callables<'a>,
}

impl Runners<'_> {
    /// Has each do the same, up to the first that fails.
    fn each(&mut self, step: impl FnMut(&mut dyn BenchRunner) -> Result<()>) -> Result<()> {
        let all: [&mut dyn BenchRunner; 3] =
            [&mut self.kernels, &mut self.commands, &mut self.callables];
        all.into_iter().try_for_each(step)
    }

    fn have_failed(&self) -> bool {
        self.kernels.has_failed() || self.commands.has_failed() || self.callables.has_failed()
    }
}

struct Watchers<'a> {
    observers: Vec<Box<dyn Observer + 'a>>,
    witness: Witness<'a>,
}

impl Watchers<'_> {
    fn see(&mut self, sight: &Sight) {
        for observer in &mut self.observers {
            observer.see(sight);
        }
        self.witness.see(sight);
    }
}

/// Takes the run with this index, of every subject that is still in. The base comes first. Returns
/// how long their benches took.
pub(super) fn run_in_turn(subjects: &mut [&mut Subject<'_>], run: usize) -> Result<Duration> {
    if run > 0 {
        let pause = subjects[0].workspace.plan.settings.pause;
        interrupt::sleep(Duration::from_secs_f64(pause))?;
    }
    for subject in subjects.iter_mut() {
        subject.runners.kernels.settle();
    }
    for subject in subjects.iter_mut() {
        let mut observers = subject.watchers.observers.iter_mut();
        observers.try_for_each(|observer| observer.begin_run())?;
    }
    let start = Instant::now();
    take_turns(subjects, run, |it| &mut it.kernels)?;
    take_turns(subjects, run, |it| &mut it.commands)?;
    take_turns(subjects, run, |it| &mut it.callables)?;
    let took = start.elapsed();
    for at in turns::order(subjects.len(), run) {
        subjects[at].attempt(|subject| {
            let mut observers = subject.watchers.observers.iter_mut();
            observers.try_for_each(|observer| observer.end_run())
        })?;
    }
    // The traced runs come after the observers have closed theirs, so they are in no reading.
    for at in turns::order(subjects.len(), run) {
        if subjects[at].is_in() && !subjects[at].manner.is_a_glance {
            subjects[at].attempt(|subject| subject.watchers.witness.trace_after(run))?;
        }
    }
    Ok(took)
}

/// Tells the runners that so many runs are likely to come.
pub(super) fn expect(subjects: &mut [&mut Subject<'_>], runs: usize) -> Result<()> {
    let running = subjects
        .iter_mut()
        .filter(|it| it.is_in())
        .map(|it| &mut it.runners);
    let (mut kernels, mut callables): (Vec<_>, Vec<_>) = running
        .map(|it| (&mut it.kernels, &mut it.callables))
        .unzip();
    if kernels.is_empty() {
        return Ok(());
    }
    Kernels::expect(&mut kernels, runs).and(Callables::expect(&mut callables, runs))
}

/// Lets the subjects' runners of one kind take a run in turn.
fn take_turns<'a, R: BenchRunner>(
    subjects: &mut [&mut Subject<'a>],
    run: usize,
    choose: for<'r> fn(&'r mut Runners<'a>) -> &'r mut R,
) -> Result<()> {
    let (mut runners, mut watchers, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    for subject in subjects.iter_mut().filter(|it| it.stopped.is_none()) {
        runners.push(choose(&mut subject.runners));
        watchers.push(&mut subject.watchers);
        errors.push(&mut subject.stopped);
    }
    if !runners.is_empty() {
        let outcomes = R::run_in_turn(&mut runners, run, &mut |at, sight| watchers[at].see(sight))?;
        for (error, outcome) in errors.into_iter().zip(outcomes) {
            *error = outcome.err();
        }
    }
    interrupt::check()
}

impl<'a> Subject<'a> {
    /// With `frozen`, a bundle's own modules run in place of compiled ones.
    pub fn new(
        workspace: &'a Workspace<'a>,
        commit: Option<String>,
        purpose: Purpose<'a>,
        frozen: Option<Vec<Module>>,
    ) -> Subject<'a> {
        let plan = workspace.plan;
        let findings = Record {
            schema: record::SCHEMA.into(),
            name: plan.settings.name.clone(),
            date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            commit,
            repository: plan.settings.repository.clone(),
            setup: Some(plan.setup()),
            reader: Some(plan.reader),
            caveats: plan.settings.caveats.clone(),
            locations: workspace.locations(),
            ..Record::default()
        };
        Subject {
            workspace,
            manner: Manner::default(),
            purpose,
            runners: Runners {
                kernels: Kernels::new(workspace, purpose, frozen),
                commands: Commands::new(workspace, purpose),
                callables: Callables::new(workspace, purpose),
            },
            watchers: Watchers {
                observers: vec![
                    Box::new(Monitor::new(workspace.machine)),
                    Box::new(Yardsticks::new(workspace)),
                    Box::new(OtherDevice::new(workspace.machine)),
                    Box::new(Loaded::new(workspace)),
                    Box::new(Surroundings::new(workspace, purpose)),
                ],
                witness: Witness::new(workspace, purpose),
            },
            stopped: None,
            findings,
        }
    }

    /// A glance has no observers, which would take longer than it does.
    pub fn set_manner(&mut self, manner: Manner) {
        self.manner = manner;
        self.findings.is_of_one_process = manner.is_a_glance;
        if manner.is_a_glance {
            self.watchers.observers.clear();
            self.findings.runs = vec![Default::default()];
        }
        let Runners {
            kernels, callables, ..
        } = &mut self.runners;
        kernels.set_manner(manner);
        callables.set_manner(manner);
    }

    pub fn witness(&mut self) -> &mut Witness<'a> {
        &mut self.watchers.witness
    }

    /// How long so many more runs will take, after a first one of this length.
    pub(super) fn foreseen(&self, first: Duration, left: usize) -> Duration {
        let run = first.saturating_sub(self.runners.callables.spent_once());
        let pause = Duration::from_secs_f64(self.workspace.plan.settings.pause);
        (run + pause) * left as u32 + self.watchers.witness.foreseen(left)
    }

    /// Takes a step, unless an earlier one failed. Only an interrupt is returned as an error.
    pub(super) fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.stopped.is_none() {
            self.stopped = step(self).err();
        }
        interrupt::check()
    }

    /// With `beside_others`, the slow steps are started and not waited for.
    pub(super) fn begin_build(&mut self, beside_others: bool) -> Result<()> {
        checks::scan_sources(self.workspace, &mut self.findings)?;
        if self.purpose.is_author() && !self.workspace.has_built.get() {
            self.workspace.warn_of_withheld_variables();
        }
        if let Some(claims) = self.purpose.original() {
            self.workspace
                .containers
                .hold_to(&claims.record.conditions.images)?;
        }
        self.runners.each(|it| {
            if beside_others {
                it.begin_build()
            } else {
                Ok(())
            }
        })
    }

    pub(super) fn build(&mut self) -> Result<()> {
        self.runners.each(|it| it.build())?;
        self.workspace.containers.forget_sealed_calls();
        self.workspace.link_environments()
    }

    pub(super) fn hold_against(&mut self, base: &Subject<'_>) {
        self.runners.kernels.hold_against(&base.runners.kernels);
    }

    pub(super) fn check(&mut self, turn: &Turn) -> Result<()> {
        self.runners.each(|it| it.check(turn, &mut self.findings))
    }

    /// Whether it takes another run. For an author, the first failed check ends them.
    pub(super) fn is_in(&self) -> bool {
        let has_failed = !self.findings.failures.is_empty() || self.runners.have_failed();
        self.stopped.is_none() && !(self.purpose.is_author() && has_failed)
    }

    /// The conditions and the checks so far, with no measured number.
    pub fn outline(&self) -> Record {
        let (workspace, plan) = (self.workspace, self.workspace.plan);
        let mut record = Record {
            conditions: workspace.machine.conditions.clone(),
            ..self.findings.clone()
        };
        for observer in &self.watchers.observers {
            observer.report(&mut record);
        }
        for name in plan.passed_variables() {
            let value = match workspace.runner.environment.get(name) {
                None => record::UNSET.into(),
                Some(_) if plan.is_secret(name) => secret::MARK.into(),
                Some(value) => workspace.privacy.scrub_text(&value.to_string_lossy()),
            };
            record.conditions.environment.insert(name.clone(), value);
        }
        record
    }

    /// Everything measured so far.
    pub fn record(&mut self) -> Result<Record> {
        // A server says what it imported as it ends.
        self.workspace.release_server()?;
        let (plan, mut record) = (self.workspace.plan, self.outline());
        self.runners.each(|it| it.report(&mut record))?;
        // With a failure, numbers may be missing for that reason, and the failure is what matters.
        // A glance leaves out some numbers that a rule may name.
        let is_whole = self.purpose.is_author() && !self.manner.is_a_glance;
        let is_strict = |record: &Record| is_whole && record.failures.is_empty();
        arms::compare(&plan.rows(), is_strict(&record), &mut record)?;
        let strict = is_strict(&record);
        derived::add_formulas(plan, strict, &mut record)?;
        if strict {
            arms::require_checks(plan, &record)?;
        }
        self.watchers.witness.report(&mut record);
        self.runners
            .commands
            .stand_in_for_figures(self.purpose, &mut record);
        self.runners.commands.add_regimes(&mut record);
        classes::apply(plan, strict, &mut record)?;
        checks::list_checks(&mut record);
        if let Some(name) = record.numbers.iter().map(|it| &it.name).duplicates().next() {
            let refusal = error!("two numbers are named {name}");
            return Err(refusal.note("rename the bench or the formula, or `ignore` one"));
        }
        Ok(record)
    }

    /// The plan with the patterns that were discovered, the logs and the compiled kernels.
    pub fn sealable(&mut self) -> Result<Sealable> {
        let mut all = Sealable {
            plan: self.workspace.plan.clone(),
            attachments: self.workspace.logs.contents()?,
        };
        self.runners.each(|runner| {
            runner.add_to(&mut all);
            Ok(())
        })?;
        for observer in &self.watchers.observers {
            observer.add_to(&mut all);
        }
        for (path, source) in &mut all.plan.settings.input_urls {
            let file = self.workspace.runner.folder.join(path).metadata();
            source.size = file.ok().map(|file| file.len());
        }
        Ok(all)
    }
}
