//! The Python benches of a plan. Each file is imported once, and forked for every run.

use std::rc::Rc;
use std::time::Instant;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::callable_numbers::{Measured, report_case};
use super::{BenchRunner, TakesRuns};
use crate::host::program::Observed;
use crate::host::python::Server;
use crate::host::toolchain::fences;
use crate::host::witness::with_cupti;
use crate::measure::observers::Sight;
use crate::measure::{Purpose, Workspace, oracle};
use crate::model::oracle::{Flaw, OracleResult};
use crate::model::record::joined;
use crate::model::{
    CommandRow, Correctness, Error, Failure, FailureKind, Kind, Number, NumberId, Record, Result,
};

const SAMPLES: usize = 200;
/// The oracle alone times a case this often, since some cheats show only then.
const ORACLE_SAMPLES: usize = 20;
const MOST_SEEDS: usize = 8;
const OWN_CASE: &str = "own:own:0";

/// What the oracle is to try.
#[derive(Clone, Default, Serialize)]
pub struct Examining {
    pub seeds: Option<Vec<u32>>,
    pub case: Option<String>,
    /// Globs of the cases. With none, all are taken.
    pub benches: Vec<String>,
}

#[derive(Serialize)]
struct Request<'a> {
    env: [(&'static str, String); 1],
    timeout_s: f64,
    samples: usize,
    references_only: bool,
    #[serde(flatten)]
    examining: &'a Examining,
}

#[derive(Deserialize)]
struct Said {
    /// Absent for what is said of the whole file.
    row: Option<Case>,
    event: Event,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Case {
    bench: String,
    point: String,
    line: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Began(serde::de::IgnoredAny),
    Ended(serde::de::IgnoredAny),
    Refused(String),
    Measured(Measured),
    Judged(Judged),
    Failed(Failed),
}

#[derive(Clone, Deserialize)]
struct Failed {
    kind: FailureKind,
    detail: String,
    /// Whether it speaks of this machine, as a missing package or too little memory does.
    is_the_machines: bool,
    /// The oracle's case that met it, if one did.
    case: Option<String>,
}

#[derive(Deserialize)]
struct Judged {
    cases: usize,
    shapes: Vec<String>,
    values: Vec<String>,
    largest_error: f64,
    bound: String,
    undefined: usize,
    seconds: f64,
    failure: Option<Flaw>,
    /// Whether the reference could always be run in float64.
    is_float64: bool,
    /// The Triton kernels that were compiled for this case, if their blocks may signal each other.
    ptx: Vec<String>,
}

impl Judged {
    fn with_fences_checked(mut self) -> Judged {
        let mut found = self.ptx.iter().flat_map(|ptx| fences::missing(ptx));
        self.failure = self
            .failure
            .take()
            .or(found.next().map(|(kernel, missing)| Flaw {
                kind: FailureKind::MissingFence,
                case: OWN_CASE.into(),
                shrunk_from: None,
                detail: format!(
                    "in {kernel}, {missing}; signal with sem=\"acq_rel\", or give the Case \
                 allow_unfenced=True if no other block reads it"
                ),
                replay: String::new(),
            }));
        self
    }
}

#[derive(Default)]
struct Results {
    runs: Vec<Measured>,
    judged: Option<Judged>,
    failed: Option<Failed>,
}

struct File<'a> {
    row: CommandRow<'a>,
    server: Option<Rc<Server>>,
    observed: Observed,
    seeds: Vec<u32>,
    cases: IndexMap<Case, Results>,
}

pub struct Callables<'a> {
    workspace: &'a Workspace<'a>,
    purpose: Purpose<'a>,
    files: Vec<File<'a>>,
}

