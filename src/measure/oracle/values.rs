//! What the buffers of a case hold. Every value lies in its input's domain and is exact in its
//! buffer's type, so the kernel and the reference start from the same numbers.

use std::path::Path;

use rayon::prelude::*;

use super::case::{Case, Pattern, Random, Shape};
use crate::host::gpu::{BufferSpec, data};
use crate::model::formula::Params;
use crate::model::{Dtype, Expr, KernelRow, Oracle, Result, Special};

/// A fixed bound cannot grow with the values, and a sum in f16 cannot hold large ones. With either,
/// values stay this small unless a domain says otherwise.
const SMALL_REACH: f64 = 4.0;
/// Past this, a double skips integers.
pub const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

/// A row with its oracle: all that cases are made from.
pub struct Operator<'a> {
    pub row: &'a KernelRow<'a>,
    pub oracle: &'a Oracle,
    /// The artifact's folder, for `.npy` files.
    pub folder: &'a Path,
}

#[derive(Clone)]
pub struct Array {
    pub spec: BufferSpec,
    /// There are none where the buffer is not filled.
    pub values: Vec<f64>,
    /// The least and the greatest finite value that it may hold.
    pub limits: (f64, f64),
    /// Whether any value within those limits is as good as another.
    pub free: bool,
}

/// The buffers of one case, in the bench's order.
#[derive(Clone)]
pub struct Inputs {
    pub params: Params,
    pub arrays: Vec<Array>,
    /// This is the seed of the case that they were made for.
    pub seed: u32,
}

/// The elements of each output, in the bench's order.
pub type Outputs = Vec<Vec<f64>>;

impl Inputs {
    pub fn outputs(&self) -> impl Iterator<Item = &BufferSpec> {
        let specs = self.arrays.iter().map(|array| &array.spec);
        specs.filter(|spec| spec.role.is_output())
    }

    pub fn elements(&self) -> usize {
        self.arrays.iter().map(|array| array.spec.len).sum()
    }

    pub fn holds_nan(&self) -> bool {
        let mut values = self.arrays.iter().flat_map(|array| &array.values);
        values.any(|value| value.is_nan())
    }
}

/// The nearest value that the type holds.
pub fn round(dtype: Dtype, value: f64) -> f64 {
    let stored = || data::encode(dtype, value).to_le_bytes();
    match dtype {
        Dtype::F64 => value,
        Dtype::F32 => f64::from(value as f32),
        _ => data::decode(dtype, &stored()[..dtype.size()]),
    }
}

pub fn decode_all(dtype: Dtype, bytes: &[u8]) -> Vec<f64> {
    let elements = bytes.chunks_exact(dtype.size());
    elements.map(|it| data::decode(dtype, it)).collect()
}

pub fn encode_all(dtype: Dtype, values: &[f64]) -> Vec<u8> {
    let mut bytes = vec![0; values.len() * dtype.size()];
    data::encode_into(dtype, values, &mut bytes);
    bytes
}

fn type_limits(dtype: Dtype) -> (f64, f64) {
    let either_way = |most: f64| (-most, most);
    match dtype {
        Dtype::U8 => (0.0, 255.0),
        Dtype::I32 => (i32::MIN.into(), i32::MAX.into()),
        Dtype::U32 => (0.0, u32::MAX.into()),
        Dtype::I64 => either_way(LARGEST_EXACT / 2.0),
        Dtype::E4m3 => either_way(448.0),
        Dtype::E5m2 => either_way(57_344.0),
        Dtype::F16 => either_way(65_504.0),
        Dtype::Bf16 | Dtype::F32 | Dtype::F64 => either_way(3e38),
    }
}

fn special_of(pattern: Pattern) -> Option<(Special, f64)> {
    match pattern {
        Pattern::Nan => Some((Special::Nan, f64::NAN)),
        Pattern::Infinity => Some((Special::Infinity, f64::INFINITY)),
        Pattern::MinusInfinity => Some((Special::MinusInfinity, f64::NEG_INFINITY)),
        _ => None,
    }
}

