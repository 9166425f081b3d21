//! Numbers that follow from others by a formula, worked out run by run so that shared noise cancels.

use std::collections::BTreeSet;

use crate::error::{Error, Result, nearest};
use crate::formula::{Formula, Quantity};
use crate::manifest::{Manifest, NumberRule, Row};
use crate::record::{Kind, Number, Record, Scalar, Speedup, Uses};
use crate::stats;
use crate::units::{Dimension, Unit};

/// Formulas may use formulas, this many deep. More is taken for a circle.
const DEEPEST: usize = 12;

/// `operands` are the measured numbers that the formula names.
pub fn derive(name: String, formula: &Formula, unit: Option<&str>, operands: &[&Number]) -> Result<Number> {
    let medians: Vec<Vec<f64>> =
        operands.iter().map(|operand| operand.samples().iter().map(|run| stats::median(run)).collect()).collect();
    if let Some(at) = medians.iter().position(Vec::is_empty) {
        return Err(Error::new(format!("{name} uses {}, which is not a number", operands[at].name)));
    }
    // An operand that was read once, such as a count of registers, stands for every run.
    let runs = medians.iter().map(Vec::len).filter(|runs| *runs > 1).min().unwrap_or(1);
    let in_run = |run: usize| {
        formula.quantity(&|wanted| {
            let at = operands.iter().position(|operand| operand.name == wanted)?;
            Some(Quantity::new(medians[at][run.min(medians[at].len() - 1)], 0.0, &operands[at].unit))
        })
    };
    let results = (0..runs).map(in_run).collect::<Result<Vec<_>>>().map_err(|error| error.about(&name))?;
    let timed = operands.iter().any(|operand| operand.kind.is_timing());
    let unit = unit_of(results[0].dimension, unit, operands, timed).map_err(|error| error.about(&name))?;
    let scale = Quantity::new(1.0, 0.0, &unit).value;
    let values = results.iter().map(|result| result.value / scale);
    let has = |kind: Kind| operands.iter().any(|operand| operand.kind == kind);

    let mut number = if formula.is_condition() && timed {
        return Err(Error::new(format!("{name} compares a timing, and a check must hold on every machine"))
            .note("give the timing a `band` instead"));
    } else if formula.is_condition() {
        // A run that printed NaN gave no sample, and passed nothing.
        let spoilt = operands.iter().map(|operand| operand.missed_runs).max().unwrap_or(0);
        let passes =
            (0..runs).map(|run| holds_throughout(formula, operands, run)).chain(std::iter::repeat_n(false, spoilt));
        Number::valued(name, "", Kind::Check, passes.map(Scalar::check).collect())
    } else if timed || has(Kind::Residual) {
        let kind = if timed { Kind::of_unit(&unit).unwrap_or(Kind::Ratio) } else { Kind::Residual };
        let samples: Vec<Vec<f64>> = values.filter(|value| value.is_finite()).map(|value| vec![value]).collect();
        let missed_runs = runs - samples.len() + operands.iter().map(|operand| operand.missed_runs).max().unwrap_or(0);
        Number { missed_runs, ..Number::sampled(name, unit, kind, samples) }
    } else {
        let kind = [Kind::Code, Kind::FloatResult].into_iter().find(|kind| has(*kind)).unwrap_or(Kind::Value);
        Number::valued(name, unit, kind, values.map(Scalar::float).collect())
    };
    number.formula = Some(formula.text().into());
    number.timer = operands
        .iter()
        .filter(|operand| operand.kind.is_timing())
        .map(|operand| operand.timer)
        .max()
        .unwrap_or_default();
    number.uses = if operands.iter().any(|operand| operand.uses == Uses::Gpu) { Uses::Gpu } else { Uses::Cpu };
    number.benches =
        operands.iter().flat_map(|operand| operand.benches.clone()).collect::<BTreeSet<_>>().into_iter().collect();
    Ok(match operands.iter().find(|operand| operand.why.is_some()).filter(|_| number.kind != Kind::Check) {
        Some(unpromised) => number.not_promised(format!("it follows from {}, which is not promised", unpromised.name)),
        None => number,
    })
}

/// Whether a condition holds for every sample of a run. A median would hide the one iteration that went wrong.
fn holds_throughout(formula: &Formula, operands: &[&Number], run: usize) -> bool {
    let all: Vec<_> = operands.iter().map(|operand| operand.samples()).collect();
    let nth = |count: usize, at: usize| at.min(count.saturating_sub(1));
    let samples: Vec<&Vec<f64>> = all.iter().filter_map(|runs| runs.get(nth(runs.len(), run))).collect();
    (0..samples.iter().map(|samples| samples.len()).max().unwrap_or(1)).all(|sample| {
        let operand = |wanted: &str| {
            let at = operands.iter().position(|operand| operand.name == wanted)?;
            Some(Quantity::new(*samples.get(at)?.get(nth(samples[at].len(), sample))?, 0.0, &operands[at].unit))
        };
        formula.quantity(&operand).is_ok_and(|result| result.value != 0.0)
    })
}

