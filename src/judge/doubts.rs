//! Reasons not to say "reproduced" although no promise broke. They hold under every rule.

use schemars::JsonSchema;
use serde::Serialize;

use super::ranges::{count_is_far, range_of_runs};
use super::sides::Sides;
use super::work::{KernelChange, LineChange};
use super::{JudgedNumber, Outcome, Topic, percent};
use crate::model::record::{Claims, Class, Excess, Kind, Number, Promise, Record, Timer};
use crate::model::{stats, units};

/// A watched timing is far from the original at this factor, or at its square on another CPU.
const FAR: f64 = 2.0;
/// A main timing that was too noisy to promise is far at this factor, if it is worse in every run.
const WORSE_THROUGHOUT: f64 = 1.25;
/// By chance, each of this many runs is worse than each of as many others once in 252 times.
const RUNS_TO_SEPARATE: usize = 5;
/// An error or a loss that wanders between runs is far from the original at this factor above it.
const FAR_WORSE: f64 = 10.0;
/// Samples are far fewer below this share of the original's, unless there are still plenty.
const FAR_FEWER: f64 = 0.25;
const PLENTY: f64 = 30.0;
/// A program is not reproduced with less of its GPU's time judged than this.
pub const LEAST_COVERAGE: f64 = 0.9;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Doubt {
    OutputChanged(LineChange),
    /// The traces differ, and nothing explains it.
    KernelsChanged {
        bench: String,
        change: KernelChange,
    },
    NoKernels {
        bench: String,
    },
    /// The re-run printed a committed result file that it did not write.
    OldResult {
        file: String,
    },
    OtherImage {
        detail: String,
    },
    /// A server was started otherwise, or read another model.
    OtherServer {
        detail: String,
    },
    /// A server or a container that kernelseal could not see did some of the work.
    Unsealed {
        detail: String,
    },
    /// A number that is not promised lies far from all that the original saw.
    FarOff {
        number: String,
        factor: f64,
    },
    /// A sealed comparison's ratio kept its band, and is now on the other side of one.
    GainLost {
        number: String,
    },
    OneRun {
        original: usize,
    },
    FewerSamples {
        number: String,
        original: usize,
        rerun: usize,
    },
    NoTimingJudged,
    /// Only this share of a row's time on the GPU was judged.
    LowCoverage {
        bench: String,
        judged: f64,
    },
}

impl Doubt {
    /// The bench whose work may have changed, so that its timings do not hold.
    pub fn bench(&self) -> Option<&str> {
        match self {
            Doubt::OutputChanged(change) => Some(&change.bench),
            Doubt::KernelsChanged { bench, .. } | Doubt::NoKernels { bench } => Some(bench),
            _ => None,
        }
    }

    /// A few words for a headline.
    pub fn summary(&self) -> &'static str {
        match self {
            Doubt::OutputChanged(_) => "the output changed",
            Doubt::KernelsChanged {
                change: KernelChange::Bytes { .. },
                ..
            } => "the copies changed",
            Doubt::KernelsChanged { .. } => "the kernels changed",
            Doubt::NoKernels { .. } => "no kernel ran",
            Doubt::OldResult { .. } => "an old result was printed",
            Doubt::OtherImage { .. } => "another image ran",
            Doubt::OtherServer { .. } => "another server or model ran",
            Doubt::Unsealed { .. } => "some work is not sealed",
            Doubt::FarOff { .. } => "an unpromised number moved far",
            Doubt::GainLost { .. } => "the faster side is no longer faster",
            Doubt::OneRun { .. } => "one run is too few",
            Doubt::FewerSamples { .. } => "too few samples",
            Doubt::NoTimingJudged => "no timing was judged",
            Doubt::LowCoverage { .. } => "too little was judged",
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Doubt::OutputChanged(change) => change.describe(),
            Doubt::KernelsChanged { bench, change } => {
                format!("{bench} did other work on the GPU: {change}")
            }
            Doubt::NoKernels { bench } => {
                format!("{bench} launched no kernel, so it may have fallen back to the CPU")
            }
            Doubt::OldResult { file } => format!(
                "the re-run printed {file} and did not write it, so its numbers may be old ones; \
                 measure them afresh"
            ),
            Doubt::OtherImage { detail }
            | Doubt::OtherServer { detail }
            | Doubt::Unsealed { detail } => detail.clone(),
            Doubt::FarOff { number, factor } => format!(
                "{number} is not promised, but is {factor:.2} times the original's, far outside \
                 all that its runs gave"
            ),
            Doubt::GainLost { number } => format!(
                "{number} is within its band, but the side that was faster is not faster here"
            ),
            Doubt::OneRun { original } => {
                format!("the re-run is one run, and the original took {original}; take more")
            }
            Doubt::FewerSamples {
                number,
                original,
                rerun,
            } => format!(
                "a run of {number} has {rerun} sample(s), and the original's had {original}"
            ),
            Doubt::LowCoverage { bench, judged } => format!(
                "only {} of the GPU's time in {bench} was judged, and it takes {}; its author can \
                 steady the rest, or give it a `band`",
                percent(*judged),
                percent(LEAST_COVERAGE)
            ),
            Doubt::NoTimingJudged => {
                "timings were taken and none is promised, so the speed was not checked".into()
            }
        }
    }
}