/// What the oracle may put into one input.
pub struct Freedom<'a> {
    pub dtype: Dtype,
    /// Whether it chooses the finite values.
    pub is_free: bool,
    pub special: &'a [Special],
}

/// The patterns that these inputs can take. `accumulate` is the type that sums are declared in.
pub fn patterns(inputs: &[Freedom<'_>], accumulate: Option<Dtype>) -> Vec<Pattern> {
    let can_make = |pattern: &Pattern| match (pattern, special_of(*pattern)) {
        (Pattern::Own, _) => false,
        (Pattern::Ordinary, _) => true,
        // Equal terms round the same way every time, so a narrow sum drifts. So does a correct one
        // in f32, by more than the bound of f32 buffers allows.
        (Pattern::Constant, _) => {
            !accumulate.is_some_and(Dtype::is_narrow)
                && inputs.iter().any(|it| it.is_free && it.dtype.is_narrow())
        }
        (_, Some((special, _))) => inputs.iter().any(|it| it.special.contains(&special)),
        (_, None) => inputs.iter().any(|it| it.is_free),
    };
    let usable = Pattern::ALL.iter().map(|it| it.0).filter(can_make);
    // Ordinary values come twice, since they give the tightest bounds.
    usable.chain([Pattern::Ordinary]).collect()
}

/// The least and the greatest finite value of an input, given the ends of its domain.
pub fn limits(dtype: Dtype, [min, max]: [Option<f64>; 2], stays_small: bool) -> (f64, f64) {
    let (lowest, highest) = type_limits(dtype);
    let is_small = stays_small && dtype.is_float();
    let reach = if is_small { SMALL_REACH } else { f64::INFINITY };
    let least = min.unwrap_or(max.unwrap_or(0.0).min(0.0) - reach);
    let most = max.unwrap_or(min.unwrap_or(0.0).max(0.0) + reach);
    let (least, most) = (least.max(lowest), most.min(highest));
    if dtype.is_float() {
        (least, most)
    } else {
        (least.ceil(), most.floor())
    }
}

/// How a case's seed deals its pattern out to the free inputs.
pub struct Deal {
    pattern: Pattern,
    /// Half the cases give the pattern to one input alone, so that another's does not hide its
    /// effect. The others then get `others`.
    pub alone: Option<usize>,
    others: Pattern,
    /// It is 0, 1 or 2.
    pub strength: usize,
}

impl Deal {
    pub fn of(case: &Case, free_inputs: usize) -> Deal {
        let mut random = Random::new(case.seed, 0);
        let is_for_all = case.values == Pattern::Ordinary || special_of(case.values).is_some();
        Deal {
            pattern: case.values,
            alone: Some(random.below(2 * free_inputs))
                .filter(|at| *at < free_inputs && !is_for_all),
            others: random.pick([Pattern::Ordinary, Pattern::Ordinary, Pattern::Positive]),
            strength: random.below(3),
        }
    }

    /// The finite values of the free input at this place.
    pub fn values(
        &self,
        place: usize,
        dtype: Dtype,
        len: usize,
        limits: (f64, f64),
        random: &mut Random,
    ) -> Vec<f64> {
        let is_chosen = self.alone.is_none_or(|only| only == place);
        let pattern = if is_chosen { self.pattern } else { self.others };
        if !dtype.is_float() {
            return integers(pattern, len, limits, random);
        }
        let mut values = floats(pattern, self.strength, len, random);
        let each = values.par_iter_mut().with_min_len(1 << 14);
        each.for_each(|value| *value = fit(*value, dtype, limits));
        values
    }

    /// Puts the pattern's special value, if an input allows it, in one place, in a few, or in most.
    pub fn scatter(&self, values: &mut [f64], allowed: &[Special], random: &mut Random) {
        let Some((_, value)) = special_of(self.pattern).filter(|it| allowed.contains(&it.0)) else {
            return;
        };
        let len = values.len();
        for _ in 0..[1, len.div_ceil(64), len][self.strength].min(len) {
            values[random.below(len)] = value;
        }
    }
}

impl Operator<'_> {
    pub fn params(&self, shape: &Shape) -> Params {
        let mut params = self.row.params.clone();
        for (name, value) in shape {
            params.insert(name.clone(), f64::from(*value));
        }
        params
    }

    /// Whether the oracle chooses a buffer's values. An integer may be an index, and an output that
    /// starts from a constant is an accumulator, so without a domain both keep their fill.
    fn is_free(&self, name: &str) -> bool {
        let Some(buffer) = self.row.work.buffers.get(name) else {
            return false;
        };
        let is_float = self.row.dtype(buffer).is_ok_and(Dtype::is_float);
        let varies = |fill: &Expr| fill.formula().is_ok_and(|it| it.names().contains(&"i"));
        match (self.oracle.domains.get(name), &buffer.fill) {
            (Some(domain), _) => !domain.keep,
            (None, Some(fill)) => is_float && (!buffer.output || varies(fill)),
            (None, None) => is_float && buffer.seed.is_some(),
        }
    }

    /// What the oracle may do to a buffer. It does nothing to most outputs, or to a kept input.
    pub fn input(&self, name: &str, dtype: Dtype) -> Option<Freedom<'_>> {
        let domain = self.oracle.domains.get(name);
        let special = domain.map_or(&[][..], |it| &it.special);
        let is_free = self.is_free(name);
        (is_free || !special.is_empty()).then_some(Freedom {
            dtype,
            is_free,
            special,
        })
    }

    fn limits(&self, spec: &BufferSpec, params: &Params) -> Result<(f64, f64)> {
        let (name, dtype) = (&spec.name, spec.dtype);
        let domain = self.oracle.domains.get(name);
        let end = |expr: Option<&Expr>| expr.map(|it| it.formula()?.evaluate(params)).transpose();
        let min = end(domain.and_then(|it| it.min.as_ref()))?;
        let max = end(domain.and_then(|it| it.max.as_ref()))?;
        let stays_small =
            self.oracle.fixed_bounds().is_some() || self.oracle.accumulate == Some(Dtype::F16);
        match limits(dtype, [min, max], stays_small) {
            (least, most) if least <= most => Ok((least, most)),
            (least, most) => {
                bail!("the domain of {name}, from {least} to {most}, holds no {dtype}")
            }
        }
    }

    pub fn inputs(&self, case: &Case) -> Result<Inputs> {
        let params = self.params(&case.shape);
        let row = KernelRow {
            params: params.clone(),
            ..self.row.clone()
        };
        let buffers = &self.row.work.buffers;
        let free = Vec::from_iter(buffers.keys().filter(|name| self.is_free(name)));
        let (deal, mut arrays) = (Deal::of(case, free.len()), Vec::new());
        for (stream, (name, buffer)) in (1..).zip(buffers) {
            let spec = BufferSpec::new(name, buffer, &row, self.folder)?;
            let limits = self.limits(&spec, &params)?;
            let place = free.iter().position(|it| *it == name);
            let mut random = Random::new(case.seed, stream);
            let mut values = match place.filter(|_| case.values != Pattern::Own) {
                Some(place) => deal.values(place, spec.dtype, spec.len, limits, &mut random),
                None => own_fill(&spec, &params, case.seed)?,
            };
            if let Some(input) = self.input(name, spec.dtype) {
                deal.scatter(&mut values, input.special, &mut random);
            }
            arrays.push(Array {
                spec,
                values,
                limits,
                free: place.is_some(),
            });
        }
        Ok(Inputs {
            params,
            arrays,
            seed: case.seed,
        })
    }
}

