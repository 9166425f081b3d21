//! Finds this machine's GPU, board and toolkit, and reads their settings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use super::board::{BoardAccess, Silent, peak_bandwidth};
use super::drm::Card;
use super::idle::IdleContexts;
use super::jetson::Jetson;
use super::nvml::Nvml;
use super::sysroot::Sysroot;
use crate::host::files;
use crate::host::gpu::{Device, worker};
use crate::host::process::{Runner, Worker, interrupt};
use crate::host::toolchain::{self, Toolkit};
use crate::model::{Condition, Conditions, Error, Result};

pub struct Machine {
    pub gpu: Result<Device>,
    pub toolkit: Result<Toolkit>,
    /// What is set, as opposed to what is measured under load.
    pub conditions: Conditions,
    /// What to mount, where a container hides the board or its mode.
    pub hints: Vec<String>,
    /// The value of `CUDA_VISIBLE_DEVICES` that `--device` comes to.
    pub visible: Option<OsString>,
    pub board: Box<dyn BoardAccess>,
    /// An environment that was made to match a bundle, and comes before any other.
    pub python_environment: Option<PathBuf>,
    pub idle: IdleContexts,
    /// While one process has the driver started, each other starts and ends it sooner.
    driver_keeper: Mutex<Option<Worker>>,
    root: Sysroot,
    /// Identifies the GPU on this host, for taking turns on it.
    pub(super) identity: Option<String>,
}

/// `--device` counts among the GPUs that `CUDA_VISIBLE_DEVICES` leaves visible.
fn select(device: &str, visible: Option<&str>) -> Result<String> {
    match (device.parse::<usize>(), visible) {
        (Ok(index), Some(list)) => {
            let mut entries = list.split(',').map(str::trim).filter(|it| !it.is_empty());
            entries.nth(index).map(String::from).ok_or_else(|| {
                error!("there is no device {index} among CUDA_VISIBLE_DEVICES={list}")
                    .note("they count from 0")
            })
        }
        (Err(_), _) if !device.starts_with("GPU-") && !device.starts_with("MIG-") => {
            let how = "`nvidia-smi -L` lists the UUIDs; an index is CUDA's, which may not be nvidia-smi's";
            Err(error!("--device {device} is neither an index nor a UUID").note(how))
        }
        _ => Ok(device.into()),
    }
}

impl Machine {
    pub fn probe(device: Option<&str>) -> Result<Machine> {
        let root = Sysroot::from_environment()?;
        let already = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let selected = device.map(|device| select(device, already.as_deref()));
        let visible = selected.transpose()?.map(OsString::from);
        let mut runner = Runner::plain();
        if let Some(list) = visible.clone() {
            runner
                .environment
                .insert("CUDA_VISIBLE_DEVICES".into(), list);
        }
        let (described, tools) = std::thread::scope(|scope| {
            let tools = scope.spawn(|| (Toolkit::find(), toolchain::host_compiler()));
            (worker::describe(&runner), tools.join())
        });
        let (gpu, keeper) = match described {
            Ok((device, worker)) => (Ok(device), Some(worker)),
            Err(error) => (Err(error), None),
        };
        let keeper = keeper.filter(|_| gpu.as_ref().is_ok_and(|it| it.can_hold_waiting(0)));
        let (toolkit, host_compiler) =
            tools.map_err(|_| error!("the search for the compilers failed"))?;
        interrupt::check()?;
        if let Some((device, error)) = device.zip(gpu.as_ref().err()) {
            return Err(error.clone().about(format!("--device {device}")));
        }

        // A Jetson's NVML starts and then answers nothing, so the board is looked for first.
        let mut jetson = Jetson::detect(&root, gpu.as_ref().ok());
        let uuid = gpu.as_ref().map(Device::identity).ok();
        let identity = uuid.or(jetson.as_ref().map(|_| format!("{root:?}")));
        let for_rocm = root.exists("/sys/class/kfd").then(|| Card::all(&root));
        let mut conditions = host(&root);
        // A card in a Jetson's slot has a power limit and clocks of its own.
        let is_on_a_card = gpu.as_ref().is_ok_and(|gpu| !gpu.is_integrated);
        if let Some(carrier) = jetson.take_if(|_| is_on_a_card) {
            carrier.cpu_caps(&mut conditions);
        }
        let board: Box<dyn BoardAccess> = match (jetson, &gpu) {
            (Some(jetson), _) => Box::new(jetson),
            (None, Err(error)) => match for_rocm.into_iter().flatten().find(Card::is_amd) {
                Some(card) => Box::new(card),
                None => Box::new(Silent(error.message.clone())),
            },
            (None, Ok(gpu)) => match Nvml::open(&gpu.uuid, gpu.slice.clone()) {
                Ok(nvml) => Box::new(nvml),
                Err(reason) => Box::new(Silent(reason)),
            },
        };

        match &gpu {
            Ok(gpu) => describe_gpu(gpu, &mut conditions),
            Err(error) => conditions.chip = Condition::Unavailable(error.message.clone()),
        }
        let hints = board.settings(&mut conditions);
        if conditions.chip.is_known() {
            conditions.meter = board.meter().map(|it| it.rail).into();
        }
        let version = toolkit.as_ref().map(|toolkit| toolkit.version.clone());
        conditions.nvcc = version.map_err(|error| error.message.clone()).into();
        conditions.host_compiler = host_compiler
            .ok_or("no C++ compiler is on the PATH".to_string())
            .into();
        Ok(Machine {
            gpu,
            toolkit,
            conditions,
            hints,
            visible,
            board,
            python_environment: None,
            idle: IdleContexts::default(),
            driver_keeper: keeper.into(),
            root,
            identity,
        })
    }

