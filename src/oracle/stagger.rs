//! A second build of kernels that use shared memory, in which warps leave each `__syncthreads()` at different times.
//!
//! It only adds launches: the code that is timed is always tested too. Barriers in inline PTX are not staggered.

use crate::error::{OrCannot, Result};
use crate::manifest::Row;
use crate::measure::{self, Workspace};
use crate::process::interrupt;
use crate::progress;
use crate::toolchain::{Module, Unit};

const HEADER: &str = include_str!("../../kernels/stagger.cuh");

/// The staggered build of each module that can have a use for one.
pub fn modules(workspace: &Workspace<'_>, modules: &[Module], rows: &[&Row<'_>]) -> Result<Vec<Module>> {
    let header = workspace.scratch.path().join("stagger.cuh");
    let unit = |module: &Module| {
        let shares = |row: &&&Row<'_>| {
            let fixed = |name: &str| module.kernel(&row.fill_in(name)).is_ok_and(|kernel| kernel.shared > 0);
            module.rows.contains(&row.name)
                && row.bench.launch.iter().any(|it| it.shared.is_some() || fixed(&it.kernel))
        };
        let served: Vec<_> = rows.iter().filter(shares).collect();
        Some(Unit {
            source: served.first()?.bench.source.clone()?,
            flags: module.flags.iter().cloned().chain(["-include".into(), header.display().to_string()]).collect(),
            kernels: module.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            rows: served.iter().map(|row| row.name.clone()).collect(),
        })
    };
    let units: Vec<Unit> = modules.iter().filter_map(unit).collect();
    let (Ok(toolkit), false) = (&workspace.machine.toolkit, units.is_empty()) else { return Ok(Vec::new()) };
    std::fs::write(&header, HEADER).or_cannot("write", &header)?;
    let log = |unit: &Unit, printed: &str| workspace.log("oracle", &unit.source, printed.as_bytes());
    measure::compile_all(toolkit, &workspace.runner, &units, &modules[0].arch, &log).or_else(|error| {
        interrupt::check()?;
        progress::warn(&format!("with staggered barriers, {}; a race is less likely to show", error.message));
        Ok(Vec::new())
    })
}
