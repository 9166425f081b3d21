//! What one Python process does with the versions of one case: time them in turn, and check that
//! each does its work in every call.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;

use crate::host::driven::{Driven, Stretch, TickTimes};
use crate::host::gpu::rounding;
use crate::host::python::{Call, CallError, CallFailure, Fork};
use crate::host::regime::Sequel;
use crate::host::sampling::{self, Effort, Sampled, Timed};
use crate::measure::oracle::fresh_seeds;
use crate::model::record::{KernelCode, Likeness};
use crate::model::{Dtype, FailureKind, Scalar, Timer, stats};

/// The host's clock is read around enough calls to fill this span.
const SHORTEST_HOST_SPAN_US: f64 = 50.0;
/// These first rounds show which timer can serve, and how many calls fill that span.
const TRIAL_ROUNDS: usize = 3;
/// After a round this long, further ones would only cost time.
const SLOW_ROUND: Duration = Duration::from_millis(250);
/// In a hurry, one is enough for calls on the GPU that all take this long.
const LONG_CALL_US: f64 = 1000.0;
/// Spot checks, past the first, take no more than this share of the patience.
const SPOT_SHARE: f64 = 0.15;
/// A busy host holds up a few calls in a row. A cache is slow on new values in this many checks.
const CACHED_CHECKS: usize = 8;

/// What the harness says of a case once it has made the first call.
#[derive(Deserialize)]
pub struct OpenedCase {
    pub has_reference: bool,
    /// The callable is one arm, and its baseline another.
    arms: usize,
    /// Whether several calls in a row do the same work as one each.
    can_repeat: bool,
    /// The Triton kernels that were compiled for it, if their blocks may signal each other.
    pub ptx: Vec<String>,
}

/// What the harness says of a case once it is timed.
#[derive(Deserialize)]
pub struct CaseFacts {
    pub on_gpu: bool,
    pub bytes: Option<f64>,
    pub flops: Option<f64>,
    /// The type and the shape of each.
    pub arguments: String,
    pub fingerprint: Option<Scalar>,
    /// Each autotuned kernel's configuration.
    pub tuned: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

/// What one process measured of one version's case.
pub struct CallableRun {
    /// One for each arm.
    pub timers: Vec<Timer>,
    pub sampled: Sampled,
    pub facts: CaseFacts,
    /// Whether it took turns with other versions.
    pub interleaved: bool,
    /// Set where it had the base's arguments, and the base's results are the same each time.
    pub gap: Option<ResultGap>,
    pub code: Vec<KernelCode>,
    /// One for each arm that had any.
    pub sequels: Vec<Sequel>,
}

/// Where a candidate's results are furthest from the base's.
#[derive(Clone, Copy, Deserialize)]
pub struct ResultGap {
    /// The difference, as a share of that element plus a typical one.
    pub share: f64,
    size: f64,
    dtype: Dtype,
}

impl ResultGap {
    pub fn likeness(self) -> Likeness {
        let by = match self.size < 1e29 {
            true => format!("by up to {:.1e}", self.size),
            false => "in kind".into(),
        };
        match self.share {
            0.0 => Likeness::Equal,
            share if share <= rounding(self.dtype) => {
                Likeness::Close(format!("its results differ {by}"))
            }
            _ => Likeness::Unlike(format!("its results differ from the base's {by}")),
        }
    }

    pub fn wider(self, other: ResultGap) -> ResultGap {
        if other.share > self.share {
            other
        } else {
            self
        }
    }
}

/// One side's call on values that no process has seen, and its next on the same.
#[derive(Deserialize)]
struct SpotCheck {
    on_new: f64,
    again: f64,
    timer: Timer,
    is_cold: bool,
    gap: Option<ResultGap>,
}

impl SpotCheck {
    /// Behind the gate and with a cold cache, nothing honest remembers values. A CPU's branch
    /// predictor does.
    fn looks_cached(&self, usual_us: f64) -> bool {
        let (factor, slack_us) = match self.timer {
            Timer::Gated if self.is_cold => (1.5, 3.0),
            Timer::Gated | Timer::Events => (4.0, 20.0),
            _ => (10.0, 20.0),
        };
        self.on_new > factor * usual_us + slack_us
    }
}

/// The open cases of these sides, the base first.
pub struct Heat<'a, 'f> {
    pub fork: &'a mut Fork<'f>,
    sides: Vec<usize>,
    /// The place among `sides` of each arm's owner.
    owners: Vec<usize>,
    can_repeat: Vec<bool>,
    /// Each arm's calls in one sample.
    calls: Vec<usize>,
    timers: Vec<Timer>,
    gaps: Vec<Option<ResultGap>>,
    gathered_at: Instant,
    batches: usize,
    /// The time that is left for spot checks. With none, the case takes none.
    for_spots: Option<Duration>,
    spots: Vec<Vec<SpotCheck>>,
}

impl Timed for Heat<'_, '_> {
    type Failure = CallError;