fn unit_of(dimension: Dimension, asked: Option<&str>, operands: &[&Number], timed: bool) -> Result<String> {
    let fits = |unit: &str| Unit::parse(unit).map_or(Dimension::NONE, |unit| unit.dimension) == dimension;
    match asked {
        Some(unit) if fits(unit) => Ok(unit.into()),
        Some(unit) => {
            Err(Error::new(format!("its result cannot be given in `{unit}`")).note("check the formula's units"))
        }
        None if dimension == Dimension::NONE => Ok(if timed { "x" } else { "" }.into()),
        None => (operands
            .iter()
            .map(|operand| operand.unit.as_str())
            .find(|unit| fits(unit))
            .or(dimension.usual_unit())
            .map(str::to_string))
        .ok_or_else(|| {
            Error::new("its result has no unit that kernelseal knows").note("divide by a unit, as in `/ 1 ms`")
        }),
    }
}

struct Scope<'a> {
    manifest: &'a Manifest,
    rows: &'a [Row<'a>],
    record: &'a Record,
}

impl Scope<'_> {
    /// The number that a name means at one point of a sweep: `fused.time` at `[n=8]` is `fused[n=8].time`.
    fn find(&self, name: &str, point: &str) -> Option<&Number> {
        let at_point = |row: &Row<'_>| {
            let rest =
                if row.bench.name.is_empty() { format!(".{name}") } else { name.strip_prefix(&row.bench.name)?.into() };
            self.record.number(&format!("{}{rest}", row.stem()))
        };
        self.record.number(name).or_else(|| self.rows.iter().filter(|row| row.point == point).find_map(at_point))
    }

    /// The formula in terms of measured numbers alone.
    fn expand(&self, text: &str, point: &str) -> Result<Formula> {
        let mut formula = Formula::parse(text)?;
        for _ in 0..DEEPEST {
            let next = formula.substitute(&|name| {
                let found = self.find(name, point);
                let defined = found.map_or_else(
                    || self.manifest.numbers.get(name)?.formula.as_ref(),
                    |number| number.formula.as_ref(),
                );
                let param = || {
                    self.rows
                        .iter()
                        .filter(|row| row.point == point)
                        .find_map(|row| row.params.get(name))
                        .or(self.manifest.params.get(name))
                };
                match (defined, found) {
                    (Some(inner), _) => format!("({inner})"),
                    (None, Some(number)) => Formula::quote(&number.name),
                    (None, None) => param().map_or_else(|| Formula::quote(name), |value| format!("({value})")),
                }
            })?;
            if next == formula {
                return Ok(formula);
            }
            formula = next;
        }
        Err(Error::new("its formula refers to itself"))
    }

    fn derive_at(&self, name: &str, rule: &NumberRule, text: &str, point: &str) -> Result<(Number, Option<Speedup>)> {
        let formula = self.expand(text, point).map_err(|error| error.about(name))?;
        let operand = |wanted: &str| {
            self.record.number(wanted).ok_or_else(|| {
                let error = Error::new(format!("the formula of {name} uses {wanted}, and there is no such number"));
                let near = nearest(wanted, self.record.numbers.iter().map(|number| number.name.as_str()));
                error.note(near.map_or("`kernelseal run` lists the names".into(), |near| {
                    format!("did you mean {}?", Formula::quote(near))
                }))
            })
        };
        let operands = formula.names().into_iter().map(operand).collect::<Result<Vec<_>>>()?;
        let number = derive(format!("{name}{point}"), &formula, rule.unit.as_deref(), &operands)?;
        let speedup = match (&rule.baseline, operands.as_slice()) {
            (Some(label), [first, .., last]) => {
                let (before, after) = if first.kind == Kind::Rate { (last, first) } else { (first, last) };
                let (before, after) = (before.name.clone(), after.name.clone());
                Some(Speedup {
                    name: number.name.clone(),
                    before,
                    after_label: after.clone(),
                    after,
                    before_label: label.clone(),
                })
            }
            (Some(_), _) => {
                return Err(Error::new(format!("{name} has a `baseline`, so its formula must compare two numbers")));
            }
            _ => None,
        };
        Ok((number, speedup))
    }
}

/// Adds the manifest's formulas. One over swept benches gives a number for each point of the sweep.
pub fn add_formulas(manifest: &Manifest, rows: &[Row<'_>], strict: bool, record: &mut Record) -> Result<()> {
    let mut points: Vec<&str> = Vec::new();
    for row in rows.iter().filter(|row| !row.point.is_empty()) {
        points.extend((!points.contains(&row.point.as_str())).then_some(row.point.as_str()));
    }
    let (scope, mut made) = (Scope { manifest, rows, record }, Vec::new());
    for (name, rule, text) in
        manifest.numbers.iter().filter_map(|(name, rule)| Some((name, rule, rule.formula.as_ref()?)))
    {
        let at = |point: &&str| scope.derive_at(name, rule, text, point);
        match at(&"") {
            Ok(whole) => made.push(whole),
            Err(error) => {
                let (swept, errors): (Vec<_>, Vec<_>) = points.iter().map(at).partition(Result::is_ok);
                if swept.is_empty() && strict {
                    return Err(errors.into_iter().find_map(Result::err).unwrap_or(error));
                }
                made.extend(swept.into_iter().flatten());
            }
        }
    }
    for (number, speedup) in made {
        record.numbers.push(number);
        record.speedups.extend(speedup);
    }
    Ok(())
}
