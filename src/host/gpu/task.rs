//! A row of a kernel bench with every size worked out and every argument typed: what a worker is
//! told to launch.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Device, data, npy};
use crate::host::files;
use crate::host::toolchain::{Module, Parameter};
use crate::model::formula::{Formula, Params};
use crate::model::{Buffer, Cache, Dtype, Error, Expr, KernelRow, Launch, Parity, Result};

const GUARD_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    pub params: Params,
    pub buffers: Vec<BufferSpec>,
    pub launches: Vec<LaunchSpec>,
    pub cold: bool,
    pub samples: usize,
    pub timeout_s: f64,
    /// The bytes on each side of a buffer that no kernel may write.
    pub guard_bytes: usize,
    pub parity: Option<Parity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BufferRole {
    Input,
    Output,
    /// Filled, and then updated in place.
    InPlace,
    Scratch,
}

impl BufferRole {
    pub fn is_output(self) -> bool {
        matches!(self, BufferRole::Output | BufferRole::InPlace)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BufferSpec {
    pub name: String,
    pub dtype: Dtype,
    pub len: usize,
    pub role: BufferRole,
    pub fill: Option<String>,
    pub seed: u64,
    pub file: Option<PathBuf>,
    /// Two buffers of one size start with the same bytes if this is the same.
    pub recipe: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchSpec {
    pub kernel: String,
    pub symbol: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    /// By its place among the task's buffers.
    Buffer(usize),
    Bits(u64),
}

impl Task {
    /// `folder` is the artifact's, for `.npy` files. No parity is asked for.
    pub fn new(row: &KernelRow<'_>, module: &Module, folder: &Path) -> Result<Task> {
        let mut task = Task::without_launches(row, folder)?;
        for launch in &row.work.launch {
            let spec = LaunchSpec::new(launch, row, module, &task.buffers)?;
            task.launches.push(spec);
        }
        Ok(task)
    }

    /// All that is known before the row is compiled.
    pub fn without_launches(row: &KernelRow<'_>, folder: &Path) -> Result<Task> {
        let mut buffers = Vec::new();
        for (name, buffer) in &row.work.buffers {
            let spec = BufferSpec::new(name, buffer, row, folder);
            buffers.push(spec.map_err(|error| error.about(format!("buffer {name}")))?);
        }
        Ok(Task {
            name: row.name.clone(),
            params: row.params.clone(),
            buffers,
            launches: Vec::new(),
            cold: row.work.cache == Cache::Cold,
            samples: row.work.samples.0,
            timeout_s: row.bench.time_limit.as_secs_f64(),
            parity: None,
            guard_bytes: GUARD_BYTES,
        })
    }

    /// Refuses buffers that the GPU could never hold, before the host tries to fill them.
    pub fn fits(&self, device: &Device) -> Result<()> {
        let copies = |buffer: &BufferSpec| 1 + u128::from(buffer.role == BufferRole::InPlace);
        let sizes = self
            .buffers
            .iter()
            .map(|it| it.bytes() as u128 * copies(it));
        let needed: u128 = sizes.sum();
        if needed <= device.memory_bytes.into() {
            return Ok(());
        }
        let (needed, there) = (needed >> 20, device.memory_bytes >> 20);
        let lack = error!("its buffers need {needed} MiB of memory, and this GPU has {there} MiB");
        Err(lack.note(
            "use a smaller shape or a larger board; a buffer that is updated in place is held \
             twice",
        ))
    }

    /// Whether it works on the very inputs and outputs that the other does.
    pub fn has_buffers_of(&self, other: &Task) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            Vec::from_iter(
                it.buffers
                    .iter()
                    .filter(|it| it.role != BufferRole::Scratch),
            )
        });
        ours.len() == theirs.len()
            && ours
                .iter()
                .zip(theirs)
                .all(|(ours, theirs)| ours.is_like(theirs))
    }

    pub fn outputs(&self) -> impl Iterator<Item = &BufferSpec> + Clone {
        self.buffers.iter().filter(|buffer| buffer.role.is_output())
    }
}

