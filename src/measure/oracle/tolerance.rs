//! How far from the reference a correct kernel may be. Nothing here looks at the kernel under test
//! to decide that.
//!
//! A *control* is the reference, evaluated in the bench's own precision on inputs that are nudged
//! by as much as a correct kernel's roundings amount to. An error is measured as a share of
//! `|reference| + typical size`. The operator's tolerance is 1.5 times the 95th percentile of the
//! controls' errors on ordinary values. A case is allowed more where its sums are longer, and where
//! its own controls show it to be harder.
//!
//! However much they allow, no error near 10% counts as a pass.
//!
//! The limit: an error no larger than a few roundings to the buffers' type cannot be told from
//! those roundings.

use std::iter::zip;
use std::ops::Range;

use rayon::prelude::*;

use super::case::{Pattern, Random};
use super::values::{Inputs, Outputs, round};
use crate::model::{Dtype, stats};

const MARGIN: f64 = 1.5;
const PERCENTILE: f64 = 0.95;
/// An element that a control moves by more than this share is at a step or a pole. It gets an
/// allowance of its own, so that it does not loosen the bound of the others.
const UNSTABLE: f64 = 1.0 / 32.0;
/// One element's errors are a small sample, so their margin is wider.
const UNSTABLE_MARGIN: f64 = 2.0 * MARGIN;
/// Whatever its controls allow, an element that is off by more than this share of itself, or of the
/// typical size, has not passed. With a rounding to 16 bits on top, that is still under 10%.
pub const LOOSEST: f64 = 0.08;
/// A case still counts with one element in this many at a step, as the near ties of a top-k are.
const PER_STEP: usize = 8;
/// The elements that it takes for an output to show its own typical size.
const ENOUGH: usize = 64;
/// The most elements that a quantile is taken over.
const SAMPLE: usize = 4096;
/// A thread compares this many elements at a time.
const PART: usize = 1 << 15;

/// The largest relative error of one rounding.
pub fn roundoff(dtype: Dtype) -> f64 {
    match dtype {
        Dtype::U8 | Dtype::I32 | Dtype::U32 | Dtype::I64 => 0.0,
        Dtype::E4m3 => 2f64.powi(-4),
        Dtype::E5m2 => 2f64.powi(-3),
        Dtype::F16 => 2f64.powi(-11),
        Dtype::Bf16 => 2f64.powi(-8),
        Dtype::F32 => 2f64.powi(-24),
        Dtype::F64 => 2f64.powi(-53),
    }
}

/// The roundings that a correct kernel of this bench may make.
#[derive(Clone, Copy)]
pub struct Precision {
    accumulate: Dtype,
    operands: f64,
    /// The coarsest of the roundings to a buffer's type.
    coarsest: f64,
}

impl Precision {
    /// `types` are those of the inputs and the outputs. `operands` is the rounding to a narrower
    /// type that the kernel declares, or zero.
    pub fn new(types: &[Dtype], accumulate: Option<Dtype>, operands: f64) -> Precision {
        let floats = types.iter().copied().filter(|dtype| dtype.is_float());
        let all_double = floats.clone().all(|dtype| dtype == Dtype::F64);
        let usual = if all_double { Dtype::F64 } else { Dtype::F32 };
        let mut precision = Precision {
            accumulate: accumulate.unwrap_or(usual),
            operands,
            coarsest: 0.0,
        };
        precision.coarsest = floats.map(|it| precision.storage(it)).fold(0.0, f64::max);
        precision
    }

    /// Whether a control is computed in f32.
    pub fn is_narrow(&self) -> bool {
        self.accumulate != Dtype::F64
    }

    /// The share by which a control may move a value of this type.
    pub fn reach(&self, dtype: Dtype, depth: f64) -> f64 {
        self.storage(dtype) + self.arithmetic(depth)
    }

    /// A kernel may round a value to its buffer's type on the way. None works in eight bits, so
    /// those count as f16.
    fn storage(&self, dtype: Dtype) -> f64 {
        roundoff(if dtype.size() == 1 { Dtype::F16 } else { dtype }).max(self.operands)
    }

