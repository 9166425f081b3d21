//! `kernelseal.compare` and the timers for tuners. Python starts this process beside itself, and
//! then answers its requests.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::host::message;
use crate::host::python::{Fork, Server};
use crate::host::sampling::{self, Effort};
use crate::judge::paired::{Contest, Direction, Pairing, Question, Revision};
use crate::measure::InProcess;
use crate::model::{Result, stats};

/// By default no further run begins after this long, and this much more for each side.
const USUAL_BUDGET: (Duration, Duration) = (Duration::from_millis(500), Duration::from_millis(20));
/// The runs of one process share its luck, so more than this many tell nothing new.
const MOST_RUNS: usize = 30;
/// One long call in 50 shows twice among this many.
const CALLS_OF_A_WINNER: usize = 120;
/// Many sides get fewer samples each, but no fewer than this.
const FEWEST_ROUNDS: usize = 40;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum CallersJob {
    Compare {
        sides: usize,
        threshold: Option<f64>,
        budget_s: Option<f64>,
    },
    Time {
        sides: usize,
        quantiles: Vec<f64>,
        rounds: Option<usize>,
    },
}

/// The fields of Python's `Result`.
#[derive(Serialize)]
struct CallersResult {
    index: usize,
    rank: usize,
    outcome: &'static str,
    change: Option<f64>,
    interval: Option<[f64; 2]>,
    reason: String,
    time: Option<f64>,
    base_time: Option<f64>,
}

/// Arrays are exchanged in `folder`.
pub fn serve(folder: &Path) -> Result<()> {
    let server = Server::of_caller(folder);
    message::serve(|job| {
        let tick = &mut |_| {};
        let fork = Fork::of(&server, tick);
        match job {
            CallersJob::Compare {
                sides,
                threshold,
                budget_s,
            } => {
                let usual = USUAL_BUDGET.0 + USUAL_BUDGET.1 * sides as u32;
                let budget = budget_s.map_or(usual, Duration::from_secs_f64);
                message::emit(compare(
                    InProcess::open(fork, sides, true)?,
                    sides,
                    threshold,
                    budget,
                )?);
            }
            CallersJob::Time {
                sides,
                quantiles,
                rounds,
            } => {
                let (mut timed, usual) = (InProcess::open(fork, sides, false)?, effort(sides));
                timed.run(&Effort {
                    rounds: rounds.unwrap_or(usual.rounds).clamp(1, 1000),
                    ..usual
                })?;
                let of = |times: &Vec<f64>| {
                    Vec::from_iter(
                        quantiles
                            .iter()
                            .map(|it| stats::quantile(times, it.clamp(0.0, 1.0))),
                    )
                };
                message::emit(Vec::from_iter(timed.samples().iter().map(of)));
            }
        }
        Ok(())
    })
}

fn effort(sides: usize) -> Effort {
    let usual = Effort::at_a_glance(sides);
    Effort {
        rounds: (8 * usual.rounds / sides).clamp(FEWEST_ROUNDS, usual.rounds),
        fewest_rounds: sampling::FEWEST_ROUNDS,
        ..usual
    }
}

fn index_of(pairing: &Pairing) -> usize {
    pairing.revision.subject.parse().unwrap_or_default()
}

fn compare(
    mut timed: InProcess,
    sides: usize,
    threshold: Option<f64>,
    budget: Duration,
) -> Result<Vec<CallersResult>> {
    let question = Question {
        threshold,
        ..Question::default()
    };
    let judge = |timed: &InProcess| -> Result<Contest> {
        let records = timed.records()?;
        let named = |at: usize| Revision {
            subject: at.to_string(),
            ..Revision::default()
        };
        let entrants = records[1..]
            .iter()
            .enumerate()
            .map(|(at, it)| (named(at), Ok(it)));
        Ok(Contest::judge(
            (Revision::default(), &records[0]),
            entrants.collect(),
            &question,
        ))
    };
    let start = Instant::now();
    for _ in 0..MOST_RUNS {
        timed.run(&effort(sides))?;
        if start.elapsed() >= budget || !wants_another_run(&judge(&timed)?, &timed) {
            break;
        }
    }
    timed.confirm_the_unlike()?;
    // The oracle goes down the ranking until it finds a winner that is right.
    let contest = loop {
        let contest = judge(&timed)?;
        if timed.examine(index_of(&contest.pairings[0]) + 1)? {
            break contest;
        }
    };
    Ok(contest.pairings.iter().map(result_of).collect())
}

/// A winner may save its work up for one call in many, which a few samples would miss.
fn wants_another_run(contest: &Contest, timed: &InProcess) -> bool {
    let best = &contest.pairings[0];
    let is_faster = (best.number("time")).is_some_and(|it| it.outcome == Direction::Faster);
    let is_little_seen = timed.samples()[index_of(best) + 1].len() < CALLS_OF_A_WINNER;
    contest.is_open || (is_faster && is_little_seen && contest.pairings.len() == 1)
}

fn result_of(pairing: &Pairing) -> CallersResult {
    let (time, failure) = (pairing.number("time"), pairing.failures.first());
    let sound = time.filter(|_| failure.is_none());
    let reasons = failure
        .map(|it| &it.detail)
        .into_iter()
        .chain(&pairing.doubts);
    let outcome = time.map_or(Direction::Inconclusive, |it| it.outcome);
    CallersResult {
        index: index_of(pairing),
        rank: pairing.rank,
        outcome: failure.map_or(outcome.label(), |_| "failed"),
        change: sound.and_then(|it| it.change),
        interval: sound.and_then(|it| it.interval),
        reason: reasons
            .chain(time.map(|it| &it.reason))
            .next()
            .cloned()
            .unwrap_or_default(),
        time: sound.and_then(|it| it.candidate),
        base_time: time.and_then(|it| it.base),
    }
}
