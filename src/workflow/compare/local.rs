//! Measures versions in turn on this machine, and seals the result.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::version::Version;
use crate::host::files::Destination;
use crate::host::machine::Machine;
use crate::host::process::{Sandbox, interrupt};
use crate::host::progress;
use crate::judge::{self, paired::Contest, paired::Direction, paired::Question};
use crate::measure::{self, Export, Keep, Purpose, Subject, UntilClear, Workspace};
use crate::model::plan::Against;
use crate::model::{Class, Error, Exit, Kind, Record, Result, nearest, some_of};
use crate::seal::bundle::Contents;
use crate::seal::certificate::Lineage;
use crate::seal::keys::{Home, Signer};
use crate::seal::source;
use crate::workflow::freeze::{self, tuning};
use crate::workflow::ratios;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub question: Question,
    /// Exactly this many a side.
    pub runs: Option<usize>,
    /// The time for the runs of one comparison.
    pub budget: Option<Duration>,
    /// Whether to pass over what the cache holds.
    pub fresh: bool,
    pub sandbox: bool,
    pub device: Option<String>,
    /// Files that may be the manifest's pinned inputs.
    pub inputs: Vec<PathBuf>,
    /// The largest input that may be fetched, if the user has agreed to any.
    pub fetch_limit: Option<u64>,
}

pub struct Sealing<'a> {
    pub signer: &'a Signer,
    pub destination: &'a Destination,
}

/// A finished comparison, and whether the bundle that was asked for was written.
pub struct Compared {
    pub contest: Contest,
    pub sealed: Option<Result<()>>,
}

fn export<'a>(
    version: &'a Version,
    machine: &'a Machine,
    options: &Options,
) -> Result<Workspace<'a>> {
    let confine = || Sandbox::new(Home::locate()?.secret_paths(None));
    let around = source::checkout_here();
    let export = Export {
        source: version.source()?,
        commit: &version.commit,
        checkout: version.checkout().or(around.as_deref()),
        pinned: &source::locate_or_fetch(
            &version.plan,
            &version.folder(),
            &options.inputs,
            options.fetch_limit,
        )?,
        sandbox: options.sandbox.then(confine).transpose()?,
        keep: match options.fresh {
            true => Keep::Afresh(&version.content),
            false => Keep::Reusing(&version.content),
        },
    };
    let workspace = Workspace::export(&version.plan, machine, export)?;
    if let Some(checkout) = version.checkout() {
        freeze::refuse_links(version.source()?, &workspace.root, checkout)?;
    }
    Ok(workspace)
}

fn judge(versions: &[&Version], records: &[Result<Record>], question: &Question) -> Contest {
    let mut records = records.to_vec();
    for (version, record) in versions.iter().zip(&mut records) {
        let iteration = record.iter_mut().filter(|_| version.is_iteration);
        iteration.for_each(tuning::anonymise);
    }
    let nothing = Record::default();
    let mut sides = versions.iter().zip(&records).map(|(version, record)| {
        let record = record.as_ref().map_err(Error::clone);
        (version.revision.clone(), record)
    });
    let base = sides
        .next()
        .map(|(it, record)| (it, record.unwrap_or(&nothing)));
    let base = base.unwrap_or((Default::default(), &nothing));
    Contest::judge(base, sides.collect(), question)
}

