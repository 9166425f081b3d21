//! A thin, safe layer over the CUDA driver. It calls only what CUDA 11.4 already had, which is
//! JetPack 5's.
//!
//! cudarc's own safe layer is not used: it tracks buffers with events, which would land inside the
//! timed span.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};

use super::{Attempt, Device, LaunchFailure, SmLimits, library};
use crate::host::memory::zeroed;
use crate::model::{Error, FailureKind, Result};

const SUPPORT: &str = concat!(include_str!("../../../kernels/support.ptx"), "\0");
const NOT_READY: u32 = 600;

/// Calls the driver, and gives its code. Every use passes pointers to live values of the types that
/// the driver's header declares. A function is looked up once, since some are called between two
/// events.
macro_rules! call {
    (@inferred $argument:expr) => { _ };
    ($function:ident($($argument:expr),*)) => {{
        static ADDRESS: OnceLock<Result<usize>> = OnceLock::new();
        let declared: unsafe fn($(call!(@inferred $argument)),*) -> _ = sys::$function;
        match ADDRESS.get_or_init(|| library::address(stringify!($function))) {
            Ok(address) => Ok(unsafe { library::typed(*address, declared)($($argument),*) }),
            Err(error) => Err(error.clone()),
        }
    }};
}

fn check(call: &str, result: CUresult) -> Attempt<()> {
    let fault = match result as u32 {
        0 => return Ok(()),
        700 => "an illegal memory access",
        702 => {
            let detail = "the display's watchdog ended the kernel";
            return Err(LaunchFailure::Kernel(FailureKind::Hang, detail.into()));
        }
        710 => "an assertion failed on the device",
        714 => "its stack overflowed",
        715 | 718 => "an illegal instruction",
        716 => "a misaligned memory access",
        717 => "an access to the wrong address space",
        719 => "it trapped, or made an illegal access to shared memory",
        // A stub library can name no error, not even its own.
        34 => return Err(error!("{call} failed: CUDA_ERROR_STUB_LIBRARY").into()),
        _ => return Err(error!("{call} failed: {}", error_name(result)).into()),
    };
    let detail = format!("{fault} ({result:?})");
    Err(LaunchFailure::Kernel(FailureKind::Fault, detail))
}

fn error_name(result: CUresult) -> String {
    let mut name = std::ptr::null();
    if call!(cuGetErrorName(result, &mut name)).is_ok_and(|it| it as u32 == 0) && !name.is_null() {
        // SAFETY: the driver wrote a pointer to a static string.
        return unsafe { CStr::from_ptr(name) }.to_string_lossy().into();
    }
    format!("error {}", result as u32)
}

/// Calls the driver, and fails unless it succeeded.
macro_rules! cuda {
    ($function:ident($($argument:expr),*)) => {
        call!($function($($argument),*))
            .map_err(LaunchFailure::from)
            .and_then(|result| check(stringify!($function), result))
    };
}

/// Calls a function whose first parameter receives its result.
macro_rules! cuda_get {
    ($initial:expr, $function:ident($($argument:expr),*)) => {{
        let mut result = $initial;
        cuda!($function(&mut result $(, $argument)*)).map(|()| result)
    }};
}

