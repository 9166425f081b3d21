//! What a plan holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bench, NumberRule, Parameters, SealedImage};
use crate::model::error::{Error, Result};
use crate::model::path::relative_to;
use crate::model::probe::{Probe, Reader};
use crate::model::secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The artifact's folder, from the repository's root. It is empty for the root.
    pub folder: String,
    pub settings: Settings,
    pub benches: Vec<Bench>,
    /// The version of the code that follows the probes.
    pub reader: Reader,
    /// What its freeze did not do, so that a re-run does not either.
    pub omitted: BTreeSet<Safeguard>,
    /// Where the numbers of each row of a command are, once they have been discovered.
    pub probes: Option<BTreeMap<String, Vec<Probe>>>,
    /// In a sealed comparison, the version that this one takes turns with.
    pub against: Option<Box<Against>>,
    /// The values of secrets that the command line gave. No file ever holds them.
    pub secret_values: BTreeMap<String, String>,
}

/// Something that measuring does, unless a plan omits it. A bundle must not break, or change its
/// numbers, for a step that it was not frozen with.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Safeguard {
    /// What a command says beside its results is sealed.
    SealedOutput,
    /// A GPU's UUID is taken out of the output before probes read it.
    HiddenUuids,
    /// The host's compiler is the one that built the program, and not the one on the PATH.
    CompilerUsed,
    /// Each Python that a command starts imports the commit, and says what else it imported.
    PythonImports,
    /// The oracle fails results that are all rounded one way.
    FairRounding,
    /// The oracle gives a Python callable each pattern of values at every strength, and refuses one
    /// whose result is mostly rounding.
    HardestValues,
    /// The oracle judges what a Python callable returns, beside the arguments that it writes.
    ReturnedValues,
    /// The oracle refuses a result that passes only under a bound of nearly 10% or more.
    TightBounds,
    /// Some of a Python callable's timed calls get fresh values, and their results are looked at.
    FreshValues,
    /// Versions of a Python bench share a process, and take turns sample by sample.
    SharedTurns,
    /// The runs' contexts are made side by side.
    OverlappedStarts,
    /// A worker's context has one queue, which makes its launches 3% quicker.
    OneQueue,
    /// A kernel that follows another at once is warmed up for less time.
    ShortWarmUps,
    /// A Python callable must leave a list among its inputs as it is, and one among its outputs is
    /// restored.
    PlainInputs,
}

/// The base of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Against<P = Plan> {
    pub commit: String,
    /// What the base is called, wherever a speedup is shown.
    pub label: String,
    /// The numbers whose ratios are promised.
    pub numbers: Vec<String>,
    pub plan: P,
}

impl<P> Against<P> {
    /// The same, with its plan in another form.
    pub fn with<Q>(&self, plan: Q) -> Against<Q> {
        Against {
            commit: self.commit.clone(),
            label: self.label.clone(),
            numbers: self.numbers.clone(),
            plan,
        }
    }
}

/// What holds for every bench. `docs/manifest.md` explains each key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    pub name: String,
    pub caveats: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headline: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub params: Parameters,
    #[serde(default = "Settings::usual_runs")]
    pub runs: usize,
    pub budget: f64,
    pub pause: f64,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub keep: Vec<String>,
    pub inputs: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub pass_env: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Where each of `inputs` can be fetched, if it says.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub input_urls: BTreeMap<String, InputUrl>,
    /// The folders, from the repository's root, that an editable install put on Python's path.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub python_path: BTreeSet<String>,
    /// What each image's name meant at the freeze.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, SealedImage>,
    #[serde(
        default = "Settings::usual_witness",
        skip_serializing_if = "bool::clone"
    )]
    pub witness: bool,
    pub numbers: BTreeMap<String, NumberRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InputUrl {
    pub url: String,
    /// The file's size in bytes, as the freeze found it. No more than that is fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

impl Settings {
    pub fn usual_witness() -> bool {
        true
    }

    pub fn usual_runs() -> usize {
        5
    }
}

impl Plan {
    pub fn has(&self, safeguard: Safeguard) -> bool {
        !self.omitted.contains(&safeguard)
    }

    /// Whether its own commands call a container engine, here or in a comparison's base.
    pub fn calls_an_engine(&self) -> bool {
        let of_base = self
            .against
            .as_ref()
            .is_some_and(|it| it.plan.calls_an_engine());
        of_base || self.settings.images.values().any(|it| it.is_called)
    }

    /// Fails if it cannot be run as a stranger's.
    pub fn require_confinable(&self) -> Result<()> {
        let mut commands = self.benches.iter().filter_map(|it| it.command());
        let (refusal, then) = if self.calls_an_engine() {
            (
                "its own commands call a container engine, which no sandbox can hold",
                "that is as powerful as root",
            )
        } else if commands.any(|it| it.image.is_some() && it.serve.is_some()) {
            (
                "a server in an image needs this machine's network, which the sandbox takes away",
                "it still runs in its image",
            )
        } else {
            return Ok(());
        };
        Err(Error::new(refusal).note(format!("if you trust it, pass --no-sandbox; {then}")))
    }

    /// The variables that are taken from the machine.
    pub fn passed_variables(&self) -> impl Iterator<Item = &String> {
        self.settings.pass_env.iter().chain(&self.settings.secrets)
    }

    /// Takes these from the machine too, unless the plan has them already.
    pub fn take_variables(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            let is_set = self.settings.env.contains_key(&name);
            if !is_set && !self.passed_variables().any(|known| *known == name) {
                self.settings.pass_env.push(name);
            }
        }
    }

    pub fn value_of(&self, variable: &str) -> Option<OsString> {
        let given = self.secret_values.get(variable).map(OsString::from);
        given.or_else(|| std::env::var_os(variable))
    }

    /// Whether only its name is recorded.
    pub fn is_secret(&self, variable: &String) -> bool {
        self.settings.secrets.contains(variable) || secret::looks_like_one(variable)
    }

    /// A path of the manifest, from the repository's root.
    pub fn path(&self, path: &str) -> Result<String> {
        relative_to(&self.folder, path)
    }
}