    /// Gives the board an id that is equal for one GPU in one host under one salt, and useless for
    /// tracing either.
    pub fn name_board(&mut self, salt: Option<Vec<u8>>) {
        let uuid = self.gpu.as_ref().map(Device::identity).ok();
        let on_disk = ["/etc/machine-id", "/proc/device-tree/serial-number"]
            .map(|path| self.root.read(path).ok());
        let known = [
            uuid,
            self.conditions.board.value(),
            sysinfo::System::host_name(),
        ];
        let marks: Vec<String> = known.into_iter().chain(on_disk).flatten().collect();
        let id = salt.map(|salt| {
            files::sha256(&[&salt, marks.join("\n").as_bytes()].concat())[..16].to_string()
        });
        self.conditions.board_id = id
            .ok_or("the folder for keys cannot be written".to_string())
            .into();
    }

    /// A program may time its own start, and must then meet the driver as it would without us.
    pub fn let_go_of_the_driver(&self) {
        if let Ok(mut keeper) = self.driver_keeper.lock() {
            *keeper = None;
        }
    }

    /// Ending the driver takes a while, so that begins beside whatever is left to do.
    pub fn begin_to_let_go(&self) {
        if let Ok(Some(keeper)) = self.driver_keeper.lock().as_deref_mut() {
            keeper.send(&());
        }
    }

    /// Its GPUs from other makers than NVIDIA.
    pub fn cards(&self) -> Vec<Card> {
        Card::all(&self.root)
    }

    /// Builds with another toolkit than the one that was found.
    pub fn use_toolkit(&mut self, toolkit: Toolkit) {
        self.conditions.nvcc = Condition::Observed(toolkit.version.clone());
        let compiler = toolkit.host_compiler.as_deref();
        if let Some(version) = compiler.and_then(toolchain::version_of) {
            self.conditions.host_compiler = Condition::Observed(version);
        }
        self.toolkit = Ok(toolkit);
    }

    /// The GPU, or why there is none.
    pub fn device(&self) -> Result<&Device> {
        self.gpu.as_ref().map_err(Error::clone)
    }

    /// Such as `sm_87`.
    pub fn arch(&self) -> Option<String> {
        let capability = self.conditions.compute_capability.get()?;
        Some(format!("sm_{}", capability.replace('.', "")))
    }
}

fn host(root: &Sysroot) -> Conditions {
    let mut conditions = Conditions {
        sysroot: Condition::observed(root.is_substitute().then_some(true)),
        ..Conditions::default()
    };
    let (cpu, os) = if root.is_substitute() {
        let field = |path: &str, key: &str| {
            let text = root.read(path)?;
            let value = text
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .ok_or(format!("{path} has no {key}"))?;
            Ok(value
                .trim_matches(|c: char| c.is_whitespace() || ":=\"".contains(c))
                .to_string())
        };
        (
            field("/proc/cpuinfo", "model name"),
            field("/etc/os-release", "PRETTY_NAME"),
        )
    } else {
        use sysinfo::{CpuRefreshKind, RefreshKind, System};
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let brand = system
            .cpus()
            .first()
            .map(|cpu| cpu.brand().trim().to_string())
            .filter(|brand| !brand.is_empty());
        let os =
            System::long_os_version().map(|name| format!("{name}, {}", std::env::consts::ARCH));
        (
            brand.ok_or("the system does not name its CPU".into()),
            os.ok_or("the system does not name itself".into()),
        )
    };
    conditions.cpu = cpu.into();
    conditions.os = os.into();
    let available = std::thread::available_parallelism().ok();
    conditions.cpu_cores = Condition::observed(available.map(|cores| cores.get() as u32));
    conditions
}

fn describe_gpu(gpu: &Device, conditions: &mut Conditions) {
    conditions.chip = Condition::Observed(gpu.name.clone());
    conditions.compute_capability = Condition::Observed(format!("{}.{}", gpu.major, gpu.minor));
    conditions.sm_count = Condition::Observed(gpu.sm_count);
    conditions.gpu_memory_mib = Condition::Observed(gpu.memory_bytes >> 20);
    conditions.driver_cuda = Condition::Observed(gpu.driver_cuda.clone());
    let peak = peak_bandwidth(f64::from(gpu.memory_clock_khz) / 1e3, gpu.bus_bits);
    conditions.peak_bandwidth_gbs = Condition::observed(peak);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_counts_among_the_visible_gpus() {
        assert_eq!(select("1", None).unwrap(), "1");
        assert_eq!(select("1", Some("4, 6")).unwrap(), "6");
        assert_eq!(select("GPU-12ab", Some("4")).unwrap(), "GPU-12ab");
        assert!(select("2", Some("4,6")).is_err());
        assert!(select("fast", None).is_err());
    }

    #[test]
    fn the_roof_follows_from_the_memory_clock_and_bus() {
        assert_eq!(peak_bandwidth(2619.0, 5120), Some(3352.3));
        assert_eq!(peak_bandwidth(0.0, 0), None);
    }
}