impl File<'_> {
    fn source(&self) -> &str {
        self.row.work.python.as_deref().unwrap_or_default()
    }

    fn id(&self, case: &Case, local: &str) -> NumberId {
        NumberId {
            bench: joined(&self.row.name, &case.bench),
            point: case.point.clone(),
            arm: None,
            local: local.into(),
        }
    }

    fn ask(
        &mut self,
        (workspace, purpose): (&Workspace<'_>, Purpose<'_>),
        request: &Request<'_>,
        tell: &mut dyn FnMut(Sight),
    ) -> Result<()> {
        let server = match &mut self.server {
            Some(server) => server,
            empty => {
                let (runner, line) = workspace.command(&self.row, 0)?;
                let runner = with_cupti(workspace.machine, &runner);
                empty.insert(Server::start(&runner, &line)?.into())
            }
        };
        self.observed.restart();
        let (all, printed): (Vec<Said>, _) = server.ask(request, &mut |root| {
            self.observed.look(root);
            let own_processes = None;
            tell(Sight::Running { own_processes });
        })?;
        workspace.log(
            self.row.label(),
            &format!("run {}", request.env[0].1),
            &printed,
        )?;
        for Said { row, event } in all {
            let results = row.map(|case| self.cases.entry(case).or_default());
            match (results, event) {
                (_, Event::Refused(text)) => {
                    let mut lines = text.lines();
                    let first = Error::new(lines.next().unwrap_or_default());
                    return Err(lines.fold(first, Error::note));
                }
                (None, Event::Failed(failed)) => {
                    let lacking = workspace.lacking_package(&failed.detail, purpose);
                    return Err(lacking.unwrap_or_else(|| {
                        error!("{} could not be imported", self.source()).note(failed.detail)
                    }));
                }
                (Some(results), Event::Measured(measured)) => results.runs.push(measured),
                (Some(results), Event::Judged(judged)) if purpose.is_author() => {
                    results.judged = Some(judged.with_fences_checked())
                }
                (Some(results), Event::Judged(judged)) => results.judged = Some(judged),
                (Some(results), Event::Failed(failed)) => results.failed = Some(failed),
                _ => {}
            }
        }
        Ok(())
    }

    /// What the oracle said of a case. `shown` is the path that replays it.
    fn verdict(&self, workspace: &Workspace<'_>, case: &Case, shown: &str) -> Option<OracleResult> {
        let (judged, name) = (
            self.cases[case].judged.as_ref()?,
            self.id(case, "").to_string(),
        );
        let failure = judged.failure.clone().map(|flaw| Flaw {
            replay: oracle::replay_command(
                shown,
                &format!("{}{}", case.bench, case.point),
                &flaw.case,
            ),
            ..flaw
        });
        let precision = if judged.is_float64 {
            "float64"
        } else {
            "its own precision, since it could not run in float64"
        };
        Some(OracleResult {
            check: Correctness {
                name: joined(&name, "oracle"),
                passed: failure.is_none(),
                reference: format!("the reference in {}, in {precision}", self.source()),
                rounds: self.seeds.len().max(1),
                shapes: judged.shapes.clone(),
                edge_cases: judged.values.clone(),
                largest_error: failure.is_none().then_some(judged.largest_error),
                bound: Some(judged.bound.clone()),
                seeds: self.seeds.clone(),
            },
            bench: name,
            cases: judged.cases,
            undefined: judged.undefined,
            seconds: judged.seconds,
            location: workspace.plan.path(self.source()).ok().zip(Some(case.line)),
            failure,
        })
    }
}

