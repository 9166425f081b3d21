//! Where a plan is built and run: a clean export of a commit, or the working tree.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use std::time::SystemTime;

use tempfile::TempDir;

use super::builds::{self, Build, Reuse};
use super::environment;
use super::logs::Logs;
use super::residents::Residents;
use super::served::Serving;
use crate::host::container::Containers;
use crate::host::dependencies::{Dependencies, OpenedFiles};
use crate::host::gpu::worker;
use crate::host::machine::{Machine, Privacy};
use crate::host::process::{self, Runner, Sandbox};
use crate::host::python::{self, Imports};
use crate::host::{cache, files, progress};
use crate::model::manifest::{FILE_NAME, Lines};
use crate::model::{Error, ErrorKind, OrCannot, Plan, Regime, Result, Safeguard};
use crate::seal::source::{self, Packed, Pinned};

/// The part of the cache that names the plans whose builds must not run side by side.
const LONE_BUILDS: &str = "lone-builds";

pub struct Workspace<'a> {
    /// A server that outlasts its run. It comes first, so that it ends before its files go.
    pub(super) kept_server: RefCell<Option<Serving>>,
    /// So do these.
    pub residents: Residents,
    pub plan: &'a Plan,
    pub machine: &'a Machine,
    /// The top of the tree.
    pub root: PathBuf,
    /// Runs programs in the artifact's folder.
    pub runner: Runner,
    pub privacy: Privacy,
    pub logs: Logs,
    /// Holds compiled kernels. A sandbox can read it and cannot write it.
    pub scratch: TempDir,
    /// Beside an export: the user's own tree, which no run may load code from.
    pub checkout: Option<PathBuf>,
    /// The files that stand in for the plan's large inputs.
    pub pinned: Vec<PathBuf>,
    /// Receives the notes of what Python imported.
    imports: TempDir,
    /// An export lies in a folder that is removed with its workspace, or in one of the cache.
    temporary: Option<TempDir>,
    kept: Option<Build>,
    reuse: Reuse,
    /// Whether it has been built here, and from what, where that was seen.
    pub(super) has_built: Cell<bool>,
    built_from: RefCell<Dependencies>,
    /// Whether its Python runs in the base's process, which takes the notes for both.
    pub(super) runs_with_the_base: Cell<bool>,
    /// Notes what the build takes from outside, where that is to be kept. So do the runs, if they
    /// are `followed`.
    opened: Option<OpenedFiles>,
    are_runs_followed: bool,
    /// Stands for `/tmp` in a sandbox, and holds its home folder and so its caches.
    sandbox_files: Option<TempDir>,
    pub containers: Containers,
    /// When its files were in place.
    pub(super) ready_at: SystemTime,
    /// Whether some work was done out of kernelseal's sight.
    pub(super) has_left_sight: Cell<bool>,
    /// Holds the notes of `containers`.
    _engines: TempDir,
}

/// A commit's files, and what they are built and run with.
pub struct Export<'a> {
    pub source: &'a Packed,
    pub commit: &'a str,
    pub checkout: Option<&'a Path>,
    pub pinned: &'a [Pinned],
    pub sandbox: Option<Sandbox>,
    /// The build is kept in the cache, under this name for its source's content.
    pub keep: Option<(&'a str, Reuse)>,
}

fn build_again() -> Error {
    Error::new("the build may not have followed the edit").of_kind(ErrorKind::BuildAgain)
}

pub(super) fn temporary(prefix: &str) -> Result<TempDir> {
    let parent = std::env::temp_dir();
    parent
        .canonicalize()
        .and_then(|parent| tempfile::Builder::new().prefix(prefix).tempdir_in(parent))
        .or_cannot("write in", &parent)
}

