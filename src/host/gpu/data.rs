//! The bytes of buffers: numbers to elements and back, and inputs from formulas. Made on the host,
//! with rounding to nearest even, so they are the same on every machine.

use half::{bf16, f16};

use crate::host::memory::zeroed;
use crate::model::formula::{Formula, Params};
use crate::model::{Dtype, Error, Result};

/// Elements evaluated at once: few enough to stay in the L1 cache.
const BLOCK: usize = 1024;
/// The elements that are worth a thread of their own.
const PER_THREAD: usize = 1 << 18;

/// A binary float narrower than a double.
struct Narrow {
    exponent_bits: i32,
    fraction_bits: i32,
    /// Without an infinity, the top exponent holds numbers too, and the largest saturates.
    has_infinity: bool,
}

const E4M3: Narrow = Narrow {
    exponent_bits: 4,
    fraction_bits: 3,
    has_infinity: false,
};
const E5M2: Narrow = Narrow {
    exponent_bits: 5,
    fraction_bits: 2,
    has_infinity: true,
};
const F16: Narrow = Narrow {
    exponent_bits: 5,
    fraction_bits: 10,
    has_infinity: true,
};
const BF16: Narrow = Narrow {
    exponent_bits: 8,
    fraction_bits: 7,
    has_infinity: true,
};

impl Narrow {
    /// Rounds once, straight from the double. `half` goes through a single on some processors and
    /// not on others.
    fn encode(&self, value: f64) -> u64 {
        let width = self.exponent_bits + self.fraction_bits;
        let all_ones = (1u64 << width) - 1;
        if value.is_nan() {
            return all_ones;
        }
        let largest = if self.has_infinity {
            all_ones >> self.fraction_bits << self.fraction_bits
        } else {
            all_ones - 1
        };
        let least_exponent = 2 - (1 << (self.exponent_bits - 1));
        let exponent = (((value.to_bits() >> 52) & 0x7ff) as i32 - 1023).clamp(least_exponent, 200);
        let scale = f64::from_bits(((1023 + self.fraction_bits - exponent) as u64) << 52);
        let steps = (value.abs() * scale).min(1e9).round_ties_even() as u64;
        let magnitude = (((exponent - least_exponent) as u64) << self.fraction_bits) + steps;
        u64::from(value.is_sign_negative()) << width | magnitude.min(largest)
    }
}

fn decode_e4m3(byte: u8) -> f64 {
    let magnitude = match (i32::from(byte >> 3 & 15), f64::from(byte & 7)) {
        (15, 7.0) => f64::NAN,
        (0, fraction) => libm::scalbn(fraction, -9),
        (exponent, fraction) => libm::scalbn(8.0 + fraction, exponent - 10),
    };
    if byte < 128 { magnitude } else { -magnitude }
}

/// One element's bits. Integers are cut towards zero and wrap, as in C.
#[inline]
pub fn encode(dtype: Dtype, value: f64) -> u64 {
    match dtype {
        Dtype::U8 => u64::from(value as i64 as u8),
        Dtype::I32 | Dtype::U32 => u64::from(value as i64 as u32),
        Dtype::I64 => value as i64 as u64,
        Dtype::E4m3 => E4M3.encode(value),
        Dtype::E5m2 => E5M2.encode(value),
        Dtype::F16 => F16.encode(value),
        Dtype::Bf16 => BF16.encode(value),
        // Processors disagree on the sign of a NaN that they make.
        Dtype::F32 if value.is_nan() => 0x7fc0_0000,
        Dtype::F64 if value.is_nan() => 0x7ff8 << 48,
        Dtype::F32 => (value as f32).to_bits().into(),
        Dtype::F64 => value.to_bits(),
    }
}