    /// Spot checks fall among the batches, so that no stretch of calls is safe from them.
    fn sample(&mut self, turns: &[usize]) -> Call<Vec<f64>> {
        let times = self.take(turns)?;
        self.batches += 1;
        let is_due = self.batches > 1 && self.batches.is_power_of_two();
        if is_due && self.for_spots.is_some_and(|left| !left.is_zero()) {
            self.spot_check()?;
        }
        Ok(times)
    }

    fn clock_mhz(&mut self) -> Call<Option<f64>> {
        self.fork.call("clock_mhz", json!({}))
    }
}

impl<'a, 'f> Heat<'a, 'f> {
    /// Unless it `is_checked`, nothing but the times is looked at.
    pub fn gather<'o>(
        fork: &'a mut Fork<'f>,
        opened: impl IntoIterator<Item = (usize, &'o OpenedCase)>,
        is_checked: bool,
    ) -> Call<Heat<'a, 'f>> {
        let (sides, opened): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
        let owners = (0..sides.len()).flat_map(|at| vec![at; opened[at].arms]);
        let owners = Vec::from_iter(owners);
        Ok(Heat {
            gathered_at: Instant::now(),
            gaps: fork.call("gather", json!({"sides": sides, "is_checked": is_checked}))?,
            can_repeat: owners.iter().map(|at| opened[*at].can_repeat).collect(),
            calls: vec![1; owners.len()],
            timers: Vec::new(),
            batches: 0,
            for_spots: is_checked.then_some(Duration::ZERO),
            spots: Vec::new(),
            fork,
            sides,
            owners,
        })
    }

    fn take(&mut self, turns: &[usize]) -> Call<Vec<f64>> {
        let order = json!({"turns": turns, "calls": self.calls});
        let (times, timers) = self.fork.call("sample", order)?;
        self.timers = timers;
        Ok(times)
    }

    fn spot_check(&mut self) -> Call<()> {
        let (start, seed) = (Instant::now(), fresh_seeds(1)?[0]);
        let found: Option<Vec<SpotCheck>> = self.fork.call("spot_check", json!({"seed": seed}))?;
        let found = found.filter(|it| it.len() == self.sides.len());
        let left = self.for_spots.filter(|_| found.is_some());
        self.for_spots = left.map(|it| it.saturating_sub(start.elapsed()));
        self.spots.extend(found);
        Ok(())
    }

    fn first_arm(&self, at: usize) -> usize {
        self.owners.partition_point(|owner| *owner < at)
    }

    /// A cache that goes by the arguments' content gives right answers, so only its time shows it.
    fn require_no_cache(&mut self, times: &[Vec<f64>]) -> Call<()> {
        for at in 0..self.sides.len() {
            let usual_us = stats::median(&times[self.first_arm(at)]);
            while self.for_spots.is_some()
                && self.spots.iter().all(|it| it[at].looks_cached(usual_us))
            {
                if self.spots.len() < CACHED_CHECKS {
                    self.spot_check()?;
                    continue;
                }
                // These values may just be harder. A busy host holds up some second calls, but not most.
                let again = stats::median_of(self.spots.iter().map(|it| it[at].again));
                if !self.spots.iter().all(|it| it[at].looks_cached(again)) {
                    break;
                }
                let on_new = stats::median_of(self.spots.iter().map(|it| it[at].on_new));
                let detail = format!(
                    "it takes {on_new:.0} µs on new values and {usual_us:.1} µs on old ones, so it \
                     caches its result"
                );
                return Err(CallError::Failed(CallFailure {
                    side: Some(self.sides[at]),
                    is_a_flaw: true,
                    ..CallFailure::new(FailureKind::Check, detail)
                }));
            }
        }
        Ok(())
    }

