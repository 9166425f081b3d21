//! One version's file of Python benches, with all that its runs gave.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::callable_numbers::{likeness, report_case};
use super::callable_run::CallableRun;
use crate::host::program::Observed;
use crate::host::python::{CallFailure, CaseName, Script, Server};
use crate::host::witness::with_cupti;
use crate::measure::oracle::{self, Case, Examined};
use crate::measure::{Purpose, Workspace};
use crate::model::oracle::OracleResult;
use crate::model::record::{Likeness, joined};
use crate::model::{
    CommandRow, Error, Failure, Kind, Number, NumberId, Record, Regime, Result, Safeguard,
};

const MOST_SEEDS: usize = 8;

#[derive(Default)]
pub struct CaseResults {
    pub line: u32,
    pub regime: Regime,
    pub runs: Vec<CallableRun>,
    /// How many runs have dealt with it, whatever came of them.
    pub attempts: usize,
    pub judged: Option<OracleResult>,
    /// An exception, a crash or a cheat.
    pub failed: Option<CallFailure>,
    /// The oracle's case that met it, if one did.
    pub failed_in: Option<Case>,
}

pub struct BenchFile<'a> {
    pub workspace: &'a Workspace<'a>,
    pub purpose: Purpose<'a>,
    pub row: CommandRow<'a>,
    /// The file's path from the repository's root.
    pub path: String,
    /// The process that its runs are forks of. That may be the base's.
    pub server: Option<Rc<Server>>,
    pub observed: Observed,
    pub cases: IndexMap<CaseName, CaseResults>,
    /// Whether it has been found unable to share a process with the others.
    pub keeps_apart: bool,
    /// Whether it has passed its oracle before, and so need not again.
    pub is_vouched_for: bool,
    pub is_only_compared: bool,
    /// The time of its imports and its oracle, which only the first run takes.
    pub spent_once: Duration,
}

impl<'a> BenchFile<'a> {
    /// There is none for a row that is a command.
    pub fn of(workspace: &'a Workspace, purpose: Purpose<'a>, row: CommandRow<'a>) -> Option<Self> {
        let path = workspace.plan.path(row.work.python.as_ref()?);
        Some(BenchFile {
            workspace,
            purpose,
            path: path.unwrap_or_default(),
            row,
            server: None,
            observed: Observed::default(),
            cases: IndexMap::new(),
            keeps_apart: false,
            is_vouched_for: false,
            is_only_compared: false,
            spent_once: Duration::ZERO,
        })
    }

    pub fn source(&self) -> &str {
        self.row.work.python.as_deref().unwrap_or_default()
    }

    pub fn script(&self) -> Script {
        Script {
            file: self.source().into(),
            folder: self.workspace.runner.folder.clone(),
            root: self.workspace.root.clone(),
            imports: self.workspace.imports_folder().into(),
        }
    }

    /// Starts its own server, which can reach these further folders.
    pub fn start_server(&self, folders: &[PathBuf]) -> Result<Rc<Server>> {
        let machine = self.workspace.machine;
        let (runner, line) = self.workspace.command(&self.row, 0)?;
        let runner = folders
            .iter()
            .fold(runner, |it, folder| it.writing_to(folder));
        Ok(Server::start(&with_cupti(machine, &runner), &line, machine.idle.share())?.into())
    }