    /// What arithmetic adds: a part for fast intrinsics, and a random walk over a sum of `depth`
    /// terms in any order.
    fn arithmetic(&self, depth: f64) -> f64 {
        let is_narrow = self.accumulate.size() < 4;
        let (intrinsics, walk) = if is_narrow { (2.0, 1.0) } else { (16.0, 4.0) };
        roundoff(self.accumulate) * (intrinsics + walk * depth.sqrt())
    }

    /// The unit that an operator's tolerance is kept in, so that it grows with the length of a sum.
    pub fn grain(&self, depth: f64) -> f64 {
        self.coarsest + self.arithmetic(depth)
    }

    /// The inputs of a control.
    pub fn nudged(&self, inputs: &Inputs, depth: f64, control: u32) -> Inputs {
        let (mut nudged, mut random) = (inputs.clone(), Random::new(control, 1 << 32));
        let arrays = nudged.arrays.iter_mut();
        for array in arrays.filter(|array| array.spec.dtype.is_float()) {
            let (reach, (least, most)) = (self.reach(array.spec.dtype, depth), array.limits);
            for value in &mut array.values {
                if (least..=most).contains(value) {
                    let factor = 1.0 + reach * (2.0 * random.uniform() - 1.0);
                    *value = (*value * factor).clamp(least, most);
                }
            }
        }
        nudged
    }
}

/// The inputs with one element of the largest changed, and that input's length.
pub fn probe(inputs: &Inputs) -> (Inputs, usize) {
    let mut probed = inputs.clone();
    let free = probed.arrays.iter_mut().filter(|array| array.free);
    let Some(array) = free.max_by_key(|array| array.values.len()) else {
        let longest = inputs.arrays.iter().map(|array| array.values.len()).max();
        return (probed, longest.unwrap_or(0));
    };
    let finite = array.values.iter().copied().filter(|it| it.is_finite());
    let len = array.values.len();
    if let Some([least, most]) = stats::range(finite).filter(|[least, most]| least < most) {
        let middle = &mut array.values[len / 2];
        *middle = if *middle == most { least } else { most };
    }
    (probed, len)
}

/// How many inputs one element of an output depends on, from how many elements the probe changed.
pub fn depth(before: &[f64], after: &[f64], probed_len: usize) -> f64 {
    let pairs = before.iter().zip(after);
    let changed = pairs.filter(|(a, b)| a != b && !a.is_nan()).count();
    (changed.max(1) as f64 * probed_len as f64 / before.len().max(1) as f64).max(1.0)
}

/// The longest sum behind any output.
pub fn deepest(before: &Outputs, after: &Outputs, probed_len: usize) -> f64 {
    let depths = zip(before, after).map(|(before, after)| depth(before, after, probed_len));
    depths.fold(1.0, f64::max)
}

fn sampled(values: &[f64]) -> impl Iterator<Item = f64> {
    // An odd step meets every column of a matrix whose width is a power of two.
    values.iter().copied().step_by((values.len() / SAMPLE) | 1)
}

/// The root mean square, unless a few giants, such as a mask of -1e30, make that far more than most
/// elements are.
fn typical_size(reference: &[f64]) -> f64 {
    let mut sizes = Vec::from_iter(sampled(reference).filter(|it| it.is_normal()).map(f64::abs));
    if sizes.is_empty() {
        return 0.0;
    }
    let mean_square = sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64;
    let lower_quartile = stats::quantile_of(&mut sizes, 0.25);
    mean_square.sqrt().min(8.0 * lower_quartile)
}

/// What the controls showed of one output on ordinary values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calibration {
    /// The tolerance is in units of [`Precision::grain`].
    pub tolerance: f64,
    /// The least typical size. A result that is nearly zero keeps the absolute error of an ordinary
    /// one.
    floor: f64,
}

/// One output of one ordinary case, with the distances of its controls.
pub struct ControlErrors<'a> {
    pub reference: &'a [f64],
    pub grain: f64,
    pub distances: Vec<Vec<f64>>,
}

