//! One run of a Python file, in one version or in several that share each fork.

use std::time::Instant;

use itertools::Itertools;
use serde_json::json;

use super::bench_file::{BenchFile, CaseResults};
use super::callable_run::{CallableRun, Heat, HeldArm, OpenedCase, code_of};
use super::runner::shortest_warm_up;
use super::sequel;
use crate::host::python::{Call, CallError, CallFailure, CaseName, DeclaredCase, Fork};
use crate::host::sampling::{self, Effort};
use crate::host::toolchain::fences;
use crate::measure::oracle::{CallableExaminee, Case, Counterexample, Pattern, Scope, fresh_seeds};
use crate::model::glob::matches;
use crate::model::record::Likeness;
use crate::model::{Error, FailureKind, Regime, Result, Safeguard, turns};

const SAMPLES: usize = 200;
/// The oracle alone times a case this often, since some cheats show only then.
const ORACLE_SAMPLES: usize = 20;

/// What each fork of a run is to do.
#[derive(Clone, Copy, Default)]
pub struct RunOrder<'a> {
    pub run: usize,
    pub for_oracle: Option<OracleOrder<'a>>,
    /// This many more runs are expected, whose contexts may be made meanwhile.
    pub spares: usize,
    /// Set for a first answer, from a fork that stays. It has the base's cases, once they are loaded.
    pub glance: Option<&'a [DeclaredCase]>,
}

#[derive(Clone, Copy)]
pub struct OracleOrder<'a> {
    pub scope: &'a Scope,
    /// Globs of the cases to take, or none for all that have a reference.
    pub only: &'a [String],
    /// The path that a failure is replayed with.
    pub shown: &'a str,
}

/// Why a fork did not deal with every case.
pub enum Setback {
    /// A failure may have spoilt its context, so another fork must take the rest.
    Spoilt,
    /// The versions cannot share a process, or something failed that may be due to their sharing.
    Crowded,
    /// The version at this place cannot be measured at all.
    Refused(usize, Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Setback {
        Setback::Refused(0, error)
    }
}

type Attempted<T> = std::result::Result<T, Setback>;

pub struct Sitting<'s, 'a, 'f> {
    pub files: Vec<&'s mut BenchFile<'a>>,
    pub fork: &'s mut Fork<'f>,
    pub order: RunOrder<'s>,
    /// Each version's cases, in its own order.
    pub declared: Vec<Vec<DeclaredCase>>,
}