pub fn decode(dtype: Dtype, element: &[u8]) -> f64 {
    let high_first = element.iter().rev();
    let bits = high_first.fold(0u64, |bits, byte| bits << 8 | u64::from(*byte));
    match dtype {
        Dtype::U8 | Dtype::U32 => bits as f64,
        Dtype::I32 => f64::from(bits as i32),
        Dtype::I64 => bits as i64 as f64,
        Dtype::E4m3 => decode_e4m3(bits as u8),
        Dtype::E5m2 => f16::from_bits((bits as u16) << 8).to_f64(),
        Dtype::F16 => f16::from_bits(bits as u16).to_f64(),
        Dtype::Bf16 => bf16::from_bits(bits as u16).to_f64(),
        Dtype::F32 => f32::from_bits(bits as u32).into(),
        Dtype::F64 => f64::from_bits(bits),
    }
}

pub fn encode_into(dtype: Dtype, values: &[f64], bytes: &mut [u8]) {
    fn each<const SIZE: usize>(dtype: Dtype, values: &[f64], bytes: &mut [u8]) {
        for (element, value) in bytes.chunks_exact_mut(SIZE).zip(values) {
            element.copy_from_slice(&encode(dtype, *value).to_le_bytes()[..SIZE]);
        }
    }
    match dtype.size() {
        1 => each::<1>(dtype, values, bytes),
        2 => each::<2>(dtype, values, bytes),
        4 => each::<4>(dtype, values, bytes),
        _ => each::<8>(dtype, values, bytes),
    }
}

/// A buffer whose element `i` is the formula's value at `i`.
pub fn generate(
    dtype: Dtype,
    len: usize,
    formula: &Formula,
    params: &Params,
    seed: u64,
) -> Result<Vec<u8>> {
    let mut bytes = zeroed(len * dtype.size());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = len.div_ceil(threads).max(PER_THREAD);
    let fill = |start: usize, part: &mut [u8]| -> Result<()> {
        for (block, bytes) in part.chunks_mut(BLOCK * dtype.size()).enumerate() {
            let length = bytes.len() / dtype.size();
            let values = formula.elements(params, seed, (start + block * BLOCK) as u64, length)?;
            encode_into(dtype, &values, bytes);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let parts = bytes.chunks_mut(share * dtype.size()).enumerate();
        let workers: Vec<_> = parts
            .map(|(at, part)| scope.spawn(move || fill(at * share, part)))
            .collect();
        workers.into_iter().try_for_each(|worker| {
            worker
                .join()
                .unwrap_or_else(|_| Err(Error::new("filling a buffer failed")))
        })
    })?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_narrow_float_survives_a_round_trip() {
        for (dtype, count) in [
            (Dtype::E4m3, 256u64),
            (Dtype::E5m2, 256),
            (Dtype::F16, 65536),
            (Dtype::Bf16, 65536),
        ] {
            for bits in 0..count {
                let value = decode(dtype, &bits.to_le_bytes()[..dtype.size()]);
                assert!(
                    value.is_nan() || encode(dtype, value) == bits,
                    "{dtype} {bits:#x}"
                );
            }
        }
    }

    #[test]
    fn narrow_floats_round_once_to_nearest_even() {
        let halfway = 1.0 + 2f64.powi(-11);
        assert_eq!(encode(Dtype::F16, halfway), 0x3c00);
        assert_eq!(encode(Dtype::F16, halfway + 1e-12), 0x3c01);
        assert_eq!(encode(Dtype::F16, 65520.0), 0x7c00);
        assert_eq!(
            decode(Dtype::E4m3, &[encode(Dtype::E4m3, -1e6) as u8]),
            -448.0
        );
    }

    #[test]
    fn integers_wrap_as_in_c() {
        assert_eq!(
            (encode(Dtype::U8, 257.9), encode(Dtype::I32, -1.0)),
            (1, 0xffff_ffff)
        );
    }

    #[test]
    fn threads_do_not_change_the_bytes() {
        let len = 2 * PER_THREAD + 7;
        let bytes = generate(
            Dtype::U32,
            len,
            &Formula::parse("i").unwrap(),
            &Params::new(),
            0,
        )
        .unwrap();
        assert!(
            bytes
                .chunks(4)
                .enumerate()
                .all(|(i, element)| decode(Dtype::U32, element) == i as f64)
        );
    }
}
