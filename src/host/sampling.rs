//! How long work is warmed up and sampled, whoever launches it: a GPU worker or a Python harness.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::model::{stats, tick, turns};

pub const SHORTEST_WARM_UP: Duration = Duration::from_millis(40);
/// This is enough where the board has only just been steady under another kernel.
pub const WARM_UP_WHEN_AWAKE: Duration = Duration::from_millis(12);
/// A kernel's warm-up and its sampling each stop after this long. A Jetson's governor and a power
/// limit both take seconds to settle.
pub const KERNEL_PATIENCE: Duration = Duration::from_secs(3);
/// A Python callable may be a whole model, and on a busy host it never becomes steady.
pub const CALLABLE_PATIENCE: Duration = Duration::from_secs(1);
/// Warm-up ends when a batch agrees this closely, in time and in clock, with one of the two before
/// it. Work that alternates between two states has no trend to wait for.
const STEADY: f64 = 0.01;
const TWO_TICKS_US: f64 = 0.064;
pub const FEWEST_ROUNDS: usize = 10;
/// The clock is read about this many times in a run.
const CLOCK_READINGS: usize = 10;
/// Samples are asked for in batches of about this long, so that a message to another process does
/// not come before each.
const BATCH: Duration = Duration::from_millis(20);

/// Versions of one piece of work, which can be timed.
pub trait Timed {
    type Failure;

    /// One time in microseconds for each of these versions, taken in their order.
    fn sample(&mut self, turns: &[usize]) -> Result<Vec<f64>, Self::Failure>;

    /// The SM clock right now, where the work is on a GPU.
    fn clock_mhz(&mut self) -> Result<Option<f64>, Self::Failure>;
}

#[derive(Clone, Copy)]
pub struct Effort {
    pub versions: usize,
    /// Each version gets this many samples, unless the patience runs out.
    pub rounds: usize,
    /// It gets this many even then.
    pub fewest_rounds: usize,
    /// Whether the answer is wanted at once.
    pub is_hurried: bool,
    pub shortest_warm_up: Duration,
    pub longest_warm_up: Duration,
    pub patience: Duration,
}

impl Effort {
    /// For an answer that is wanted at once. The versions take turns, so the board need not settle.
    pub fn at_a_glance(versions: usize) -> Effort {
        Effort {
            versions,
            rounds: 120,
            fewest_rounds: 6,
            is_hurried: true,
            shortest_warm_up: Duration::from_millis(8),
            longest_warm_up: Duration::from_millis(12),
            patience: Duration::from_millis(30) * versions.max(2) as u32,
        }
    }
}

pub struct Sampled {
    /// Each version's samples, in time order.
    pub times: Vec<Vec<f64>>,
    pub clock_mhz: Option<f64>,
}

struct Sampler<'a, T> {
    timed: &'a mut T,
    versions: usize,
    /// This many rounds fill a batch, at the pace of the last one.
    batch: usize,
}

/// The versions take turns throughout, so the board settles under the load that is then timed.
pub fn take<T: Timed>(timed: &mut T, effort: &Effort) -> Result<Sampled, T::Failure> {
    let mut sampler = Sampler {
        timed,
        versions: effort.versions,
        batch: 1,
    };
    sampler.warm_up(effort)?;

    let (mut times, mut clocks) = (vec![Vec::new(); effort.versions], Vec::new());
    let (start, mut taken) = (Instant::now(), 0);
    let between_readings = effort.rounds.div_ceil(CLOCK_READINGS);
    loop {
        let due = match start.elapsed() < effort.patience {
            true => effort.rounds,
            false => effort.rounds.min(effort.fewest_rounds),
        };
        if taken >= due {
            break;
        }
        let next_reading = (taken + 1)
            .next_multiple_of(between_readings)
            .min(effort.rounds);
        let end = next_reading.min(taken + sampler.batch).min(due);
        for (version, time) in sampler.rounds(taken..end)? {
            times[version].push(time);
        }
        if end == next_reading || clocks.is_empty() {
            clocks.extend(sampler.timed.clock_mhz()?);
        }
        taken = end;
    }
    let clock_mhz = (!clocks.is_empty()).then(|| stats::median(&clocks).round());
    Ok(Sampled { times, clock_mhz })
}

