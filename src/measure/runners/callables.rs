//! The Python benches of a plan. Each file is imported once, and forked for every run.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::bench_file::BenchFile;
use super::callable_turns::{OracleOrder, RunOrder, Setback, Sitting, is_harmless};
use super::runner::{BenchRunner, Manner, Tell};
use crate::host::gpu::MOST_AHEAD;
use crate::host::python::{DeclaredCase, Fork, Server};
use crate::measure::observers::Sight;
use crate::measure::oracle::{Case, Counterexample, Findings, Scope};
use crate::measure::residents::ResidentPython;
use crate::measure::{Purpose, Workspace};
use crate::model::oracle::OracleResult;
use crate::model::{Record, Regime, Result, Safeguard, turns};
use serde_json::json;

/// Compilers keep some of what each edit gave them, so a fork that stays is renewed after this many.
const EDITS_PER_FORK: usize = 50;

pub struct Callables<'a> {
    files: Vec<BenchFile<'a>>,
    manner: Manner,
    /// This many more runs are likely, the next one included.
    expected: usize,
}

/// Is told what was seen, with the place of the version that it is of.
type TellEach<'t> = &'t mut dyn FnMut(usize, &Sight);

/// Takes one run of these versions of a file, in forks of one server. It returns what kept it from
/// finishing, and the first version's cases.
fn sit(
    files: &mut [&mut BenchFile<'_>],
    server: &Rc<Server>,
    order: RunOrder<'_>,
    tell: TellEach<'_>,
) -> Result<(Option<Setback>, Vec<DeclaredCase>)> {
    let (start, count, mut observed) = (Instant::now(), files.len(), files[0].observed.clone());
    observed.hid_the_gpu = files[0].workspace.hides_the_gpu(files[0].row.work);
    // Every run loads the same, and a look at all the waiting forks holds up the next request.
    let is_first = observed.code.is_empty();
    let observed = RefCell::new(observed);
    let mut tick = |root| {
        if order.glance.is_none() {
            if is_first {
                observed.borrow_mut().look(root);
            }
            let own_processes = None;
            (0..count).for_each(|at| tell(at, &Sight::Running { own_processes }));
        }
    };
    let (mut fork, declared, setback);
    fork = Fork::of(server, &mut tick);
    loop {
        let mut sitting = Sitting {
            files: files.iter_mut().map(|it| &mut **it).collect(),
            fork: &mut fork,
            order,
            declared: Vec::new(),
        };
        let (outcome, cases) = (sitting.sit().err(), sitting.declared.swap_remove(0));
        if order.glance.is_none() {
            if let Some(root) = server.root().filter(|_| is_first) {
                observed.borrow_mut().look_now(root);
            }
            let (heading, printed) = (format!("run {}", order.run + 1), fork.end()?);
            for file in files.iter() {
                file.workspace.log(file.row.label(), &heading, &printed)?;
            }
        }
        if order.glance.is_some() || !matches!(outcome, Some(Setback::Spoilt)) {
            (setback, declared) = (outcome, cases);
            break;
        }
    }
    for (at, file) in files.iter_mut().enumerate().filter(|_| setback.is_none()) {
        file.observed.clone_from(&observed.borrow());
        let latest = file.cases.values().filter_map(|it| it.runs.last());
        if let Some(mhz) = latest
            .filter_map(|it| it.sampled.clock_mhz)
            .reduce(f64::min)
        {
            let row = file.row.label().into();
            tell(at, &Sight::Clock { row, mhz });
            // One process's yardsticks speak for all that shared it.
            if at == 0 {
                tell(at, &Sight::ProgramUsedGpu);
            }
        }
        let ran = Sight::Ran {
            row: &file.row.name,
            observed: &file.observed,
            took: start.elapsed(),
            fork: Some((server.clone(), file.script())),
        };
        tell(at, &ran);
    }
    Ok((setback, declared))
}

fn run_alone(file: &mut BenchFile<'_>, order: RunOrder<'_>, tell: Tell<'_>) -> Result<()> {
    let server = match &file.server {
        Some(server) => server.clone(),
        None => file.server.insert(file.start_server(&[])?).clone(),
    };
    match sit(&mut [file], &server, order, &mut |_, sight| {
        tell(sight.clone())
    })?
    .0
    {
        Some(Setback::Refused(_, error)) => Err(error),
        _ => Ok(()),
    }
}

/// Says whether the versions could share the run. What they could not is left for each alone.
fn run_together(files: &mut [&mut BenchFile], order: RunOrder, tell: TellEach) -> Result<bool> {
    if files.len() < 2 || !files.iter().all(|it| it.can_join(files[0])) {
        return Ok(false);
    }
    if files[0].server.is_none() {
        let scripts = files[1..].iter().map(|it| it.script());
        let folders = Vec::from_iter(scripts.flat_map(|it| [it.root, it.imports]));
        files[0].server = Some(files[0].start_server(&folders)?);
    }
    for file in &files[1..] {
        file.workspace.runs_with_the_base.set(true);
    }
    let server = files[0]
        .server
        .clone()
        .ok_or_else(|| error!("Python was lost"))?;
    Ok(sit(files, &server, order, tell)?.0.is_none())
}

/// A first answer, from the fork that stays. Where the versions cannot share it, they get no run.
fn glance(files: &mut [&mut BenchFile<'_>]) -> Result<Option<(usize, crate::model::Error)>> {
    let (residents, name) = (&files[0].workspace.residents, files[0].row.name.clone());
    if !files.iter().all(|it| it.can_join(files[0])) {
        residents.cannot_answer.set(true);
        return Ok(None);
    }
    let ask = |server: &Server, method| {
        let answer = Fork::of(server, &mut |_| {}).call::<Option<bool>>(method, json!({}));
        answer.ok().map(Option::unwrap_or_default)
    };
    let known = residents.pythons.borrow_mut().remove(&name);
    let is_current =
        |it: &ResidentPython| !it.server.has_fork() || ask(&it.server, "is_stale") == Some(false);
    let mut resident = match known.filter(is_current).filter(|it| !it.server.has_ended()) {
        Some(resident) => resident,
        None => ResidentPython {
            server: files[0].start_server(&[])?,
            declared: Vec::new(),
            edits: 0,
        },
    };
    let order = RunOrder {
        glance: Some(&resident.declared),
        ..RunOrder::default()
    };
    let (setback, declared) = sit(files, &resident.server, order, &mut |_, _| {})?;
    (resident.declared, resident.edits) = (declared, resident.edits + 1);
    let mut failures = files
        .iter()
        .flat_map(|it| it.cases.values())
        .flat_map(|it| &it.failed);
    let is_crowded = matches!(setback, Some(Setback::Crowded));
    let is_sound = !is_crowded && resident.edits < EDITS_PER_FORK && failures.all(is_harmless);
    // What an edit that failed has set in the process would otherwise stay for the next.
    let is_clean = || {
        let marks = json!({"sides": Vec::from_iter(0..files.len())});
        let marks = Fork::of(&resident.server, &mut |_| {}).call("marks", marks);
        marks.is_ok_and(|it: Vec<Option<Vec<String>>>| it.iter().all(|own| *own == it[0]))
    };
    let stays = is_sound && resident.server.has_fork() && (setback.is_none() || is_clean());
    let mut cases = files.iter().flat_map(|it| it.cases.values());
    if is_crowded || cases.any(|it| it.regime != Regime::Burst) {
        residents.cannot_answer.set(true);
    }
    residents
        .needs_rest
        .borrow_mut()
        .push((resident.server.clone(), stays));
    if !stays {
        resident.edits = 0;
    }
    let on_gpu = files[0]
        .cases
        .values()
        .flat_map(|it| &it.runs)
        .any(|it| it.facts.on_gpu);
    resident.server.idle.set(usize::from(on_gpu));
    residents.pythons.borrow_mut().insert(name, resident);
    Ok(match setback {
        Some(Setback::Refused(side, error)) => Some((side, error)),
        _ => None,
    })
}

impl<'a> Callables<'a> {
    pub fn new(workspace: &'a Workspace<'a>, purpose: Purpose<'a>) -> Callables<'a> {
        let rows = workspace.plan.command_rows().into_iter();
        Callables {
            files: Vec::from_iter(rows.filter_map(|row| BenchFile::of(workspace, purpose, row))),
            manner: Manner::default(),
            expected: 0,
        }
    }

    /// Holds each case that has a reference against it, and keeps no time. `only` are globs.
    pub fn examine(self, scope: &Scope, only: &[String], shown: &str) -> Result<Vec<OracleResult>> {
        let order = RunOrder {
            for_oracle: Some(OracleOrder { scope, only, shown }),
            ..RunOrder::default()
        };
        let mut verdicts = Vec::new();
        for mut file in self.files {
            run_alone(&mut file, order, &mut |_| {})?;
            for (name, results) in &file.cases {
                let Some(failure) = results.failed.clone() else {
                    verdicts.extend(results.judged.clone());
                    continue;
                };
                let case = results.failed_in.clone().unwrap_or_else(Case::own);
                let findings =
                    Findings::of(Counterexample::new(&case, failure.kind, failure.detail));
                verdicts.push(file.examined(name).result(findings, scope, shown));
            }
        }
        Ok(verdicts)
    }

    /// The part of the first run that no other repeats.
    pub fn spent_once(&self) -> Duration {
        self.files.iter().map(|it| it.spent_once).sum()
    }

    /// Contexts wait only beside their own file's runs, since another bench may need the memory.
    fn order(&mut self, run: usize) -> RunOrder<'static> {
        self.expected = self.expected.saturating_sub(1);
        let may_overlap = self.files.first().is_some_and(|file| {
            let (plan, machine) = (file.workspace.plan, file.workspace.machine);
            let has_room = machine.gpu.as_ref().is_ok_and(|it| it.can_hold_waiting(0));
            let is_alone = plan.rows().len() == 1 && file.row.work.image.is_none();
            has_room && is_alone && plan.has(Safeguard::OverlappedStarts)
        });
        let is_first_of_many = self
            .files
            .iter()
            .flat_map(|it| &it.server)
            .all(|it| it.spares() == 0);
        RunOrder {
            run,
            spares: usize::from(may_overlap && is_first_of_many) * self.expected.min(MOST_AHEAD),
            ..RunOrder::default()
        }
    }
}

impl BenchRunner for Callables<'_> {
    fn set_manner(&mut self, manner: Manner) {
        self.manner = manner;
        for file in &mut self.files {
            file.is_vouched_for = manner.is_vouched_for;
            file.is_only_compared = manner.is_only_compared;
        }
    }

    /// A bench's `build` is run with those of the commands.
    fn build(&mut self) -> Result<()> {
        let mut files = self.files.iter();
        files.try_for_each(|file| file.workspace.read(file.source()).map(drop))
    }

    fn expect(versions: &mut [&mut Self], runs: usize) -> Result<()> {
        versions.iter_mut().for_each(|it| it.expected = runs);
        Ok(())
    }

    /// Files of one name take turns sample by sample where they can share a process, and otherwise
    /// run by run.
    fn run_in_turn(
        versions: &mut [&mut Self],
        run: usize,
        tell: TellEach,
    ) -> Result<Vec<Result<()>>> {
        let (order, is_a_glance) = (versions[0].order(run), versions[0].manner.is_a_glance);
        let mut outcomes = vec![Ok(()); versions.len()];
        let most = versions.iter().map(|it| it.files.len()).max().unwrap_or(0);
        for place in 0..most {
            let each = versions
                .iter_mut()
                .enumerate()
                .filter(|(at, _)| outcomes[*at].is_ok());
            let each = each.filter_map(|(at, it)| Some((at, it.files.get_mut(place)?)));
            let (sides, mut files): (Vec<_>, Vec<_>) = each.unzip();
            if is_a_glance && sides.first() == Some(&0) {
                if let Some((at, error)) = glance(&mut files)? {
                    outcomes[sides[at]] = Err(error);
                }
            } else if !run_together(&mut files, order, &mut |at, it| tell(sides[at], it))? {
                let spares = if files.len() == 1 && sides == [0] {
                    order.spares
                } else {
                    0
                };
                for at in turns::order(files.len(), run) {
                    let (order, side) = (RunOrder { spares, ..order }, sides[at]);
                    outcomes[side] = run_alone(files[at], order, &mut |it| tell(side, &it));
                }
            }
        }
        Ok(outcomes)
    }

    fn has_failed(&self) -> bool {
        self.files.iter().any(BenchFile::has_failed)
    }

    fn report(&mut self, record: &mut Record) -> Result<()> {
        self.files.iter().try_for_each(|file| file.report(record))
    }
}