impl Calibration {
    pub fn from(cases: &[ControlErrors<'_>]) -> Calibration {
        let size_of = |case: &ControlErrors<'_>| {
            Some(typical_size(case.reference)).filter(|size| *size > 0.0)
        };
        let long_enough = cases.iter().filter(|case| case.reference.len() >= ENOUGH);
        let large = long_enough.filter_map(size_of).reduce(f64::min);
        let all: Vec<f64> = cases.iter().filter_map(size_of).collect();
        let usual = (!all.is_empty()).then(|| stats::median(&all));
        let mut calibration = Calibration {
            tolerance: 0.0,
            floor: large.or(usual).unwrap_or(0.0),
        };
        let mut errors = Vec::new();
        for case in cases {
            let typical = calibration.typical(case.reference, Pattern::Ordinary);
            for distances in &case.distances {
                for (far, expected) in zip(sampled(distances), sampled(case.reference)) {
                    if expected.is_normal() {
                        errors.push(far / (expected.abs() + typical) / case.grain);
                    }
                }
            }
        }
        if !errors.is_empty() {
            calibration.tolerance = MARGIN * stats::quantile_of(&mut errors, PERCENTILE);
        }
        calibration
    }

    fn typical(&self, reference: &[f64], values: Pattern) -> f64 {
        let shows_its_own = values == Pattern::Ordinary && reference.len() >= ENOUGH;
        typical_size(reference)
            .max(if shows_its_own { 0.0 } else { self.floor })
            .max(f64::MIN_POSITIVE)
    }

    pub fn bound(&self, reference: &[f64], values: Pattern, grain: f64) -> Bound {
        Bound::Calibrated(CalibratedBound {
            share: self.tolerance * grain,
            typical: self.typical(reference, values),
            unstable: Vec::new(),
        })
    }
}

/// How far each element of one output may be from the reference, before it is rounded to the
/// buffer's type.
#[derive(Clone, Debug)]
pub enum Bound {
    Fixed {
        absolute: f64,
        relative: f64,
    },
    Calibrated(CalibratedBound),
    /// For integers: the furthest that a control moved each.
    Moved(Vec<f64>),
}

#[derive(Clone, Debug)]
pub struct CalibratedBound {
    /// An error may be this share of `|reference| + typical`.
    share: f64,
    typical: f64,
    /// The allowance of each element at a step or a pole. It is empty while there is none.
    unstable: Vec<f64>,
}

/// How one output compares with the reference.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    pub wrong: usize,
    /// The element that is furthest outside its bound.
    pub worst: Option<usize>,
    /// Its error, over what is allowed there.
    excess: f64,
    /// Elements where the reference is NaN though no input is: the operator is not defined there.
    pub undefined: usize,
    /// Elements that are within their bound only because it is past [`LOOSEST`].
    pub doubtful: usize,
    /// Whether those are too many, or not at steps, so that the output shows nothing.
    pub is_in_doubt: bool,
    /// The largest error of the rest, and what was allowed there, both in the bound's own measure.
    pub largest: (f64, f64),
    /// The same as plain differences, where the reference is all zero and so has no shares.
    pub largest_at_zero: (f64, f64),
}

impl Agreement {
    /// Adds the elements that follow its own. Of two equal errors, the first is the one to show.
    fn then(self, later: Agreement) -> Agreement {
        let larger = |a: (f64, f64), b: (f64, f64)| if b.0 > a.0 { b } else { a };
        let is_worse = self.worst.is_none() || later.excess > self.excess;
        let worse = if is_worse { later } else { self };
        Agreement {
            wrong: self.wrong + later.wrong,
            undefined: self.undefined + later.undefined,
            doubtful: self.doubtful + later.doubtful,
            is_in_doubt: self.is_in_doubt || later.is_in_doubt,
            largest: larger(self.largest, later.largest),
            largest_at_zero: larger(self.largest_at_zero, later.largest_at_zero),
            ..worse
        }
    }
}

impl Bound {
    /// Makes room for one control of this case.
    pub fn admit(&mut self, distances: &[f64], reference: &[f64]) {
        let bound = match self {
            Bound::Calibrated(bound) => bound,
            Bound::Fixed { .. } => return,
            Bound::Moved(moved) => {
                moved.resize(reference.len(), 0.0);
                return zip(moved, distances).for_each(|(it, far)| *it = it.max(*far));
            }
        };
        let pairs = distances.iter().zip(reference);
        for (at, (far, expected)) in pairs.enumerate().filter(|(_, (far, _))| **far > 0.0) {
            let error = far / (expected.abs() + bound.typical);
            if error <= UNSTABLE {
                bound.share = bound.share.max(MARGIN * error);
            } else {
                bound.unstable.resize(reference.len(), 0.0);
                bound.unstable[at] = bound.unstable[at].max(UNSTABLE_MARGIN * far);
            }
        }
    }