    /// One run for each side. The effort's count of versions is not looked at.
    pub fn time(&mut self, effort: &Effort) -> Call<Vec<CallableRun>> {
        let mut effort = Effort {
            versions: self.owners.len(),
            ..*effort
        };
        let versions = effort.versions;
        for _ in 0..TRIAL_ROUNDS {
            let start = Instant::now();
            let times = self.take(&Vec::from_iter(0..versions))?;
            for (at, time) in times.iter().enumerate().take(versions) {
                let filling = (SHORTEST_HOST_SPAN_US / time.max(0.01)).round().max(1.0);
                self.calls[at] = if self.can_repeat[at] {
                    filling as usize
                } else {
                    1
                };
            }
            // On the host's clock, a long time may be a stall.
            let are_gated = self.timers.iter().all(|it| *it == Timer::Gated);
            if effort.is_hurried && are_gated && times.iter().all(|it| *it > LONG_CALL_US) {
                // The calls so far have kept the board busy, and so have warmed it up.
                let so_far = self.gathered_at.elapsed();
                effort.longest_warm_up = effort.longest_warm_up.saturating_sub(so_far);
                break;
            }
            if start.elapsed() > SLOW_ROUND.min(effort.patience / 4) {
                break;
            }
        }
        self.for_spots = self.for_spots.map(|_| effort.patience.mul_f64(SPOT_SHARE));
        // A callable that begins to wait for the GPU gets another timer, and all its samples must have one.
        let sampled = loop {
            let timers = self.timers.clone();
            let sampled = sampling::take(self, &effort)?;
            if timers == self.timers {
                break sampled;
            }
        };
        let timers = self.timers.clone();
        self.require_no_cache(&sampled.times)?;
        let facts: Vec<CaseFacts> = self.fork.call("close", json!({}))?;
        let run = |(at, facts)| {
            let arms = self.first_arm(at)..self.first_arm(at + 1);
            let on_fresh_values = self
                .spots
                .iter()
                .filter_map(|it: &Vec<SpotCheck>| it[at].gap);
            let gap = self.gaps.get(at).copied().flatten();
            CallableRun {
                timers: timers.get(arms.clone()).unwrap_or_default().into(),
                sampled: Sampled {
                    times: sampled.times[arms].into(),
                    clock_mhz: sampled.clock_mhz,
                },
                facts,
                interleaved: self.sides.len() > 1,
                gap: gap.map(|own| on_fresh_values.fold(own, ResultGap::wider)),
                code: Vec::new(),
                sequels: Vec::new(),
            }
        };
        Ok((0..self.sides.len()).zip(facts).map(run).collect())
    }
}

/// One arm of a side that has been timed.
pub struct HeldArm<'a, 'f> {
    pub fork: &'a mut Fork<'f>,
    pub side: usize,
    pub arm: usize,
}

impl Driven for HeldArm<'_, '_> {
    type Failure = CallError;

    fn repeat(&mut self, calls: usize) -> Call<Stretch> {
        self.fork.call(
            "repeat",
            json!({"side": self.side, "arm": self.arm, "calls": calls}),
        )
    }

    fn tick(&mut self, period: Duration, ticks: usize) -> Call<Vec<TickTimes>> {
        let (side, arm, period_ns) = (self.side, self.arm, period.as_nanos() as u64);
        self.fork.call(
            "tick",
            json!({"side": side, "arm": arm, "period_ns": period_ns, "ticks": ticks}),
        )
    }

    fn clock_mhz(&mut self) -> Call<Option<f64>> {
        self.fork.call("clock_mhz", json!({}))
    }
}

/// The Triton kernels that a side launches.
pub fn code_of(fork: &mut Fork<'_>, side: usize) -> Call<Vec<KernelCode>> {
    #[derive(Deserialize)]
    struct Launched {
        name: String,
        registers: u32,
        spills: u64,
    }
    let launched: Vec<Launched> = fork.call("kernels", json!({"side": side}))?;
    let with_code = |(at, it): (usize, Launched)| {
        Ok(KernelCode {
            symbol: it.name.clone(),
            name: it.name,
            registers: it.registers,
            spills: it.spills,
            cubin: fork.take(&format!("cubin-{at}"))?.into(),
        })
    };
    launched.into_iter().enumerate().map(with_code).collect()
}