/// The least and the most that a run gave, for a central timing or an error that kernelseal itself
/// left unpromised.
pub fn watched(promise: &Promise, number: &Number) -> Option<[f64; 2]> {
    let is_central = number.watched || number.class != Some(Class::NotPromised);
    let is_watched = number.watched || (promise.kind.is_timing() && is_central);
    (promise.class == Class::NotPromised && is_watched)
        .then(|| range_of_runs(number))
        .flatten()
}

/// The samples that a run has, or that its summary stands for.
fn samples_in_a_run(number: &Number) -> f64 {
    let held = stats::median_of(number.runs.iter().map(|run| run.len() as f64));
    let stated = number.summary.and_then(|summary| summary.n);
    stated.map_or(held, |count| count.max(held))
}

/// What makes the re-run's timings too weak to rest a verdict on. `rows` follow the promises.
pub fn about_timings(
    claims: Claims<'_>,
    rerun: &Record,
    sides: &Sides<'_>,
    rows: &[JudgedNumber],
) -> Vec<Doubt> {
    let [before, after] = [claims.record, rerun].map(Record::numbers_by_name);
    let mut doubts = Vec::new();
    for (promise, row) in claims.promises.iter().zip(rows) {
        let number = promise.name.clone();
        let throughout = || worse_throughout(claims, promise, row, after.get(&*number)?, sides);
        if let Some(factor) = far_off(promise, row, sides).or_else(throughout) {
            doubts.push(Doubt::FarOff { number, factor });
            continue;
        }
        let has_held = promise.kind.is_timing() && row.outcome == Outcome::Held;
        let Some(new) = after.get(&*number).filter(|_| has_held) else {
            continue;
        };
        let has_turned = |(was, is): (f64, f64)| (was - 1.0) * (is - 1.0) <= 0.0;
        let mut decided = claims.record.speedups.iter().filter(|it| it.is_decided);
        if row.figures().is_some_and(has_turned) && decided.any(|it| it.name == number) {
            let number = number.clone();
            doubts.push(Doubt::GainLost { number });
        }
        let had = before.get(&*number).map_or(0.0, |it| samples_in_a_run(it));
        let has = samples_in_a_run(new);
        if promise.runs > 1 && new.runs.len() == 1 {
            let original = promise.runs;
            if !doubts.contains(&Doubt::OneRun { original }) {
                doubts.push(Doubt::OneRun { original });
            }
        } else if has < FAR_FEWER * had && has < PLENTY && new.timer != Timer::Traced {
            let (original, rerun) = (had as usize, has as usize);
            doubts.push(Doubt::FewerSamples {
                number,
                original,
                rerun,
            });
        }
    }
    let judged = claims.promises.iter().zip(rows);
    let mut timings = Vec::from_iter(
        judged.filter(|(it, _)| it.kind.is_timing() && it.timer != Some(Timer::Metered)),
    );
    // A bound that we gave a tail is too wide to speak for the speed, unless there is nothing else.
    let is_our_bound = |it: &Promise| {
        it.ceiling
            .is_some_and(|it| it.broken_by != Excess::AnySample)
    };
    if timings
        .iter()
        .any(|(it, _)| it.kind != Kind::Ratio && !is_our_bound(it))
    {
        timings.retain(|(it, _)| !is_our_bound(it));
    }
    let mut timings = timings.into_iter();
    // A temperature or a share alone is no timing that was taken.
    let were_taken = timings.clone().any(|(it, _)| it.kind != Kind::Ratio);
    if were_taken && timings.all(|(_, row)| row.outcome == Outcome::Unjudged) {
        doubts.push(Doubt::NoTimingJudged);
    }
    doubts
}