impl<'a> Callables<'a> {
    pub fn new(workspace: &'a Workspace<'a>, purpose: Purpose<'a>) -> Callables<'a> {
        let rows = workspace.plan.command_rows().into_iter();
        let files = rows
            .filter(|row| row.work.python.is_some())
            .map(|row| File {
                row,
                server: None,
                observed: Observed::default(),
                seeds: Vec::new(),
                cases: IndexMap::new(),
            });
        Callables {
            workspace,
            purpose,
            files: files.collect(),
        }
    }

    /// Holds each case that has a reference against it, and keeps no time.
    pub fn examine(mut self, examining: &Examining, shown: &str) -> Result<Vec<OracleResult>> {
        let mut verdicts = Vec::new();
        for file in &mut self.files {
            let request = Request {
                env: [("KERNELSEAL_RUN", "1".into())],
                timeout_s: file.row.bench.time_limit.as_secs_f64(),
                samples: ORACLE_SAMPLES,
                references_only: true,
                examining,
            };
            file.seeds = examining.seeds.clone().unwrap_or_default();
            file.ask((self.workspace, self.purpose), &request, &mut |_| {})?;
            for results in file.cases.values_mut() {
                let Some(failed) = results.failed.clone() else {
                    continue;
                };
                results.judged = Some(Judged {
                    cases: 1,
                    shapes: Vec::new(),
                    values: Vec::new(),
                    largest_error: 0.0,
                    bound: String::new(),
                    undefined: 0,
                    seconds: 0.0,
                    ptx: Vec::new(),
                    is_float64: true,
                    failure: Some(Flaw {
                        kind: failed.kind,
                        case: failed
                            .case
                            .or(examining.case.clone())
                            .unwrap_or(OWN_CASE.into()),
                        shrunk_from: None,
                        detail: failed.detail,
                        replay: String::new(),
                    }),
                });
            }
            let cases = file.cases.keys();
            verdicts.extend(cases.filter_map(|case| file.verdict(self.workspace, case, shown)));
        }
        Ok(verdicts)
    }

    /// A stranger replays the original's seeds, beside a fresh one.
    fn seeds(&self) -> Result<Vec<u32>> {
        let checks = self.purpose.original().map(|it| &it.record.correctness);
        let mut seeds: Vec<u32> = checks
            .into_iter()
            .flatten()
            .flat_map(|it| it.seeds.clone())
            .collect();
        seeds.sort();
        seeds.dedup();
        seeds.truncate(MOST_SEEDS);
        Ok([seeds, oracle::fresh_seeds(1)?].concat())
    }

    /// What a stranger's machine lacks breaks no promise.
    fn report_failure(&self, name: String, failed: &Failed, record: &mut Record) {
        let lacking = self.workspace.lacking_package(&failed.detail, self.purpose);
        let said = lacking.map_or(failed.detail.clone(), |it| {
            format!("{}; {}", it.message, it.notes.join("; "))
        });
        let case = failed
            .case
            .iter()
            .map(|case| format!(", in the oracle's case {case}"));
        let detail = self
            .workspace
            .privacy
            .scrub_text(&(said + &String::from_iter(case)));
        let Some(claims) = self.purpose.original().filter(|_| failed.is_the_machines) else {
            let kind = failed.kind;
            return record.failures.push(Failure { name, kind, detail });
        };
        let promises = claims.promises.iter();
        for promise in promises.filter(|it| it.name.starts_with(&format!("{name}."))) {
            record.numbers.retain(|number| number.name != promise.name);
            record.numbers.push(Number {
                unavailable: Some(detail.clone()),
                ..Number::valued(&promise.name, "", Kind::Value, Vec::new())
            });
        }
    }
}

impl TakesRuns for Callables<'_> {
    /// The oracle comes after the first run's timing, so that it also meets a callable that has
    /// learnt from it.
    fn run(&mut self, run: usize, tell: &mut dyn FnMut(Sight)) -> Result<()> {
        let examining = Examining {
            seeds: (run == 0).then(|| self.seeds()).transpose()?,
            ..Examining::default()
        };
        for file in &mut self.files {
            let request = Request {
                env: [("KERNELSEAL_RUN", (run + 1).to_string())],
                timeout_s: file.row.bench.time_limit.as_secs_f64(),
                samples: SAMPLES,
                references_only: false,
                examining: &examining,
            };
            file.seeds.extend(examining.seeds.iter().flatten());
            let start = Instant::now();
            file.ask((self.workspace, self.purpose), &request, tell)?;
            let latest = file.cases.values().filter_map(|it| it.runs.last());
            if let Some(mhz) = latest.filter_map(|it| it.clock_mhz).reduce(f64::min) {
                let row = file.row.label().into();
                tell(Sight::Clock { row, mhz });
                tell(Sight::ProgramUsedGpu);
            }
            tell(Sight::Ran {
                row: &file.row.name,
                observed: &file.observed,
                took: start.elapsed(),
                server: file.server.clone(),
            });
        }
        Ok(())
    }
}

impl BenchRunner for Callables<'_> {
    /// A bench's `build` is run with those of the commands.
    fn build(&mut self) -> Result<()> {
        let mut files = self.files.iter();
        files.try_for_each(|file| self.workspace.read(file.source()).map(drop))
    }

    fn has_failed(&self) -> bool {
        let mut all = self.files.iter().flat_map(|file| file.cases.values());
        all.any(|it| it.failed.is_some() || it.judged.iter().any(|it| it.failure.is_some()))
    }

    fn report(&mut self, record: &mut Record) -> Result<()> {
        for file in &self.files {
            let (first, path) = (
                record.numbers.len(),
                self.workspace.plan.path(file.source())?,
            );
            for (case, results) in &file.cases {
                let name = file.id(case, "").to_string();
                record
                    .locations
                    .insert(name.clone(), (path.clone(), case.line));
                if let Some(verdict) = file.verdict(self.workspace, case, &path) {
                    oracle::add_verdict(file.id(case, "oracle"), verdict, record);
                }
                report_case(&|local| file.id(case, local), &results.runs, record)?;
                if let Some(failed) = &results.failed {
                    self.report_failure(name, failed, record);
                }
            }
            for number in &mut record.numbers[first..] {
                number.benches = vec![file.row.label().into()];
            }
            record
                .conditions
                .libraries
                .extend(file.observed.libraries());
        }
        Ok(())
    }
}