impl<T: Timed> Sampler<'_, T> {
    /// Each sample, with the version that it is of.
    fn rounds(&mut self, rounds: Range<usize>) -> Result<Vec<(usize, f64)>, T::Failure> {
        let (start, count) = (Instant::now(), rounds.len());
        let order = Vec::from_iter(rounds.flat_map(|round| turns::order(self.versions, round)));
        let times = self.timed.sample(&order)?;
        let fitting = count as f64 * BATCH.div_duration_f64(start.elapsed());
        self.batch = (fitting as usize).clamp(1, 4 * count.max(self.batch).min(1 << 10));
        Ok(order.into_iter().zip(times).collect())
    }

    fn warm_up(&mut self, effort: &Effort) -> Result<(), T::Failure> {
        let (start, mut earlier) = (Instant::now(), [(f64::NAN, f64::NAN); 2]);
        while start.elapsed() < effort.longest_warm_up {
            let (began, mut sums) = (Instant::now(), Vec::new());
            while sums.is_empty() || began.elapsed() < effort.shortest_warm_up / 2 {
                let samples = self.rounds(0..self.batch.div_ceil(4))?;
                let rounds = samples.chunks(self.versions);
                sums.extend(rounds.map(|round| round.iter().map(|it| it.1).sum::<f64>()));
            }
            let (time, clock) = (
                tick::centres(&[sums])[0],
                self.timed.clock_mhz()?.unwrap_or(0.0),
            );
            let agrees = |(old_time, old_clock): (f64, f64)| {
                (time - old_time).abs() <= STEADY * time + TWO_TICKS_US
                    && (clock - old_clock).abs() <= STEADY * clock
            };
            if earlier.into_iter().any(agrees) {
                break;
            }
            earlier = [earlier[1], (time, clock)];
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its clock rises over its first readings, and its times follow.
    struct Waking {
        readings: f64,
        order: Vec<usize>,
    }

    impl Timed for Waking {
        type Failure = ();

        fn sample(&mut self, turns: &[usize]) -> Result<Vec<f64>, ()> {
            self.order.extend(turns);
            let time = |version: &usize| (1 + version) as f64 * 600.0 / self.readings.min(6.0);
            Ok(turns.iter().map(time).collect())
        }

        fn clock_mhz(&mut self) -> Result<Option<f64>, ()> {
            self.readings += 1.0;
            Ok(Some(300.0 * self.readings.min(6.0)))
        }
    }

    fn taken(rounds: usize, patience: Duration) -> (Sampled, Vec<usize>) {
        let mut timed = Waking {
            readings: 1.0,
            order: Vec::new(),
        };
        let effort = Effort {
            versions: 2,
            rounds,
            fewest_rounds: FEWEST_ROUNDS,
            is_hurried: false,
            shortest_warm_up: Duration::ZERO,
            longest_warm_up: patience,
            patience,
        };
        (take(&mut timed, &effort).unwrap(), timed.order)
    }

    #[test]
    fn sampling_begins_once_the_board_is_steady_and_the_versions_take_turns() {
        let (sampled, order) = taken(37, Duration::from_secs(60));
        assert_eq!(sampled.times, [vec![100.0; 37], vec![200.0; 37]]);
        assert_eq!(sampled.clock_mhz, Some(1800.0));
        assert_eq!(order[order.len() - 74..][..8], [0, 1, 1, 0, 1, 0, 0, 1]);
    }

    #[test]
    fn work_that_outlasts_the_patience_still_gets_the_fewest_samples() {
        let count = taken(100, Duration::ZERO).0.times[0].len();
        assert_eq!(count, FEWEST_ROUNDS);
    }

    /// Its time changes sides at each reading of the clock.
    struct Alternating(u32);

    impl Timed for Alternating {
        type Failure = ();

        fn sample(&mut self, turns: &[usize]) -> Result<Vec<f64>, ()> {
            Ok(vec![100.0 + 5.0 * f64::from(self.0 % 2); turns.len()])
        }

        fn clock_mhz(&mut self) -> Result<Option<f64>, ()> {
            self.0 += 1;
            Ok(None)
        }
    }

    #[test]
    fn work_that_alternates_between_two_states_is_not_waited_for() {
        let effort = Effort {
            rounds: 0,
            shortest_warm_up: Duration::ZERO,
            longest_warm_up: Duration::from_secs(5),
            ..Effort::at_a_glance(1)
        };
        let mut timed = Alternating(0);
        take(&mut timed, &effort).unwrap();
        assert_eq!(timed.0, 3);
    }
}