/// How many times the original's a watched number is, if it is far from all that the original saw.
fn far_off(promise: &Promise, row: &JudgedNumber, sides: &Sides<'_>) -> Option<f64> {
    let ([least, most], is) = promise.watched.zip(row.rerun.as_ref()?.as_f64())?;
    if promise.kind == Kind::Value {
        return count_is_far([least, most], is).then(|| is / most.max(1.0));
    }
    let is_far = if promise.kind.is_timing() {
        let has_other_cpu = sides.differs(Topic::Cpu).is_some();
        let far = if has_other_cpu { FAR * FAR } else { FAR };
        is_comparable(promise, row, sides) && (is > most * far || (least > 0.0 && is < least / far))
    } else {
        is > FAR_WORSE * most
    };
    let was = row.figures().map(|it| it.0).filter(|was| *was > 0.0);
    (is_far && most > 0.0).then(|| is / was.unwrap_or(most))
}

fn is_comparable(promise: &Promise, row: &JudgedNumber, sides: &Sides<'_>) -> bool {
    row.outcome == Outcome::Unjudged && !sides.differences.iter().any(|it| it.blocks(promise))
}

/// Whether no promise of its bench speaks for as much as this timing does: no time on the GPU, no
/// longer time beside a time, and no rate beside a rate.
fn is_the_main_timing(claims: Claims<'_>, promise: &Promise) -> bool {
    let outweighs = |other: &Promise| match promise.kind {
        _ if other.timer == Some(Timer::Traced) => true,
        Kind::Time => {
            let factor = units::factor(&other.unit, &promise.unit);
            other.figure().zip(factor).map(|(it, by)| it * by) >= promise.figure()
        }
        kind => other.kind == kind,
    };
    let kept = claims.promises.iter();
    let mut kept =
        kept.filter(|it| it.class == Class::WithinNoise && it.benches == promise.benches);
    matches!(promise.kind, Kind::Time | Kind::Rate) && !kept.any(outweighs)
}

/// The same for a main timing that was meant to be promised, and was not steady enough.
fn worse_throughout(
    claims: Claims<'_>,
    promise: &Promise,
    row: &JudgedNumber,
    rerun: &Number,
    sides: &Sides<'_>,
) -> Option<f64> {
    let ([least, most], (was, is)) = promise.watched.zip(row.figures())?;
    let [lowest, highest] = range_of_runs(rerun).filter(|_| rerun.unit == promise.unit)?;
    let is_worse = match promise.kind {
        Kind::Rate => highest < least && is * WORSE_THROUGHOUT < was,
        _ => lowest > most && is > WORSE_THROUGHOUT * was,
    };
    if promise.runs.min(rerun.runs.len()) < RUNS_TO_SEPARATE || was <= 0.0 {
        return None;
    }
    let is_unsteady = !rerun.watched && !promise.host_bound;
    let is_like_host = sides.differs(Topic::Cpu).is_none() && is_comparable(promise, row, sides);
    (is_worse && is_unsteady && is_like_host && is_the_main_timing(claims, promise))
        .then(|| is / was)
}
