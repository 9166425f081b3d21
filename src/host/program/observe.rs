//! What a program loaded while it ran, read from `/proc`. Nothing is injected into it and nothing
//! of it is run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use procfs::FromRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMaps};

use super::activity::{Activity, UsedDevice};
use super::outside::Outside;
use crate::host::files;
use crate::host::process::guard;

/// GPU libraries whose kernels a program runs, by the stem of their file.
const LIBRARIES: [(&str, &str); 11] = [
    ("libcublas", "cuBLAS"),
    ("libcudnn", "cuDNN"),
    ("libcufft", "cuFFT"),
    ("libcurand", "cuRAND"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparse", "cuSPARSE"),
    ("libcusparseLt", "cuSPARSELt"),
    ("libcutensor", "cuTENSOR"),
    ("libnccl", "NCCL"),
    ("libnvinfer", "TensorRT"),
    ("libnvrtc", "NVRTC"),
];

/// Python packages: the folder whose libraries show that one was imported, its distribution, and
/// its name.
const PACKAGES: [(&str, &str, &str); 5] = [
    ("torch", "torch", "PyTorch"),
    ("torch", "triton", "Triton"),
    ("triton", "triton", "Triton"),
    ("jaxlib", "jaxlib", "JAX"),
    ("cupy", "cupy", "CuPy"),
];

/// The libraries through which a program reaches a GPU without CUDA, and those that stand in for one.
const OTHER_APIS: [(&str, &str); 2] = [("libamdhip64.so", "HIP"), ("libvulkan.so", "Vulkan")];
const SOFTWARE: [(&str, &str); 2] = [
    ("libvulkan_lvp.so", "llvmpipe"),
    ("libvk_swiftshader.so", "SwiftShader"),
];

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// Every file that some process of the program had mapped as code.
    pub code: BTreeSet<PathBuf>,
    /// The root of a server that does the program's work.
    pub server: Option<u32>,
    pub outside: Outside,
    /// Whether a container whose processes cannot be seen was given the GPU.
    pub hid_the_gpu: bool,
    activity: Activity,
    looks: u32,
    last_look: Option<Instant>,
}

impl Observed {
    /// The caller restarts the looks before each run.
    pub fn restart(&mut self) {
        self.looks = 0;
    }

    /// The caller looks often while the program runs. Starting CUDA takes 200 ms, so the early
    /// looks are close and the later ones are rare.
    pub fn look(&mut self, root: u32) {
        let is_recent = |last: Instant| last.elapsed() < Duration::from_millis(160);
        if self.looks > 25 && self.last_look.is_some_and(is_recent) {
            return;
        }
        self.look_now(root);
    }

    pub fn look_now(&mut self, root: u32) {
        self.look_at(guard::descendants(root));
        (self.looks, self.last_look) = (self.looks + 1, Some(Instant::now()));
    }

    /// A server outlasts its client, however soon that ends.
    pub fn look_at_server(&mut self) {
        if self.server.is_some() {
            self.look_at(Vec::new());
        }
    }

    fn look_at(&mut self, client: Vec<u32>) {
        let server = self.server.map(guard::descendants).unwrap_or_default();
        self.outside.look(&client, &server);
        for pid in client.into_iter().chain(server) {
            let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
            // procfs takes only UTF-8, and one odd file name must not hide all the others.
            let Ok(maps) = MemoryMaps::from_read(String::from_utf8_lossy(&maps).as_bytes()) else {
                continue;
            };
            for map in maps {
                if let MMapPath::Path(path) = map.pathname
                    && map.perms.contains(MMPermissions::EXECUTE)
                {
                    self.code.insert(path);
                }
            }
            if self.api().is_some() {
                self.activity.look(pid);
            }
        }
    }

    fn names(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.code
            .iter()
            .filter_map(|path| Some((path.as_path(), path.file_name()?.to_str()?)))
    }

    pub fn loaded_the_driver(&self) -> bool {
        self.hid_the_gpu || self.has("libcuda.so")
    }

    pub fn ran_python(&self) -> bool {
        self.names()
            .any(|(_, name)| regex!(r"^python[0-9.]*$").is_match(name))
    }

    fn has(&self, library: &str) -> bool {
        self.names().any(|(_, name)| name.starts_with(library))
    }