impl<'a> Workspace<'a> {
    pub fn in_place(
        plan: &'a Plan,
        machine: &'a Machine,
        root: &Path,
        sandbox: Option<Sandbox>,
    ) -> Result<Workspace<'a>> {
        let mut workspace = Workspace::new(plan, machine, root, None, sandbox.as_ref())?;
        if let Some(mut sandbox) = sandbox {
            if sandbox.is_too_wide(root) {
                let refusal = error!("the sandbox would have to show all of {}", root.display());
                return Err(refusal.note("move the artifact into a folder of its own"));
            }
            // A hook that the code left there would later run outside the sandbox.
            sandbox.readable.push(root.join(".git"));
            workspace.confine(sandbox)?;
        }
        Ok(workspace)
    }

    pub fn export(plan: &'a Plan, machine: &'a Machine, what: Export) -> Result<Workspace<'a>> {
        let inputs = Vec::from_iter(what.pinned.iter().map(|input| input.file.clone()));
        let is_unconfined = what.sandbox.is_none();
        let (mut kept, mut folder) = (None, None);
        let top = match what.keep {
            Some((content, reuse)) if is_unconfined => {
                let setting = cache::key(&(Workspace::setting(plan, machine), &inputs));
                let build = Build::claim(&setting, content, what.source, reuse)?;
                kept.insert(build).folder.clone()
            }
            _ => folder.insert(temporary("kernelseal-")?).path().into(),
        };
        let root = top.join(builds::ROOT);
        if !root.exists() {
            progress::tick("Exporting the commit");
            std::fs::create_dir(&root).or_cannot("create", &root)?;
            what.source.export(&root)?;
            source::link_pinned(what.pinned, &root)?;
        }
        let resolved = root.join(&plan.folder).canonicalize();
        if !resolved.is_ok_and(|real| real.starts_with(&root) && real.is_dir()) {
            let refusal = error!("the commit has no folder {}", plan.folder);
            return Err(refusal.note("commit its files first"));
        }
        let mut workspace =
            Workspace::new(plan, machine, &root, what.checkout, what.sandbox.as_ref())?;
        (workspace.temporary, workspace.kept, workspace.pinned) = (folder, kept, inputs);
        workspace.reuse = what.keep.map_or(Reuse::Nothing, |it| it.1);
        if let Some(sandbox) = what.sandbox {
            workspace.confine(sandbox)?;
        }
        if workspace.kept.is_some() {
            workspace.opened = Some(OpenedFiles::new(workspace.scratch.path(), &root)?);
        }
        let environment = &mut workspace.runner.environment;
        environment.insert("KERNELSEAL_COMMIT".into(), what.commit.into());
        // git must not take a repository that the export happens to lie in for its own.
        environment.insert("GIT_CEILING_DIRECTORIES".into(), top.into());
        Ok(workspace)
    }

    /// Runs everything in a sandbox, which is opened to the tree, its inputs and its tools.
    fn confine(&mut self, mut sandbox: Sandbox) -> Result<()> {
        let own_files = self.sandbox_files.insert(temporary("kernelseal-")?);
        sandbox.temporary = Some(own_files.path().into());
        sandbox.writable.push(self.root.clone());
        if self.watches_python() {
            sandbox.writable.push(self.imports.path().into());
        }
        sandbox.readable.extend(self.pinned.clone());
        sandbox.readable.push(self.scratch.path().into());
        sandbox.show_users_tools(&mut self.runner.environment);
        if let Ok(toolkit) = &self.machine.toolkit {
            sandbox.show_program(&toolkit.bin().join("nvcc"));
        }
        for python in self.pythons() {
            sandbox.show_program(&python);
        }
        self.runner.sandbox = Some(sandbox);
        Ok(())
    }

    /// A digest of all but the files that a build or its numbers could depend on.
    pub fn setting(plan: &Plan, machine: &Machine) -> String {
        let passed = plan.settings.pass_env.iter().map(std::env::var_os);
        let environment = (process::base_environment(), passed.collect::<Vec<_>>());
        cache::key(&(plan.to_wire(), environment, &machine.conditions))
    }

    /// Whether an earlier comparison has built this export already.
    pub fn is_reused(&self) -> bool {
        self.kept.as_ref().is_some_and(Build::is_reused)
    }

    pub(super) fn is_built(&self) -> bool {
        self.is_reused() || self.has_built.get()
    }

    /// Where it goes on from the build of another version: the files that differ from that one's.
    pub fn edited(&self) -> Option<&BTreeSet<String>> {
        self.kept
            .as_ref()?
            .edited
            .as_ref()
            .filter(|_| self.has_build_commands())
    }

    fn has_build_commands(&self) -> bool {
        let mut commands = self.plan.benches.iter().filter_map(|it| it.command());
        commands.any(|it| it.build.is_some())
    }

    /// Whether something outside has changed that it was built from.
    pub fn is_stale(&self) -> bool {
        !self.built_from.borrow().are_unchanged()
    }

    pub(super) fn may_build_beside_others(&self) -> bool {
        let mut commands = self.plan.benches.iter().filter_map(|it| it.command());
        self.opened.is_some()
            && self.reuse != Reuse::SameSource
            && cache::read::<bool>(LONE_BUILDS, &Workspace::setting(self.plan, self.machine))
                .is_none()
            && commands.all(|it| it.image.is_none())
    }

    /// Whether its build has just run a program that could not be followed. That may have met another
    /// build outside its tree, as two calls of a container engine do at one tag.
    pub(super) fn has_built_unseen(&self) -> bool {
        let opened = self
            .opened
            .as_ref()
            .filter(|_| !self.is_built() && self.has_build_commands());
        opened.is_some_and(|it| it.dependencies(&[], &self.runner.environment).is_none())
    }

    /// Spares the next comparison a try at building this plan side by side.
    pub(super) fn build_alone_from_now_on(&self) {
        cache::write(
            LONE_BUILDS,
            &Workspace::setting(self.plan, self.machine),
            &true,
        )
        .ok();
    }

    /// The files outside its tree that its own build commands have just written and read again.
    pub(super) fn passed_outside(&self) -> Vec<PathBuf> {
        let opened = self
            .opened
            .as_ref()
            .filter(|_| !self.is_built() && self.has_build_commands());
        let Some(opened) = opened else {
            return Vec::new();
        };
        let written = opened.readers().written_outside;
        let read = opened.read().into_iter();
        read.filter(|it| written.contains(&*it.to_string_lossy()))
            .collect()
    }

    /// A build that went on from another may fail only because that one was there, as `mkdir` would.
    /// An error in an edited file is its own.
    pub(super) fn require_believable_failure(&self, printed: &str) -> Result<()> {
        let is_named = |path: &String| {
            let name = path.rsplit('/').next().unwrap_or_default();
            printed
                .lines()
                .any(|line| line.contains(name) && line.contains("error"))
        };
        match self.edited() {
            Some(edited) if !edited.iter().any(is_named) => Err(build_again()),
            _ => Ok(()),
        }
    }

    /// Has the runs take notes as the build does, so that their numbers can be cached.
    pub fn follow_runs(&mut self) {
        self.runner = self.building(self.runner.clone());
        self.are_runs_followed = true;
    }

    /// The same runner, for a step of the build.
    pub(super) fn building(&self, mut runner: Runner) -> Runner {
        if let Some(opened) = self
            .opened
            .as_ref()
            .filter(|_| !self.are_runs_followed && runner.enclosure.is_none())
        {
            opened.watch(&mut runner.environment);
        }
        runner
    }

    /// What the build and the followed runs took from outside, if all of that was seen.
    pub fn dependencies(&self) -> Option<Dependencies> {
        // What a container or an outside server read is not seen.
        let has_unseen = !self.containers.images().is_empty() || self.has_left_sight.get();
        let (build, opened) = self
            .kept
            .as_ref()
            .zip(self.opened.as_ref())
            .filter(|_| !has_unseen)?;
        if self.runs_with_the_base.get() && opened.is_blank() {
            return Some(build.inherited());
        }
        // Another version's tree is known by its content.
        let own = [
            files::parent(&build.folder),
            self.scratch.path(),
            self.imports.path(),
        ];
        Some(
            opened
                .dependencies(&own, &self.runner.environment)?
                .and(build.inherited()),
        )
    }

    /// The folder in which compiled kernels outlive this workspace, where there is one.
    pub(super) fn kept_folder(&self) -> Option<&Path> {
        Some(&self.kept.as_ref()?.folder)
    }

    pub(super) fn keep_build(&self) -> Result<()> {
        let Some((build, opened)) = self.kept.as_ref().zip(self.opened.as_ref()) else {
            self.has_built.set(true);
            return Ok(());
        };
        if !self.is_built() {
            let dependencies = self.dependencies();
            self.built_from
                .replace(dependencies.clone().unwrap_or_default());
            // nvcc is called afresh for every edit, so only a bench's own build can fall behind.
            let readers = self.has_build_commands().then(|| opened.readers());
            if !build.finish(dependencies.map(|it| (it, readers.unwrap_or_default())))? {
                return Err(build_again());
            }
        } else if !self.has_built.get() {
            self.built_from.replace(build.inherited());
        }
        self.has_built.set(true);
        Ok(())
    }

    fn new(
        plan: &'a Plan,
        machine: &'a Machine,
        root: &Path,
        checkout: Option<&Path>,
        sandbox: Option<&Sandbox>,
    ) -> Result<Workspace<'a>> {
        let scratch = temporary("kernelseal-")?;
        let secrets = plan.passed_variables().filter(|name| plan.is_secret(name));
        let values = secrets.filter_map(|name| plan.value_of(name)?.into_string().ok());
        let engines = temporary("kernelseal-")?;
        let mut workspace = Workspace {
            kept_server: RefCell::default(),
            ready_at: SystemTime::now(),
            has_left_sight: Cell::default(),
            containers: Containers::new(engines.path(), root, &plan.settings.images)?,
            plan,
            machine,
            runner: Runner {
                folder: root.join(&plan.folder).components().collect(),
                environment: environment::of(plan, machine, sandbox)?,
                ..Runner::plain()
            },
            privacy: Privacy::new(&[root, scratch.path(), engines.path()]).with_secrets(values),
            logs: Logs::new(temporary("kernelseal-logs-")?),
            _engines: engines,
            root: root.into(),
            scratch,
            checkout: checkout.map(PathBuf::from),
            pinned: Vec::new(),
            imports: temporary("kernelseal-")?,
            temporary: None,
            kept: None,
            reuse: Reuse::Nothing,
            has_built: Cell::default(),
            built_from: RefCell::default(),
            runs_with_the_base: Cell::default(),
            residents: Residents::new(machine.idle.share()),
            opened: None,
            are_runs_followed: false,
            sandbox_files: None,
        };
        if workspace.watches_python() {
            workspace.install_module()?;
        }
        match sandbox {
            Some(_) => plan.require_confinable()?,
            None => workspace.install_shims()?,
        }
        Ok(workspace)
    }

    /// Starts a worker that times kernels or yardsticks.
    pub(super) fn worker_runner(&self) -> Runner {
        match self.plan.has(Safeguard::OneQueue) {
            true => worker::with_one_queue(self.runner.clone()),
            false => self.runner.clone(),
        }
    }

    /// Sees to it that any Python here measures the commit, and says what it imported.
    fn install_module(&mut self) -> Result<()> {
        let module = self.scratch.path().join("python");
        python::install(&module)?;
        let sealed = self.plan.settings.python_path.iter();
        let sealed = std::env::join_paths(sealed.map(|it| self.root.join(it)));
        let given = [
            (environment::MODULE, module),
            ("KERNELSEAL_ROOT", self.root.clone()),
            (
                "KERNELSEAL_CHECKOUT",
                self.checkout.clone().unwrap_or_default(),
            ),
            ("KERNELSEAL_IMPORTS", self.imports.path().into()),
            ("KERNELSEAL_PYTHON_PATH", sealed.unwrap_or_default().into()),
        ];
        let variables = &mut self.runner.environment;
        variables.extend(given.map(|(name, value)| (name.into(), value.into())));
        let own_path = variables.remove("PYTHONPATH").unwrap_or_default();
        environment::set(variables, "PYTHONPATH", own_path.to_str().unwrap_or(""));
        Ok(())
    }

    pub fn is_export(&self) -> bool {
        self.temporary.is_some() || self.kept.is_some()
    }

    pub(super) fn watches_python(&self) -> bool {
        self.plan.has(Safeguard::PythonImports) && self.plan.command_lines().next().is_some()
    }

    pub(super) fn imports_folder(&self) -> &Path {
        self.imports.path()
    }

    /// Whether processes that stay could give it a first answer.
    pub fn can_be_glanced_at(&self) -> bool {
        let mut commands = self.plan.benches.iter().filter_map(|it| it.command());
        self.runner.sandbox.is_none()
            && self
                .plan
                .benches
                .iter()
                .all(|it| it.regime.unwrap_or_default() == Regime::Burst)
            && commands.all(|it| it.python.is_some() && it.image.is_none())
    }

    pub(super) fn imports(&self) -> Imports {
        Imports::read(self.imports.path())
    }

    pub(super) fn warn_of_withheld_variables(&self) {
        environment::explain(self.plan, &self.runner.folder, &self.runner.environment);
    }

    /// A source file, named from the artifact's folder. It must really lie inside the tree.
    pub fn read(&self, name: &str) -> Result<String> {
        let resolved = self.runner.folder.join(name).canonicalize();
        let path = resolved.or_cannot("read", name)?;
        if self.is_export() && !path.starts_with(&self.root) {
            bail!("{name} leads out of the repository");
        }
        Ok(String::from_utf8_lossy(&files::read_regular(&path, 64 << 20)?).into())
    }

    /// The manifest's line for each row and formula, where the tree has a manifest.
    pub fn locations(&self) -> BTreeMap<String, (String, u32)> {
        let (Ok(text), Ok(path)) = (self.read(FILE_NAME), self.plan.path(FILE_NAME)) else {
            return BTreeMap::new();
        };
        let (lines, mut found) = (Lines::of(&text), BTreeMap::new());
        let mut add = |name: &str, line: Option<usize>| {
            found.extend(line.map(|line| (name.to_string(), (path.clone(), line as u32))));
        };
        add("", Some(1));
        for (at, bench) in self.plan.benches.iter().enumerate() {
            let line = lines.find(&["bench", &at.to_string()]);
            for row in self.plan.rows_of(bench) {
                add(row.label(), line);
            }
        }
        for (name, rule) in &self.plan.settings.numbers {
            if rule.formula.is_some() {
                add(name, lines.find(&["numbers", name, "formula"]));
            }
        }
        found
    }

    /// Adds a section to a log, without this machine's names.
    pub fn log(&self, name: &str, heading: &str, bytes: &[u8]) -> Result<()> {
        self.logs.append(name, heading, bytes, &self.privacy)
    }

    /// An export's own path means nothing to its user.
    pub fn without_root(&self, mut error: Error) -> Error {
        if self.is_export() {
            for text in error.notes.iter_mut().chain([&mut error.message]) {
                *text = text.replace(&format!("{}/", self.root.display()), "");
            }
        }
        error
    }

    /// Keeps the logs past the end of the work, and says where they are.
    pub fn keep_logs(&self, error: Error) -> Error {
        let mut error = self.without_root(error);
        if self.runner.sandbox.is_some() && error.kind == ErrorKind::MayLackFile {
            error = error.note(
                "it ran in the sandbox, with no network and none of your files; if it needs them \
                 and you trust it, pass --no-sandbox",
            );
        }
        match self.logs.keep() {
            Some(folder) => error.note(format!("the logs are kept in {}", folder.display())),
            None => error,
        }
    }
}