    pub fn at(&self, at: usize, expected: f64) -> f64 {
        let own = |each: &[f64]| each.get(at).copied().unwrap_or(0.0);
        match self {
            _ if !expected.is_finite() => 0.0,
            Bound::Fixed { absolute, relative } => absolute + relative * expected.abs(),
            Bound::Moved(moved) => own(moved),
            Bound::Calibrated(it) => {
                own(&it.unstable).max(it.share * (expected.abs() + it.typical))
            }
        }
    }

    /// With `nan_in`, an input holds a NaN, and it must reach every element that it reaches in the
    /// reference.
    pub fn compare(&self, dtype: Dtype, got: &[f64], reference: &[f64], nan_in: bool) -> Agreement {
        let len = got.len().min(reference.len());
        let parts = (0..len.div_ceil(PART)).into_par_iter().map(|part| {
            let places = part * PART..len.min((part + 1) * PART);
            self.compare_part(dtype, [got, reference], places, nan_in)
        });
        let mut result = parts.reduce(Agreement::default, Agreement::then);
        let filled = reference.iter().filter(|it| **it != 0.0);
        result.is_in_doubt |= result.doubtful > 0 && result.doubtful * PER_STEP > filled.count();
        result
    }

    fn compare_part(
        &self,
        dtype: Dtype,
        [results, reference]: [&[f64]; 2],
        places: Range<usize>,
        nan_in: bool,
    ) -> Agreement {
        let is_float = dtype.is_float();
        let stored = |value: f64| if is_float { round(dtype, value) } else { value };
        let mut result = Agreement::default();
        for at in places {
            let (got, expected) = (results[at], reference[at]);
            let (error, allowed) = ((got - expected).abs(), self.at(at, expected));
            let is_within = |reach: f64| {
                error <= reach
                    || (stored(expected - reach)..=stored(expected + reach)).contains(&got)
            };
            let right = if expected.is_nan() {
                result.undefined += usize::from(!nan_in);
                got.is_nan() || !nan_in
            } else {
                is_within(allowed)
            };
            let (mut largest, mut scale, mut counted) = (&mut result.largest, 1.0, allowed);
            match self {
                Bound::Fixed { .. } => {}
                Bound::Moved(_) => scale = f64::INFINITY,
                Bound::Calibrated(it) if expected == 0.0 && it.typical == f64::MIN_POSITIVE => {
                    largest = &mut result.largest_at_zero
                }
                Bound::Calibrated(it) => {
                    scale = expected.abs() + it.typical;
                    counted = allowed.min(LOOSEST * expected.abs().max(it.typical));
                    if right && expected.is_finite() && !is_within(counted) {
                        result.doubtful += 1;
                        result.is_in_doubt |= it.unstable.get(at).is_none_or(|own| *own == 0.0);
                        continue;
                    }
                }
            }
            if error.is_finite() && error / scale > largest.0 {
                let tolerated = (counted + roundoff(dtype) * expected.abs()).max(0.0) / scale;
                *largest = (error / scale, tolerated);
            }
            if right {
                continue;
            }
            let excess = match error.is_nan() {
                true => f64::INFINITY,
                false => error / allowed.max(f64::MIN_POSITIVE),
            };
            result.wrong += 1;
            if result.worst.is_none() || excess > result.excess {
                (result.excess, result.worst) = (excess, Some(at));
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_long_output_are_judged_as_one() {
        let reference = vec![1.0; 3 * PART + 5];
        let mut got = reference.clone();
        for (at, value) in [
            (7, 1.5),
            (PART + 1, 3.0),
            (2 * PART, 3.0),
            (3 * PART + 4, 2.0),
        ] {
            got[at] = value;
        }
        let (absolute, relative) = (0.25, 0.0);
        let found =
            Bound::Fixed { absolute, relative }.compare(Dtype::F64, &got, &reference, false);
        assert_eq!((found.wrong, found.worst), (4, Some(PART + 1)));
        assert_eq!(found.largest.0, 2.0);
    }
}