/// The first visible GPU. `--device` selects another by hiding the rest.
fn first_device() -> Attempt<sys::CUdevice> {
    cuda!(cuInit(0))?;
    cuda_get!(0, cuDeviceGet(0))
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Attempt<u32> {
    cuda_get!(0, cuDeviceGetAttribute(attribute, device)).map(|value| value.max(0) as u32)
}

fn spell(prefix: &str, uuid: sys::CUuuid) -> String {
    let hex = hex::encode(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    format!("{prefix}-{}", groups.join("-"))
}

fn limits(device: sys::CUdevice) -> Attempt<SmLimits> {
    use Attribute::*;
    let get = |which| attribute(device, which);
    let is_ampere_or_later = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? >= 8;
    Ok(SmLimits {
        threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        blocks: get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
        registers: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
        shared: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        reserved_shared: get(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?,
        shared_unit: if is_ampere_or_later { 128 } else { 256 },
    })
}

pub fn describe() -> Attempt<Device> {
    use Attribute::*;
    let device = first_device()?;
    let get = |which| attribute(device, which);
    let mut name = [0u8; 256];
    cuda!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    let name = name.to_string_lossy().into_owned();
    let blank = sys::CUuuid { bytes: [0; 16] };
    let slice = name
        .contains(" MIG ")
        .then(|| cuda_get!(blank, cuDeviceGetUuid_v2(device)))
        .transpose()?;
    let version = cuda_get!(0, cuDriverGetVersion())?;
    Ok(Device {
        name,
        uuid: spell("GPU", cuda_get!(blank, cuDeviceGetUuid(device))?),
        // A driver from before CUDA 11 does not know them all, and can still run programs.
        limits: limits(device).unwrap_or_default(),
        slice: slice.map(|uuid| spell("MIG", uuid)),
        is_integrated: get(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
        is_exclusive: get(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE).unwrap_or(1) != 0,
        major: get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        minor: get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        sm_count: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        memory_bytes: cuda_get!(0, cuDeviceTotalMem_v2(device))? as u64,
        memory_clock_khz: get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE).unwrap_or(0),
        bus_bits: get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH).unwrap_or(0),
        driver_cuda: format!("{}.{}", version / 1000, version % 1000 / 10),
    })
}

/// A context with one stream. It, its modules and its events last as long as the worker process.
pub struct GpuContext {
    stream: sys::CUstream,
    /// How long one wait for the stream may take before it is a hang.
    pub patience: Duration,
    pub(super) support: LoadedModule,
    pub(super) sm_count: u32,
    pub(super) threads_per_sm: u32,
    pub(super) l2_bytes: usize,
    /// A kernel can opt in to this much shared memory at most.
    pub(super) shared_per_block: u32,
}

#[derive(Clone, Copy)]
pub struct LoadedModule(sys::CUmodule);

#[derive(Clone, Copy)]
pub struct KernelFunction(sys::CUfunction);

#[derive(Clone, Copy)]
pub struct Event(sys::CUevent);

/// Device memory, freed on drop.
pub struct Memory {
    pub address: u64,
    pub bytes: usize,
}

/// Eight words of host memory that the GPU reads and writes while it runs.
pub struct Mailbox {
    host: *mut u64,
    pub address: u64,
}

impl LoadedModule {
    pub fn load(image: &[u8]) -> Attempt<LoadedModule> {
        cuda_get!(null_mut(), cuModuleLoadData(image.as_ptr().cast())).map(LoadedModule)
    }

    /// None of its kernels may be running, or be launched again.
    pub(super) fn unload(self) {
        cuda!(cuModuleUnload(self.0)).ok();
    }

    pub fn function(self, symbol: &str) -> Attempt<KernelFunction> {
        let name = CString::new(symbol).unwrap_or_default();
        cuda_get!(null_mut(), cuModuleGetFunction(self.0, name.as_ptr())).map(KernelFunction)
    }
}

impl KernelFunction {
    /// Its registers, and its static shared and local memory in bytes.
    pub fn costs(self) -> Attempt<[u32; 3]> {
        use CUfunction_attribute::*;
        let get = |attribute| {
            cuda_get!(0, cuFuncGetAttribute(attribute, self.0)).map(|value| value.max(0) as u32)
        };
        Ok([
            get(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
            get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
        ])
    }

    /// Opts in to more than the 48 KiB that every kernel may have.
    pub fn allow_shared(self, bytes: u32) -> Attempt<()> {
        let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let bytes = bytes as i32;
        if bytes <= cuda_get!(0, cuFuncGetAttribute(limit, self.0))? {
            Ok(())
        } else {
            cuda!(cuFuncSetAttribute(self.0, limit, bytes))
        }
    }

    pub fn blocks_per_sm(self, threads: u32, shared: u32) -> Attempt<u32> {
        cuda_get!(
            0,
            cuOccupancyMaxActiveBlocksPerMultiprocessor(self.0, threads as i32, shared as usize)
        )
        .map(|blocks| blocks as u32)
    }
}

impl GpuContext {
    pub fn open(patience: Duration) -> Attempt<GpuContext> {
        use Attribute::*;
        let device = first_device()?;
        let get = |which| attribute(device, which);
        let context = cuda_get!(null_mut(), cuDevicePrimaryCtxRetain(device))?;
        cuda!(cuCtxSetCurrent(context))?;
        Ok(GpuContext {
            // The stream blocks, so that it waits for the copies, which use the default stream.
            stream: cuda_get!(null_mut(), cuStreamCreate(0))?,
            patience,
            support: LoadedModule::load(SUPPORT.as_bytes())?,
            sm_count: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            threads_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            l2_bytes: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
            shared_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        })
    }

    /// Loads a cubin.
    pub fn load(&self, cubin: &[u8]) -> Attempt<LoadedModule> {
        LoadedModule::load(cubin)
    }

    pub(super) fn allocate(&self, bytes: usize) -> Attempt<Memory> {
        let about = |error: Error| error.about(format!("allocating {} MiB", bytes >> 20));
        let address = cuda_get!(0, cuMemAlloc_v2(bytes.max(1)))
            .map_err(|failure| failure.explained(about))?;
        Ok(Memory { address, bytes })
    }

    pub(super) fn mailbox(&self) -> Attempt<Mailbox> {
        let host = cuda_get!(
            null_mut(),
            cuMemHostAlloc(Mailbox::WORDS * 8, sys::CU_MEMHOSTALLOC_DEVICEMAP)
        )?;
        Ok(Mailbox {
            host: host.cast(),
            address: cuda_get!(0, cuMemHostGetDevicePointer_v2(host, 0))?,
        })
    }

    pub(super) fn event(&self) -> Attempt<Event> {
        cuda_get!(null_mut(), cuEventCreate(0)).map(Event)
    }

    pub(super) fn record(&self, event: Event) -> Attempt<()> {
        cuda!(cuEventRecord(event.0, self.stream))
    }

    /// In microseconds, to the nanosecond.
    pub(super) fn elapsed(&self, start: Event, end: Event) -> Attempt<f64> {
        cuda_get!(0f32, cuEventElapsedTime(start.0, end.0))
            .map(|ms| (f64::from(ms) * 1e6).round() / 1e3)
    }

    pub(super) fn fill(&self, address: u64, bytes: usize, value: u8) -> Attempt<()> {
        cuda!(cuMemsetD8Async(address, value, bytes, self.stream))
    }

    pub(super) fn copy(&self, to: u64, from: u64, bytes: usize) -> Attempt<()> {
        cuda!(cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream))
    }

    pub(super) fn upload(&self, address: u64, bytes: &[u8]) -> Attempt<()> {
        cuda!(cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()))
    }

    pub(super) fn download(&self, address: u64, count: usize) -> Attempt<Vec<u8>> {
        self.wait()?;
        let mut bytes = zeroed::<u8>(count);
        cuda!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, count)).map(|()| bytes)
    }

    /// Each argument is the little-endian bytes of a parameter, in a word of its own.
    pub(super) fn launch(
        &self,
        function: KernelFunction,
        grid: [u32; 3],
        block: [u32; 3],
        shared: u32,
        arguments: &[u64],
    ) -> Attempt<()> {
        let mut pointers: Vec<*mut c_void> = arguments
            .iter()
            .map(|argument| std::ptr::from_ref(argument).cast_mut().cast())
            .collect();
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        cuda!(cuLaunchKernel(
            function.0,
            gx,
            gy,
            gz,
            bx,
            by,
            bz,
            shared,
            self.stream,
            pointers.as_mut_ptr(),
            null_mut()
        ))
    }

    /// Waits for the stream. It polls, because the driver's own wait could not give up on a hung
    /// kernel.
    pub(super) fn wait(&self) -> Attempt<()> {
        let start = Instant::now();
        loop {
            let state = call!(cuStreamQuery(self.stream))?;
            match start.elapsed() {
                _ if state as u32 != NOT_READY => return check("cuStreamQuery", state),
                waited if waited > self.patience => {
                    let detail = format!(
                        "it did not finish within {} s; `timeout` in the manifest allows longer",
                        self.patience.as_secs_f64()
                    );
                    return Err(LaunchFailure::Kernel(FailureKind::Hang, detail));
                }
                waited if waited > Duration::from_millis(50) => {
                    std::thread::sleep(Duration::from_micros(200))
                }
                _ => std::hint::spin_loop(),
            }
        }
    }

    /// Whether nothing is running. Freeing memory would otherwise wait, without limit, for a hung
    /// kernel.
    pub(super) fn is_idle(&self) -> bool {
        call!(cuStreamQuery(self.stream)).is_ok_and(|state| state as u32 != NOT_READY)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        cuda!(cuMemFree_v2(self.address)).ok();
    }
}

impl Mailbox {
    const WORDS: usize = 8;

    pub fn get(&self, word: usize) -> u64 {
        // SAFETY: the allocation holds `WORDS` words and is never freed.
        unsafe { self.host.add(word % Mailbox::WORDS).read_volatile() }
    }

    pub fn set(&self, word: usize, value: u64) {
        // SAFETY: as for `get`.
        unsafe { self.host.add(word % Mailbox::WORDS).write_volatile(value) };
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }
}