fn own_fill(spec: &BufferSpec, params: &Params, seed: u32) -> Result<Vec<f64>> {
    let reseeded = BufferSpec {
        seed: spec.seed + (u64::from(seed) << 32),
        ..spec.clone()
    };
    let bytes = reseeded.content(params)?.unwrap_or_default();
    Ok(decode_all(spec.dtype, &bytes))
}

fn floats(pattern: Pattern, strength: usize, len: usize, random: &mut Random) -> Vec<f64> {
    let mut last = 0.0;
    let element = |at: usize| {
        last = match pattern {
            Pattern::Positive => random.uniform() * [1.0, 2.0, 16.0][strength],
            Pattern::Wide => random.bell() * [2.0, 4.0, 12.0][strength],
            // The exponential of 89 overflows f32, and the square of 256 overflows f16.
            Pattern::Large => random.bell() * [100.0, 300.0, 1000.0][strength],
            // Their squares are near the epsilon of a norm.
            Pattern::Tiny => random.bell() * [1e-2, 1e-3, 1e-4][strength],
            Pattern::Negative => -(0.05 + random.uniform()) * [1.0, 4.0, 10.0][strength],
            Pattern::VeryNegative => random.bell() - [30.0, 200.0, 20_000.0][strength],
            Pattern::Cancelling if at % 2 == 1 => random.bell() / 16.0 - last,
            Pattern::Cancelling if strength == 0 => random.bell() * 8.0,
            // The whole sum is small, and any two terms fit in f16, but three of one sign do not.
            Pattern::Cancelling => {
                random.pick([-1.0, 1.0]) * (24_000.0 + 8000.0 * random.uniform())
            }
            Pattern::Offset => random.bell() + [10.0, 100.0, 1000.0][strength],
            Pattern::Constant if at == 0 => (1.0 + random.uniform()) / [1.0, 8.0, 64.0][strength],
            Pattern::Constant => last,
            Pattern::Sparse if random.below([4, 32, 256][strength]) == 0 => random.bell() * 8.0,
            Pattern::Sparse | Pattern::Zeros => 0.0,
            Pattern::Own | Pattern::Ordinary => random.bell(),
            Pattern::Nan | Pattern::Infinity | Pattern::MinusInfinity => random.bell(),
        };
        last
    };
    (0..len).map(element).collect()
}

