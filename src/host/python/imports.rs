//! What the Python processes of a bench imported, from the notes that `sitecustomize.py` leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::host::files;

const LARGEST_NOTE: u64 = 16 << 20;

#[derive(Debug, Default)]
pub struct Imports {
    pub python: Option<String>,
    search_path: BTreeSet<PathBuf>,
    files: BTreeSet<PathBuf>,
    /// The folders of the export that stood in for the working tree's.
    pub redirected: BTreeSet<PathBuf>,
}

pub struct Distribution {
    pub name: String,
    pub version: String,
    /// Whether it may hold the work: it has machine code, or the artifact imports it by name.
    pub is_central: bool,
}

/// Package indexes take `flash_attn` and `Flash-Attn` for one name.
pub fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}

/// `NAME==VERSION` for each. They may be a stranger's, so one that is anything more is left out.
pub fn pins(packages: &BTreeMap<String, String>) -> Vec<String> {
    let all = packages
        .iter()
        .map(|(name, version)| format!("{name}=={version}"));
    let is_plain = |pin: &String| regex!(r"^(?-u:\w[\w.-]*==[0-9][\w.+]*)$").is_match(pin);
    all.filter(is_plain).collect()
}

/// The distribution and the version in the name of a folder of metadata.
pub fn named_by(folder: &str) -> Option<(String, String)> {
    let stem = (folder.strip_suffix(".dist-info")).or(folder.strip_suffix(".egg-info"))?;
    let mut parts = stem.split('-');
    Some((normalised(parts.next()?), parts.next()?.into()))
}

/// Each distribution in a folder, with its version and the folder of its metadata.
fn distributions(folder: &Path) -> impl Iterator<Item = (String, String, PathBuf)> {
    files::entries(folder).filter_map(|entry| {
        let (name, version) = named_by(entry.file_name().to_str()?)?;
        Some((name, version, entry.path()))
    })
}

/// The version of each distribution on a search path.
pub fn installed<'a>(folders: impl IntoIterator<Item = &'a PathBuf>) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for (name, version, _) in folders.into_iter().flat_map(|it| distributions(it)) {
        found.entry(name).or_insert(version);
    }
    found
}

fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&files::read_regular(path, LARGEST_NOTE).unwrap_or_default()).into()
}

/// `numpy` for `numpy/linalg/x.py`, and `six` for `six.py`.
fn top_name(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap_or_default()
}

/// Those of the `imported` files that belong to a distribution.
fn owned_by<'a>(name: &str, metadata: &Path, imported: &BTreeSet<&'a str>) -> Vec<&'a str> {
    // A record may have megabytes, which each thread's heap would keep if it were read whole.
    let record = files::open_regular(&metadata.join("RECORD")).into_iter();
    let mut lines = record
        .flat_map(|it| BufReader::new(it.take(LARGEST_NOTE)).split(b'\n'))
        .map_while(Result::ok)
        .peekable();
    if lines.peek().is_some() {
        let listed = |line: Vec<u8>| {
            let line = String::from_utf8_lossy(&line);
            imported.get(line.split(',').next()?).copied()
        };
        return lines.filter_map(listed).collect();
    }
    let tops = text_of(&metadata.join("top_level.txt"));
    let is_its = |top: &str| normalised(top) == name || tops.lines().any(|it| it == top);
    let all = imported.iter().copied();
    all.filter(|it| is_its(top_name(it))).collect()
}

impl Imports {
    pub fn read(folder: &Path) -> Imports {
        let mut imports = Imports::default();
        for note in files::entries(folder) {
            let text = text_of(&note.path());
            for (key, value) in text.lines().filter_map(|line| line.split_once('\t')) {
                let set = match key {
                    "path" => &mut imports.search_path,
                    "file" => &mut imports.files,
                    "root" => &mut imports.redirected,
                    _ => {
                        imports.python = imports.python.take().max(Some(value.into()));
                        continue;
                    }
                };
                set.insert(value.into());
            }
        }
        imports
    }

    pub fn installed(&self) -> BTreeMap<String, String> {
        installed(&self.search_path)
    }

    /// The distributions that own an imported file. `root` is the top of the artifact's own tree.
    pub fn distributions(&self, root: &Path) -> Vec<Distribution> {
        let is_own = |file: &&PathBuf| {
            file.starts_with(root) && !file.to_string_lossy().contains("-packages/")
        };
        let sources: String = self
            .files
            .iter()
            .filter(is_own)
            .map(|it| text_of(it))
            .collect();
        let statements = regex!(r"(?m)(?:^|;)\s*(?:from\s+(\w+)|import\s+([\w., ]+))");
        let lists = statements.captures_iter(&sources);
        let lists = lists.filter_map(|found| found.get(1).or(found.get(2)));
        let named: BTreeSet<&str> = (lists.flat_map(|list| list.as_str().split(',')))
            .filter_map(|item| item.trim().split([' ', '.']).next())
            .collect();

        let mut found = Vec::new();
        for folder in self.search_path.iter().filter(|it| !is_own(&&it.join("x"))) {
            let inside = self
                .files
                .iter()
                .filter_map(|it| it.strip_prefix(folder).ok()?.to_str());
            let imported: BTreeSet<&str> = inside.collect();
            if imported.is_empty() {
                continue;
            }
            let each = Vec::from_iter(distributions(folder)).into_par_iter();
            found.par_extend(each.filter_map(|(name, version, metadata)| {
                let owned = owned_by(&name, &metadata, &imported);
                // Installers leave hooks that every process imports, and so does an editable install.
                let is_a_hook =
                    |it: &&str| it.starts_with("__editable__") || it.starts_with("_distutils_hack");
                let is_central = |it: &&str| it.ends_with(".so") || named.contains(top_name(it));
                (!owned.iter().all(is_a_hook) && name != "kernelseal").then(|| Distribution {
                    is_central: owned.iter().any(is_central),
                    name,
                    version,
                })
            }));
        }
        found
    }
}