    /// Whether the base's Python, with its variables, would be this one's too.
    pub fn can_join(&self, base: &BenchFile<'_>) -> bool {
        let setting = |it: &BenchFile<'_>| {
            let (plan, work) = (it.workspace.plan, it.row.work);
            let passed = Vec::from_iter(plan.passed_variables().cloned());
            let path = plan.settings.python_path.clone();
            let is_free =
                plan.has(Safeguard::SharedTurns) && work.image.is_none() && !it.keeps_apart;
            is_free.then(|| (it.row.env.clone(), passed, path, plan.folder.clone()))
        };
        self.row.name == base.row.name && setting(self).is_some() && setting(self) == setting(base)
    }

    pub fn id(&self, case: &CaseName, local: &str) -> NumberId {
        NumberId {
            bench: joined(&self.row.name, &case.bench),
            point: case.point.clone(),
            arm: None,
            local: local.into(),
        }
    }

    pub fn examined(&self, name: &CaseName) -> Examined {
        Examined {
            name: self.id(name, "").to_string(),
            replay_name: name.whole(),
            reference: format!("the reference in {}", self.source()),
            location: Some((self.path.clone(), self.cases[name].line)),
        }
    }

    /// A stranger replays the original's seeds, beside a fresh one.
    pub fn seeds(&self) -> Result<Vec<u32>> {
        let checks = self.purpose.original().map(|it| &it.record.correctness);
        let sealed = checks.into_iter().flatten().flat_map(|it| it.seeds.clone());
        let replayed = sealed.sorted().dedup().take(MOST_SEEDS);
        Ok(replayed.chain(oracle::fresh_seeds(1)?).collect())
    }

    pub fn not_imported(&self, detail: &str) -> Error {
        let other = error!("{} could not be imported", self.source()).note(detail);
        let lacking = self.workspace.lacking_package(detail, self.purpose);
        lacking.unwrap_or(other)
    }

    pub fn has_failed(&self) -> bool {
        let mut all = self.cases.values();
        all.any(|it| it.failed.is_some() || it.judged.iter().any(|it| it.failure.is_some()))
    }

    pub fn report(&self, record: &mut Record) -> Result<()> {
        let first = record.numbers.len();
        for (case, results) in &self.cases {
            let name = self.id(case, "").to_string();
            let location = (self.path.clone(), results.line);
            record.locations.insert(name.clone(), location);
            if let Some(verdict) = results.judged.clone() {
                oracle::add_verdict(self.id(case, "oracle"), verdict, record);
            }
            report_case(
                &|local| self.id(case, local),
                results.regime,
                &results.runs,
                record,
            )?;
            self.report_failure(name, results, record);
        }
        let label = self.row.label().to_string();
        for number in &mut record.numbers[first..] {
            number.benches = vec![label.clone()];
        }
        // Unless every case was held against the base's, the file's other numbers must speak too.
        let each = self
            .cases
            .values()
            .map(|it| likeness(&it.runs, it.judged.is_some()));
        let is_whole = each.clone().all(|it| it.is_some());
        let furthest = each.flatten().max();
        let furthest = furthest.filter(|it| is_whole || matches!(it, Likeness::Unlike(_)));
        record.likeness.extend(furthest.map(|it| (label, it)));
        let libraries = self.observed.libraries();
        record.conditions.libraries.extend(libraries);
        Ok(())
    }

    /// What a stranger's machine lacks breaks no promise.
    fn report_failure(&self, name: String, results: &CaseResults, record: &mut Record) {
        let Some(failed) = &results.failed else {
            return;
        };
        let mut said = match self.workspace.lacking_package(&failed.detail, self.purpose) {
            Some(lack) => format!("{}; {}", lack.message, lack.notes.join("; ")),
            None => failed.detail.clone(),
        };
        if let Some(case) = &results.failed_in {
            said += &format!(", in the oracle's case {case}");
        }
        let detail = self.workspace.privacy.scrub_text(&said);
        let Some(claims) = self.purpose.original().filter(|_| failed.is_the_machines) else {
            let kind = failed.kind;
            return record.failures.push(Failure { name, kind, detail });
        };
        let promises = claims.promises.iter();
        for promise in promises.filter(|it| it.name.starts_with(&format!("{name}."))) {
            record.numbers.retain(|number| number.name != promise.name);
            let lacking = Number::lacking(&promise.name, "", Kind::Value, &detail);
            record.numbers.push(lacking);
        }
    }
}
