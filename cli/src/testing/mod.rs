//! `sluice test`: runs the project on the files that a test gives, in scratch storage.

mod difference;
mod file;

use std::path::Path;

use sluice_host::{Access, Scratch, Stage};
use sluice_model::{Bindings, Control, Error, Result};

use self::file::Step;
use crate::session::Session;
use crate::terminal::{self, count};

/// False if a test fails.
pub fn test(session: &mut Session, names: &[String]) -> Result<bool> {
    let folder = session.local_folder("test")?;
    session.project()?;
    let (tests, mut failed) = (file::find(&folder.join("tests"), names)?, 0);
    for (name, path) in &tests {
        let faults = run(session, &folder, path).unwrap_or_else(|error| vec![error.to_string()]);
        failed += usize::from(!faults.is_empty());
        let verdict = format!("{}  {name}\n", if faults.is_empty() { "ok    " } else { "FAILED" });
        let lines = faults.iter().flat_map(|fault| fault.lines().map(|line| format!("  {line}\n")));
        terminal::print(terminal::printable(&[verdict].into_iter().chain(lines).collect::<String>()))?;
    }
    terminal::say(&format!("{} passed, {failed} failed", count(tests.len() - failed, "test")));
    Ok(failed == 0)
}

/// What is wrong after the first step that fails.
fn run(session: &mut Session, folder: &Path, path: &Path) -> Result<Vec<String>> {
    let steps = file::read(path).map_err(|error| error.in_file(path.strip_prefix(folder).unwrap_or(path).display()))?;
    let scratch = Scratch::new()?;
    session.stage = Stage { scratch: Some(scratch.path().to_owned()), ..Stage::default() };
    let bindings = session.stage.bindings(Some(folder.to_owned()));
    for (at, step) in steps.iter().enumerate() {
        let faults = take(session, &bindings, step).unwrap_or_else(|error| vec![explain(error)]);
        if !faults.is_empty() {
            let heading = (steps.len() > 1).then(|| format!("step {} of {}", at + 1, steps.len()));
            return Ok(heading.into_iter().chain(faults.iter().map(|fault| bindings.as_written(fault))).collect());
        }
    }
    Ok(Vec::new())
}

fn explain(error: Error) -> String {
    match error.condition() {
        "TABLE_OR_VIEW_NOT_FOUND" => error.advise("A test has only the tables that the project defines.").to_string(),
        _ => error.to_string(),
    }
}

fn take(session: &Session, bindings: &Bindings, step: &Step) -> Result<Vec<String>> {
    for (name, content) in &step.files {
        session.write(bindings.location(name)?.as_str().as_ref(), content.clone().into_bytes())?;
    }
    let host = session.open(Access::Write)?;
    let runner = host.runner();
    let report = session.wait_on(&host, runner.run(&Control::default()))?;
    let mut faults: Vec<_> = report.failures().map(|error| explain(host.project.quote(error.clone()))).collect();
    if !faults.is_empty() {
        return Ok(faults);
    }
    // A slip in a path would otherwise let a test that wants no rows pass.
    let pipeline = session.wait_on(&host, runner.pipeline())?;
    for name in step.files.keys() {
        let location = bindings.location(name)?;
        if !pipeline.flows().flat_map(|(_, flow)| flow.file_sources()).any(|source| source.reads(&location)) {
            faults.push(format!("{name}: no source reads this file"));
        }
    }
    let wanted = step.quarantined.iter().map(|(name, condition)| Ok((bindings.location(name)?, condition.as_deref())));
    let found = session.wait(runner.files(None, true))?;
    faults.extend(difference::of_quarantine(&wanted.collect::<Result<_>>()?, &found));
    for (table, wanted) in &step.rows {
        let parts: Vec<_> = table.split('.').map(|part| format!("`{}`", part.replace('`', "``"))).collect();
        let answer = session.wait_on(&host, host.query(&format!("SELECT * FROM {}", parts.join("."))))?;
        faults.extend(difference::of_rows(table, wanted, &answer)?);
    }
    Ok(faults)
}