/// The base comes first. If it cannot be built or run, that is the error. A candidate's is part of
/// the result. With `sealing`, the best candidate is sealed against the base.
pub fn compare_and_seal(
    versions: &[&Version],
    machine: &Machine,
    options: &Options,
    sealing: Option<&Sealing<'_>>,
) -> Result<Compared> {
    if let Some(loose) = versions.iter().find(|it| it.revision.commit.is_none())
        && sealing.is_some()
    {
        return Err(error!(
            "{} has changes that are not committed",
            loose.revision.subject
        )
        .note("a bundle holds commits; commit or ignore them, or leave out -o"));
    }
    for version in versions.iter().filter(|_| sealing.is_some()) {
        version.plan.require_no_secret()?;
    }
    interrupt::catch();
    let about = |version: &Version, error: Error| error.about(&version.revision.subject);
    let exported = versions
        .iter()
        .map(|version| export(version, machine, options).map_err(|error| about(version, error)));
    let workspaces = exported.collect::<Result<Vec<_>>>()?;
    let mut subjects: Vec<Subject<'_>> = (workspaces.iter().zip(versions))
        .map(|(it, version)| Subject::new(it, Some(version.commit.clone()), Purpose::Author, None))
        .collect();
    let mut rule = UntilClear {
        judge: &|records| judge(versions, records, &options.question),
        budget: options.budget,
        runs: options.runs,
        // A rank needs every number in each run, and a sealed ratio's band gains from them all.
        spares_settled: versions.len() == 2 && sealing.is_none(),
    };
    let measured = measure::in_turn(machine, &mut Vec::from_iter(&mut subjects), &mut rule);
    let mut records = measured.map_err(|error| workspaces[0].keep_logs(error))?;
    for ((record, workspace), version) in records.iter_mut().zip(&workspaces).zip(versions) {
        if let Err(error) = record {
            *error = workspace.keep_logs(about(version, error.clone()));
        }
    }
    let base = records[0].as_ref().map_err(Error::clone)?;
    let mut contest = judge(versions, &records, &options.question);
    require_numbers(&contest, &records, &options.question)?;
    let disturbances = Vec::from_iter(contest.disturbances());
    contest.notes.extend(disturbances);
    contest.notes.extend(base.notes.iter().cloned());

    let sealed = sealing.map(|sealing| {
        let best = &contest.pairings[0];
        let is_best = |at: &usize| versions[*at].revision == best.revision;
        let at = (1..versions.len()).find(is_best).unwrap_or(1);
        let compared = best
            .numbers
            .iter()
            .filter(|it| it.outcome != Direction::Unjudged);
        if best.standing() > 0 {
            let refusal = Error::new("nothing was sealed")
                .note("the ratio of a failed run, or of other work, is worth nothing");
            let exit = Exit::Undecided;
            return Err(Error { exit, ..refusal });
        }
        let against = Against {
            commit: versions[0].commit.clone(),
            label: format!(
                "{} ({})",
                versions[0].revision.subject,
                &versions[0].commit[..7]
            ),
            numbers: compared.map(|number| number.name.clone()).collect(),
            plan: subjects[0].sealable()?.plan,
        };
        let mut record =
            ratios::record(&against, base, records[at].as_ref().map_err(Error::clone)?)?;
        for speedup in record
            .speedups
            .iter_mut()
            .filter(|it| it.before_label == against.label)
        {
            let outcome = best.number(&speedup.after).map(|number| number.outcome);
            speedup.is_decided = matches!(outcome, Some(Direction::Faster | Direction::Slower));
        }
        let accepted = best.accepted.iter();
        record
            .caveats
            .extend(accepted.map(|it| format!("Accepted as the same work: {it}")));
        let [theirs, ours] = [versions[0].source()?, versions[at].source()?];
        let other = (theirs.sha256 != ours.sha256).then_some(theirs);
        let mut sealable = subjects[at].sealable()?;
        sealable
            .attachments
            .extend(ratios::attachments(&workspaces[0], other)?);
        sealable.plan.against = Some(Box::new(against));
        sealable.plan.settings.runs = record.runs.len();
        let promises = judge::promises(&record);
        let mut speedups = promises.iter().filter(|it| it.kind == Kind::Ratio);
        if speedups.all(|promise| promise.class == Class::NotPromised) {
            progress::warn("every ratio is too noisy to promise, so no re-run can reproduce it");
        }
        let contents = Contents {
            record: &record,
            promises,
            plan: &sealable.plan,
            source: ours,
            attachments: sealable.attachments,
            lineage: Lineage::default(),
        };
        contents.seal(sealing.signer, sealing.destination).map(drop)
    });
    Ok(Compared { contest, sealed })
}

/// A glob that fits nothing is a mistake, and must not pass for a comparison.
fn require_numbers(contest: &Contest, records: &[Result<Record>], asked: &Question) -> Result<()> {
    let ran = |it: &judge::paired::Pairing| it.error.is_none() && it.failures.is_empty();
    let mut pairings = contest.pairings.iter();
    let base_ran = records[0].as_ref().is_ok_and(|it| it.failures.is_empty());
    if !base_ran || pairings.any(|it| !ran(it) || !it.numbers.is_empty()) {
        return Ok(());
    }
    let numbers = records.iter().flatten().take(1).flat_map(|it| &it.numbers);
    let timings = numbers.filter(|number| number.kind.is_timing());
    let names: Vec<&str> = timings.map(|number| number.name.as_str()).collect();
    let error = match asked.numbers.first() {
        None if names.is_empty() => {
            return Err(Error::new("there is no time or rate to compare")
                .note("print lines such as `time: 5.02 ms`"));
        }
        None => Error::new("there is no central time or rate to compare; name one with --number"),
        Some(glob) => error!("--number {glob} matches no time or rate"),
    };
    let near = asked
        .numbers
        .first()
        .and_then(|it| nearest(it, names.iter().copied()));
    Err(error.note(
        near.map_or(format!("there are {}", some_of(&names)), |near| {
            format!("did you mean {near}?")
        }),
    ))
}