/// The most that a row takes of the GPU's memory, with the copies that its checks make. It is known
/// before the row is compiled.
pub fn bytes_needed(row: &KernelRow<'_>, folder: &Path) -> u64 {
    let size = |buffer: &Buffer| match (&buffer.file, &buffer.len) {
        (Some(file), _) => folder.join(file).metadata().ok().map(|it| it.len()),
        (_, len) => Some(
            (len.as_ref()?.evaluate(&row.params).ok()? * row.dtype(buffer).ok()?.size() as f64)
                as u64,
        ),
    };
    let sizes = row
        .work
        .buffers
        .values()
        .map(|it| size(it).unwrap_or(u64::MAX));
    sizes.fold(0, u64::saturating_add).saturating_mul(3)
}

impl BufferSpec {
    pub fn new(
        name: &str,
        buffer: &Buffer,
        row: &KernelRow<'_>,
        folder: &Path,
    ) -> Result<BufferSpec> {
        let (params, dtype) = (&row.params, row.dtype(buffer)?);
        let file = buffer.file.as_ref().map(|file| folder.join(file));
        let stated = match &buffer.len {
            Some(len) => Some(len.formula()?.count(params, 1, 1 << 48)? as usize),
            None => None,
        };
        let read = file.as_ref().map(|file| npy::read(file, dtype));
        let from_file = read.transpose()?;
        let in_file = from_file.as_ref().map(|it| it.len() / dtype.size());
        if let (Some(stated), Some(in_file)) = (stated, in_file)
            && stated != in_file
        {
            let refusal = error!("`len` is {stated}, and its file holds {in_file} elements");
            return Err(refusal.note("leave `len` out"));
        }
        let by_seed = if dtype.is_float() {
            "2 * uniform(i) - 1"
        } else {
            "hash(i) % 256"
        };
        let formula = buffer.fill.as_ref().map(|fill| fill.0.clone());
        let fill = formula.or(buffer.seed.map(|_| by_seed.into()));
        let role = match (fill.is_some() || file.is_some(), buffer.output) {
            (true, false) => BufferRole::Input,
            (true, true) => BufferRole::InPlace,
            (false, true) => BufferRole::Output,
            (false, false) => BufferRole::Scratch,
        };
        let seed = buffer.seed.unwrap_or(0).into();
        let recipe = match (from_file, &fill) {
            (Some(bytes), _) => files::sha256(&bytes),
            (None, Some(fill)) => {
                let formula = Formula::parse(fill)?;
                let used = formula.names().into_iter().map(|name| params.get(name));
                format!("{fill} {seed} {:?}", used.collect::<Vec<_>>())
            }
            (None, None) => String::new(),
        };
        Ok(BufferSpec {
            recipe,
            name: name.into(),
            dtype,
            len: stated.or(in_file).unwrap_or(0),
            role,
            fill,
            seed,
            file,
        })
    }

    /// Whether one piece of memory can serve as both.
    pub fn is_like(&self, other: &BufferSpec) -> bool {
        self.name == other.name && self.holds_the_same(other)
    }

    pub fn holds_the_same(&self, other: &BufferSpec) -> bool {
        (self.dtype, self.len, self.role) == (other.dtype, other.len, other.role)
            && self.recipe == other.recipe
    }

    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// What it holds before the first launch, where it is filled.
    pub fn content(&self, params: &Params) -> Result<Option<Vec<u8>>> {
        match (&self.file, &self.fill) {
            (Some(file), _) => npy::read(file, self.dtype).map(Some),
            (None, Some(fill)) => {
                let formula = Formula::parse(fill)?;
                data::generate(self.dtype, self.len, &formula, params, self.seed).map(Some)
            }
            (None, None) => Ok(None),
        }
    }
}

impl LaunchSpec {
    fn new(
        launch: &Launch,
        row: &KernelRow<'_>,
        module: &Module,
        buffers: &[BufferSpec],
    ) -> Result<LaunchSpec> {
        let kernel = module.kernel(&row.fill_in(&launch.kernel))?;
        let count = |expr: &Expr, least: u64| {
            Ok(expr.formula()?.count(&row.params, least, u32::MAX.into())? as u32)
        };
        let sizes = |given: &[Expr]| -> Result<[u32; 3]> {
            let [x, y, z] =
                [0, 1, 2].map(|axis| given.get(axis).map_or(Ok(1), |size| count(size, 1)));
            Ok([x?, y?, z?])
        };
        let (name, takes, gives) = (&kernel.name, kernel.parameters.len(), launch.args.len());
        if takes != gives {
            bail!("{name} takes {takes} arguments, and `args` gives {gives}");
        }
        let typed = launch.args.iter().enumerate().map(|(at, given)| {
            argument(given, kernel.parameters[at], buffers, &row.params)
                .map_err(|error| error.about(format!("argument {} of {name}", at + 1)))
        });
        let shared_bytes = launch.shared.as_ref();
        Ok(LaunchSpec {
            kernel: kernel.name.clone(),
            symbol: kernel.symbol.clone(),
            grid: sizes(&launch.grid)?,
            block: sizes(&launch.block)?,
            shared: shared_bytes.map_or(Ok(0), |bytes| count(bytes, 0))?,
            arguments: typed.collect::<Result<_>>()?,
        })
    }