impl Sitting<'_, '_, '_> {
    /// Takes the cases that still lack this run.
    pub fn sit(&mut self) -> Attempted<()> {
        self.load()?;
        let only = self.order.for_oracle.map_or(&[][..], |it| it.only);
        let names = self.declared.iter().flatten().map(|it| it.name.clone());
        let is_named = |name: &CaseName| {
            let fits = |glob: &String| matches(glob, &name.bench) || matches(glob, &name.whole());
            only.is_empty() || only.iter().any(fits)
        };
        let names = Vec::from_iter(names.unique().filter(is_named));
        for name in &names {
            self.measure(name, names.last() == Some(name))?;
        }
        Ok(())
    }

    /// The order changes from run to run, so that no version always has the lower addresses.
    fn in_order(&self) -> Vec<usize> {
        turns::order(self.files.len(), self.order.run)
    }

    fn load(&mut self) -> Attempted<()> {
        self.declared = vec![Vec::new(); self.files.len()];
        let (base, is_quick) = (&self.files[0], self.order.glance.is_some());
        let (limit, omitted) = (base.row.bench.time_limit, &base.workspace.plan.omitted);
        if !self.fork.is_alive() {
            let variables = [("KERNELSEAL_RUN", (self.order.run + 1).to_string())];
            let start = Instant::now();
            let begun = self.fork.begin(&variables, limit, omitted, is_quick);
            self.files[0].spent_once += start.elapsed();
            begun.map_err(|error| self.refusal(0, error))?;
        } else if let Some(known) = self.order.glance {
            self.declared[0] = known.into();
        }
        let mut loaded = Vec::new();
        for side in self.in_order() {
            if self.declared[side].is_empty() {
                let declared = self.fork.load(side, &self.files[side].script());
                self.declared[side] = declared.map_err(|error| self.refusal(side, error))?;
            }
            loaded.push(side);
            self.require_company(&loaded)?;
        }
        Ok(())
    }

    fn refusal(&self, side: usize, error: CallError) -> Setback {
        match error {
            _ if self.files.len() > 1 && self.order.glance.is_none() => Setback::Crowded,
            CallError::Fatal(error) => Setback::Refused(side, error),
            CallError::Failed(it) => {
                Setback::Refused(side, self.files[side].not_imported(&it.detail))
            }
        }
    }

    /// Versions share a process only while each has set the same things in it.
    fn require_company(&mut self, sides: &[usize]) -> Attempted<()> {
        if self.files.len() == 1 {
            return Ok(());
        }
        let marks = self.fork.call("marks", json!({"sides": sides}));
        let marks: Vec<Option<Vec<String>>> = marks.map_err(|_| Setback::Crowded)?;
        if marks.iter().all_equal() && !marks.contains(&None) {
            return Ok(());
        }
        self.files[0].keeps_apart = true;
        Err(Setback::Crowded)
    }

    /// Notes a failure against the side that met it.
    fn blame(
        &mut self,
        name: &CaseName,
        side: usize,
        error: CallError,
        met_in: Option<Case>,
    ) -> Setback {
        let is_shared = self.files.len() > 1 && self.order.glance.is_none();
        let failure = match error {
            CallError::Failed(failure) if failure.is_a_flaw || !is_shared => failure,
            _ if is_shared => return Setback::Crowded,
            CallError::Fatal(error) if met_in.is_some() => return error.about(name.whole()).into(),
            CallError::Fatal(error) => return error.into(),
            CallError::Failed(_) => return Setback::Crowded,
        };
        let side = failure
            .side
            .filter(|it| *it < self.files.len())
            .unwrap_or(side);
        let results = self.files[side].cases.entry(name.clone()).or_default();
        results.attempts = self.order.run + 1;
        (results.failed, results.failed_in) = (Some(failure), met_in);
        Setback::Spoilt
    }

    /// Each side that is due, with its case.
    fn open(&mut self, name: &CaseName) -> Attempted<Vec<(usize, OpenedCase)>> {
        let mut opened = Vec::new();
        for side in self.in_order() {
            let Some(place) = self.declared[side].iter().position(|it| it.name == *name) else {
                continue;
            };
            // A stranger's compiler may write other PTX than the author's did, so a re-run reads none.
            let reads_ptx = self.is_examined(side) && self.files[side].purpose.is_author();
            let declared = &self.declared[side][place];
            let own = declared
                .regime
                .resolve()
                .map_err(|error| Setback::Refused(side, error.about(name.whole())))?;
            let regime = self.files[side]
                .row
                .bench
                .regime
                .or(own)
                .unwrap_or_default();
            let results = self.files[side].cases.entry(name.clone()).or_default();
            (results.line, results.regime) = (declared.line, regime);
            if results.attempts > self.order.run {
                continue;
            }
            let is_for_oracle = self.order.for_oracle.is_some();
            let opening = json!({
                "side": side, "place": place, "reads_ptx": reads_ptx, "is_for_oracle": is_for_oracle
            });
            let case: Call<Option<OpenedCase>> = self.fork.call("open", opening);
            let case = case.map_err(|error| self.blame(name, side, error, None))?;
            opened.extend(case.map(|case| (side, case)));
            self.require_company(&Vec::from_iter(0..self.files.len()))?;
        }
        opened.sort_by_key(|(side, _)| *side);
        Ok(opened)
    }

    /// The oracle comes after the first run's timing, so that it also meets a callable that has
    /// learnt from it.
    fn is_examined(&self, side: usize) -> bool {
        self.order.run == 0 && self.order.glance.is_none() && !self.files[side].is_vouched_for
    }

    fn effort(&self, sides: usize) -> Effort {
        let shortest_warm_up = shortest_warm_up(self.files[0].workspace);
        let patience = sampling::CALLABLE_PATIENCE.max(2 * shortest_warm_up);
        match self.order.glance {
            Some(_) => Effort::at_a_glance(sides),
            None => Effort {
                versions: sides,
                // Pairs cancel most noise, so half as many tell more than a lone version's samples do.
                rounds: self
                    .order
                    .for_oracle
                    .map_or(SAMPLES / sides.min(2), |_| ORACLE_SAMPLES),
                fewest_rounds: sampling::FEWEST_ROUNDS,
                is_hurried: false,
                shortest_warm_up,
                longest_warm_up: patience,
                patience,
            },
        }
    }

    fn time(&mut self, name: &CaseName, opened: &[(usize, OpenedCase)]) -> Call<Vec<CallableRun>> {
        let is_checked = self.files[0].workspace.plan.has(Safeguard::FreshValues);
        let (effort, cases) = (
            self.effort(opened.len()),
            opened.iter().map(|it| (it.0, &it.1)),
        );
        let mut runs = Heat::gather(self.fork, cases, is_checked)?.time(&effort)?;
        for ((side, _), run) in opened.iter().zip(&mut runs) {
            if run.facts.on_gpu && opened.len() > 1 && self.order.run == 0 {
                run.code = code_of(self.fork, *side)?;
            }
        }
        if self.order.glance.is_none() && self.order.for_oracle.is_none() {
            for at in turns::order(opened.len(), self.order.run) {
                self.hold(name, opened[at].0, &mut runs[at])?;
            }
        }
        Ok(runs)
    }

    /// Adds its sequel to each arm of a run. Only the callable itself is probed.
    fn hold(&mut self, name: &CaseName, side: usize, run: &mut CallableRun) -> Call<()> {
        let (file, fork) = (&*self.files[side], &mut *self.fork);
        let CaseResults { regime, runs, .. } = &file.cases[name];
        if !sequel::is_due(
            file.workspace,
            file.purpose,
            *regime,
            self.order.run,
            file.is_only_compared,
        ) {
            return Ok(());
        }
        for (arm, burst) in run.sampled.times.iter().enumerate() {
            let earlier = runs.iter().filter_map(|it| it.sequels.get(arm));
            let driver = sequel::driver(
                file.workspace,
                earlier,
                burst,
                run.sampled.clock_mhz,
                SAMPLES,
            );
            if *regime == Regime::Burst && !(arm == 0 && driver.is_worth_a_probe()) {
                return Ok(());
            }
            run.sequels
                .push(driver.run(&mut HeldArm { fork, side, arm }, *regime)?);
        }
        let clock = run
            .sequels
            .first()
            .and_then(|it| it.deployment()?.clock_mhz);
        run.sampled.clock_mhz = clock.or(run.sampled.clock_mhz);
        fork.call("require_unchanged", json!({}))
    }

    /// Times a case in each version, and examines it.
    fn measure(&mut self, name: &CaseName, is_last: bool) -> Attempted<()> {
        let opened = self.open(name)?;
        let Some(&(newest, _)) = opened.last() else {
            return Ok(());
        };
        // A crash names no side. In a first answer, only the newest edit can have caused it.
        let suspect = if self.order.glance.is_some() {
            newest.min(1)
        } else {
            newest
        };
        let runs = self
            .time(name, &opened)
            .map_err(|error| self.blame(name, suspect, error, None))?;
        if is_last && self.order.spares > 0 && runs.iter().all(|it| it.facts.on_gpu) {
            let asked = self
                .fork
                .call::<()>("start_spares", json!({"count": self.order.spares}));
            asked.map_err(|error| self.blame(name, suspect, error, None))?;
        }
        let mut is_spoilt = false;
        for ((side, case), run) in opened.iter().zip(&runs) {
            if let Some(scope) = self.scope(*side, run)?.filter(|_| case.has_reference) {
                is_spoilt |= !self.examine(name, (*side, case), &scope, *side == newest)?;
            }
        }
        for ((side, _), run) in opened.iter().zip(runs) {
            let results = &mut self.files[*side].cases[name];
            results.runs.push(run);
            results.attempts = self.order.run + 1;
        }
        let disbanded = self.fork.call::<()>("disband", json!({}));
        match is_spoilt || disbanded.is_err() {
            true => Err(Setback::Spoilt),
            false => Ok(()),
        }
    }

    /// What the oracle is to try on a side, if anything.
    fn scope(&self, side: usize, run: &CallableRun) -> Result<Option<Scope>> {
        if let Some(order) = self.order.for_oracle {
            return Ok(Some(order.scope.clone()));
        }
        if self.is_examined(side) {
            return self.files[side].seeds().map(Scope::Seeds).map(Some);
        }
        if self.order.glance.is_some() {
            let is_unlike = run
                .gap
                .is_none_or(|it| matches!(it.likeness(), Likeness::Unlike(_)));
            return (side == 1 && is_unlike).then(on_fresh_values).transpose();
        }
        // Each run tunes afresh, and so may have timed a configuration that the oracle never met.
        Ok((!run.facts.tuned.is_empty()).then_some(Scope::Allclose))
    }

    /// Says whether it passed.
    fn examine(
        &mut self,
        name: &CaseName,
        (side, case): (usize, &OpenedCase),
        scope: &Scope,
        is_last: bool,
    ) -> Attempted<bool> {
        let is_recheck = *scope == Scope::Allclose && self.order.for_oracle.is_none();
        let (omitted, mut met_in) = (&self.files[side].workspace.plan.omitted, None);
        let start = Instant::now();
        let findings = CallableExaminee::new(self.fork, side, is_last).and_then(|mut examinee| {
            let findings = examinee.examine(scope, omitted, is_recheck);
            met_in = Some(examinee.case);
            findings
        });
        let mut findings = findings.map_err(|error| self.blame(name, side, error, met_in))?;
        findings.failure = findings.failure.or_else(|| missing_fence(&case.ptx));
        let (passed, file) = (findings.failure.is_none(), &mut self.files[side]);
        file.spent_once += start.elapsed();
        if !is_recheck || !passed {
            let shown = self.order.for_oracle.map_or(&*file.path, |it| it.shown);
            file.cases[name].judged = Some(file.examined(name).result(findings, scope, shown));
        }
        Ok(passed)
    }
}

/// The least that shows whether results which differ from the base's are right.
pub fn on_fresh_values() -> Result<Scope> {
    Ok(Scope::Replay(Case {
        seed: fresh_seeds(1)?[0] >> 8,
        ..Case::holding(Pattern::Ordinary)
    }))
}

/// Whether a fork can be used again after this failure.
pub fn is_harmless(failure: &CallFailure) -> bool {
    failure.kind == FailureKind::Exception
        && !failure.is_the_machines
        && failure.exit_code.is_none()
}

fn missing_fence(ptx: &[String]) -> Option<Counterexample> {
    let (kernel, missing) = ptx.iter().flat_map(|ptx| fences::missing(ptx)).next()?;
    let detail = format!(
        "in {kernel}, {missing}; signal with sem=\"acq_rel\", or give the Case allow_unfenced=True \
         if no other block reads it"
    );
    Some(Counterexample::unfenced(detail))
}