    fn api(&self) -> Option<&'static str> {
        OTHER_APIS.iter().find(|it| self.has(it.0)).map(|it| it.1)
    }

    /// The API and the device of a program that did its work through anything but CUDA.
    pub fn other_api(&self) -> Option<(&'static str, UsedDevice)> {
        let api = self.api().filter(|_| !self.loaded_the_driver())?;
        let software = SOFTWARE.iter().find(|it| self.has(it.0)).map(|it| it.1);
        // A loader maps every driver that is installed, so a software one shows only by working, or
        // by being alone.
        let is_alone = !self.activity.opened_a_gpu;
        let worker = match (self.activity.busiest_card(), software) {
            (Some(address), _) => UsedDevice::AtAddress(address),
            _ if api == "HIP" => UsedDevice::Amd,
            (_, Some(name)) if is_alone || self.activity.software_worked() => {
                UsedDevice::Software(name)
            }
            _ => UsedDevice::Unknown,
        };
        Some((api, worker))
    }

    pub fn used_an_nvidia_gpu(&self) -> bool {
        self.loaded_the_driver() || matches!(self.other_api(), Some((_, UsedDevice::Unknown)))
    }

    /// The GPU libraries and frameworks among the files and the Python packages of an image.
    pub fn installed(
        files: &[PathBuf],
        packages: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let mut found: BTreeMap<String, String> = BTreeMap::new();
        let names = files
            .iter()
            .filter_map(|it| it.file_name()?.to_str()?.split_once(".so."));
        for (stem, version) in names {
            for (_, name) in LIBRARIES.iter().filter(|it| it.0 == stem) {
                let known = found.entry(name.to_string()).or_default();
                if version.starts_with(&**known) {
                    *known = version.into();
                }
            }
        }
        for (_, package, name) in PACKAGES {
            found.extend(packages.get(package).map(|it| (name.into(), it.clone())));
        }
        found
    }

    /// Each GPU library and framework, with its version.
    pub fn libraries(&self) -> BTreeMap<String, String> {
        let mut found = BTreeMap::new();
        for (path, file) in self.names() {
            let packages = path.ancestors().find(|folder| holds_packages(folder));
            if let Some((stem, soname)) = file.split_once(".so.")
                && let Some((_, name)) = LIBRARIES.iter().find(|(known, _)| *known == stem)
            {
                // A wheel's file carries only the major version.
                let package = format!("nvidia_{}", stem["lib".len()..].to_lowercase());
                let wheel = packages.and_then(|folder| distribution(folder, &package));
                found.insert(name.to_string(), wheel.unwrap_or(soname.into()));
            }
            let Some(packages) = packages else { continue };
            for (folder, package, name) in PACKAGES {
                if found.contains_key(name) || !path.starts_with(packages.join(folder)) {
                    continue;
                }
                if let Some(version) = distribution(packages, package) {
                    found.insert(name.into(), version);
                }
                if package == "torch"
                    && let Some(version) = torch_cuda(packages)
                {
                    found.insert("PyTorch's CUDA".into(), version);
                }
            }
        }
        found
    }
}

/// Whether Python's installers put their packages in this folder.
pub fn holds_packages(folder: &Path) -> bool {
    folder.ends_with("site-packages") || folder.ends_with("dist-packages")
}

/// The version in `NAME-VERSION.dist-info`. A CUDA suffix on the name, as in `cupy_cuda13x`, is
/// allowed.
fn distribution(packages: &Path, name: &str) -> Option<String> {
    files::entries(packages).find_map(|entry| {
        let folder = entry.file_name().into_string().ok()?;
        let (found, version) = folder.strip_suffix(".dist-info")?.split_once('-')?;
        let suffix = found.strip_prefix(name)?;
        (suffix.is_empty() || suffix.starts_with("_cu")).then(|| version.to_string())
    })
}

fn torch_cuda(packages: &Path) -> Option<String> {
    let text =
        String::from_utf8(files::read_regular(&packages.join("torch/version.py"), 1 << 16).ok()?)
            .ok()?;
    let cuda_line = text.lines().find(|line| line.starts_with("cuda"))?;
    let version = cuda_line.split(['\'', '"']).nth(1)?;
    let is_numeric = version.chars().all(|c| c.is_ascii_digit() || c == '.');
    is_numeric.then(|| version.into())
}

fn usage_of_children() -> libc::rusage {
    // SAFETY: a zeroed rusage is a valid one, and getrusage only fills it in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    }
}

/// The most memory that any one program has held, of those that have ended.
pub fn children_peak_mib() -> u64 {
    usage_of_children().ru_maxrss as u64 >> 10
}

/// The CPU time of all the programs that have been run and have ended. `/proc` would give it only
/// in ticks of 10 ms.
pub fn children_cpu_time() -> Duration {
    let usage = usage_of_children();
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_program_is_seen_among_the_mapped_code() {
        let sleep = crate::host::process::which("sleep")
            .unwrap()
            .canonicalize()
            .unwrap();
        let mut child = std::process::Command::new(&sleep)
            .arg("60")
            .spawn()
            .unwrap();
        let mut observed = Observed::default();
        // The kernel may still be mapping the program when `spawn` returns.
        while !observed.code.contains(&sleep) && child.try_wait().unwrap().is_none() {
            observed.look(std::process::id());
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(observed.code.contains(&sleep), "{observed:?}");
    }

    #[test]
    fn versions_come_from_file_names_and_from_wheels() {
        let root = tempfile::tempdir().unwrap();
        let packages = root.path().join("site-packages");
        for folder in [
            "torch",
            "torch-2.9.1+cu126.dist-info",
            "torchvision-0.1.dist-info",
            "triton-3.5.0.dist-info",
            "nvidia_cublas_cu12-12.6.4.1.dist-info",
        ] {
            std::fs::create_dir_all(packages.join(folder)).unwrap();
        }
        std::fs::write(
            packages.join("torch/version.py"),
            "debug = False\ncuda: Optional[str] = '12.6'\n",
        )
        .unwrap();
        let code = [
            packages.join("torch/lib/libtorch.so"),
            packages.join("nvidia/lib/libcublas.so.12"),
            "/usr/lib/libcudnn.so.9.3.0".into(),
        ];
        let observed = Observed {
            code: code.into(),
            ..Observed::default()
        };
        let expected = [
            ("PyTorch", "2.9.1+cu126"),
            ("PyTorch's CUDA", "12.6"),
            ("Triton", "3.5.0"),
            ("cuBLAS", "12.6.4.1"),
            ("cuDNN", "9.3.0"),
        ];
        assert_eq!(
            observed.libraries(),
            expected
                .map(|(name, version)| (name.into(), version.into()))
                .into()
        );
        assert!(!observed.loaded_the_driver());
    }
}