    pub fn threads(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }
}

fn float_type(sort: char) -> Option<Dtype> {
    match sort {
        'h' => Some(Dtype::F16),
        'B' => Some(Dtype::Bf16),
        'f' => Some(Dtype::F32),
        'd' => Some(Dtype::F64),
        _ => None,
    }
}

fn argument(
    given: &Expr,
    parameter: Parameter,
    buffers: &[BufferSpec],
    params: &Params,
) -> Result<Argument> {
    let name = &given.0;
    if let Some(at) = buffers.iter().position(|buffer| buffer.name == *name) {
        let dtype = buffers[at].dtype;
        if parameter.sort != 'p' {
            bail!("{name} is a buffer, and the kernel takes a scalar there");
        }
        if let Some(wanted) = float_type(parameter.pointee).filter(|it| *it != dtype) {
            bail!("{name} is {dtype}, and the kernel takes a pointer to {wanted}");
        }
        return Ok(Argument::Buffer(at));
    }
    let value = given.evaluate(params)?;
    let span = 256f64.powi(parameter.size.into());
    let range = match (parameter.sort, float_type(parameter.sort)) {
        (_, Some(dtype)) => return Ok(Argument::Bits(data::encode(dtype, value))),
        ('p', _) if value == 0.0 => return Ok(Argument::Bits(0)),
        ('p', _) => bail!("the kernel takes a pointer, and {name} is not a buffer"),
        ('b', _) => 0.0..2.0,
        ('u', _) if parameter.size <= 8 => 0.0..span,
        ('i', _) if parameter.size <= 8 => -span / 2.0..span / 2.0,
        _ => {
            let refusal = Error::new("the kernel takes a struct, which a manifest cannot give");
            return Err(refusal.note("wrap it in a kernel that takes scalars"));
        }
    };
    if value.fract() != 0.0 || !range.contains(&value) {
        let size = parameter.size;
        bail!("{name} is {value}, which does not fit the kernel's {size}-byte integer");
    }
    Ok(Argument::Bits(value as i128 as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pass(given: &str, sort: char, size: u8, pointee: char) -> Result<Argument> {
        let x = BufferSpec {
            name: "x".into(),
            dtype: Dtype::F16,
            len: 1,
            role: BufferRole::Input,
            fill: None,
            seed: 0,
            file: None,
            recipe: String::new(),
        };
        argument(
            &Expr(given.into()),
            Parameter {
                sort,
                size,
                pointee,
            },
            &[x],
            &Params::from([("n".into(), 3.0)]),
        )
    }

    #[test]
    fn a_scalar_takes_the_type_that_the_kernel_declares() {
        assert_eq!(pass("n", 'i', 4, 'i').unwrap(), Argument::Bits(3));
        assert_eq!(
            pass("n", 'f', 4, 'f').unwrap(),
            Argument::Bits(3f32.to_bits().into())
        );
        assert_eq!(pass("n", 'h', 2, 'h').unwrap(), Argument::Bits(0x4200));
        assert_eq!(pass("x", 'p', 8, 'h').unwrap(), Argument::Buffer(0));
    }

    #[test]
    fn an_argument_that_would_be_misread_is_refused() {
        for (result, cause) in [
            (pass("n / 2", 'i', 4, 'i'), "does not fit"),
            (pass("2 ^ 31", 'i', 4, 'i'), "does not fit"),
            (pass("-1", 'u', 8, 'u'), "does not fit"),
            (pass("x", 'i', 4, 'i'), "takes a scalar"),
            (pass("n", 'p', 8, 'f'), "not a buffer"),
            (pass("x", 'p', 8, 'f'), "pointer to f32"),
        ] {
            assert!(result.unwrap_err().message.contains(cause), "{cause}");
        }
    }
}
