//! Order statistics, spreads and tests. Pure functions of finite samples; an empty input gives NaN.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The standard error of a median over that of a mean, for normal data: √(π/2).
pub const MEDIAN_EFFICIENCY: f64 = 1.2533;
/// The interquartile range of a normal distribution, in standard deviations.
pub const IQR_IN_SIGMAS: f64 = 1.349;
/// Here Student's t is the normal distribution to four digits. Far beyond, statrs's search for a quantile never ends.
const MOST_FREEDOM: usize = 100_000;

/// The `q` quantile, interpolated between neighbours. Reorders `samples`.
pub fn quantile_of(samples: &mut [f64], q: f64) -> f64 {
    let Some(last) = samples.len().checked_sub(1) else { return f64::NAN };
    let position = q * last as f64;
    let (_, &mut low, above) = samples.select_nth_unstable_by(position as usize, f64::total_cmp);
    match position.fract() {
        0.0 => low,
        part => low + part * (above.iter().copied().fold(f64::INFINITY, f64::min) - low),
    }
}

pub fn quantile(samples: &[f64], q: f64) -> f64 {
    quantile_of(&mut samples.to_vec(), q)
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

pub fn max(samples: impl IntoIterator<Item = f64>) -> Option<f64> {
    samples.into_iter().reduce(f64::max)
}

pub fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// The sample standard deviation; zero for a single sample.
pub fn deviation(samples: &[f64]) -> f64 {
    if samples.len() < 2 {
        return 0.0;
    }
    let mean = mean(samples);
    (samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / (samples.len() - 1) as f64).sqrt()
}

/// A standard deviation that outliers do not move. Reorders `samples`.
pub fn robust_deviation(samples: &mut [f64]) -> f64 {
    (quantile_of(samples, 0.75) - quantile_of(samples, 0.25)) / IQR_IN_SIGMAS
}

/// Student's two-sided critical value; the normal one where there are no degrees of freedom to count.
pub fn critical_value(confidence: f64, freedom: Option<usize>) -> f64 {
    let p = 0.5 + confidence / 2.0;
    match freedom.and_then(|freedom| StudentsT::new(0.0, 1.0, freedom.min(MOST_FREEDOM) as f64).ok()) {
        Some(student) => student.inverse_cdf(p),
        None => Normal::standard().inverse_cdf(p),
    }
}

/// The two-sided p-value of the Mann-Whitney test, by the normal approximation with a continuity correction.
/// At five runs a side it puts the 5% line where the exact test does.
pub fn rank_test(first: &[f64], second: &[f64]) -> f64 {
    let mut sorted = second.to_vec();
    sorted.sort_by(f64::total_cmp);
    let wins: f64 = first
        .iter()
        .map(|a| (sorted.partition_point(|b| b < a) + sorted.partition_point(|b| b <= a)) as f64 / 2.0)
        .sum();
    let (n, m) = (first.len() as f64, second.len() as f64);
    let z = ((wins - n * m / 2.0).abs() - 0.5).max(0.0) / (n * m * (n + m + 1.0) / 12.0).sqrt();
    2.0 * Normal::standard().cdf(-z)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_like_numpy() {
        assert_eq!(median(&[3.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[4.0, 1.0, 2.0, 3.0]), 2.5);
        assert_eq!(quantile(&[1.0, 2.0, 3.0, 4.0], 0.25), 1.75);
        assert_eq!(quantile(&[7.0], 0.99), 7.0);
        assert!(median(&[]).is_nan());
    }

    #[test]
    fn equal_samples_have_no_spread() {
        assert_eq!(deviation(&[5.0; 4]), 0.0);
        assert_eq!(robust_deviation(&mut [5.0; 4]), 0.0);
        assert_eq!(rank_test(&[5.0; 5], &[5.0; 5]), 1.0);
    }

    #[test]
    fn critical_values_match_the_tables() {
        assert!((critical_value(0.99, Some(8)) - 3.355).abs() < 1e-3);
        assert!((critical_value(0.99, None) - 2.576).abs() < 1e-3);
    }

    #[test]
    fn any_claimed_count_of_runs_has_a_critical_value() {
        for freedom in (13..64).map(|power| (1 << power) - 2) {
            assert!((critical_value(0.95, Some(freedom)) - 1.96).abs() < 1e-3, "{freedom}");
        }
    }

    #[test]
    fn five_runs_a_side_differ_with_two_inversions_and_not_with_three() {
        let low = [1.0, 2.0, 3.0, 4.0, 5.0];
        assert!(rank_test(&low, &[3.5, 6.0, 7.0, 8.0, 9.0]) < 0.05);
        assert!(rank_test(&low, &[2.5, 6.0, 7.0, 8.0, 9.0]) > 0.05);
    }

    #[test]
    fn the_rank_test_does_not_care_which_side_is_longer() {
        let (short, long) = ([1.0, 2.0, 6.5], [3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
        assert_eq!(rank_test(&short, &long), rank_test(&long, &short));
    }
}