/// Brings a value into a domain by reflecting it at the ends, which keeps the values distinct, and
/// rounds it.
fn fit(value: f64, dtype: Dtype, (least, most): (f64, f64)) -> f64 {
    let inside = |value: &f64| (least..=most).contains(value);
    let width = most - least;
    let reflected = match value {
        _ if inside(&value) || width == 0.0 => value.clamp(least, most),
        _ if value < least => least + width.min((least - value) % width),
        _ => most - width.min((value - most) % width),
    };
    let rounded = round(dtype, reflected);
    if inside(&rounded) {
        return rounded;
    }
    let inward = if rounded < least { 1.0 } else { -1.0 };
    let steps = (-40..0).map(|power| libm::scalbn(reflected.abs().max(1.0), power));
    let mut candidates = steps.map(|step| round(dtype, reflected + inward * step));
    candidates.find(inside).unwrap_or(rounded)
}

fn integers(pattern: Pattern, len: usize, limits: (f64, f64), random: &mut Random) -> Vec<f64> {
    let (least, most) = limits;
    let (count, zero) = (most - least + 1.0, 0f64.clamp(least, most));
    let element = |_| {
        let share = random.uniform();
        let value = match pattern {
            Pattern::Zeros => zero,
            Pattern::Sparse if random.below(16) > 0 => zero,
            Pattern::Tiny => zero + 4.0 * share,
            Pattern::Large | Pattern::Cancelling => random.pick([least, most]),
            Pattern::Offset => most + 1.0 - 4.0 * share,
            Pattern::VeryNegative => least + 4.0 * share,
            Pattern::Negative => least + share * count / 2.0,
            _ => least + share * count,
        };
        value.floor().clamp(least, most)
    };
    (0..len).map(element).collect()
}
