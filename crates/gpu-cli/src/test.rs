//! `gpu test`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use console::style;
use gpu_conformance::{Profile, Report, Status, Suite};
use indicatif::{ProgressBar, ProgressStyle};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// `cpu`, `cuda` or `rocm`, or one device such as `cuda:1`.
    backend: String,
    /// Runs only the cases whose names contain this.
    filter: Option<String>,
    /// Prints the report as JSON.
    #[arg(long)]
    json: bool,
    /// Also writes the report to this file, as JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Runs the cases at full size, which takes minutes.
    #[arg(long)]
    stress: bool,
    /// Lists the cases, and runs none.
    #[arg(long, conflicts_with_all = ["json", "junit"])]
    list: bool,
    /// How many cases to run at once [default: the cores, up to 8]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
}

fn suite(arguments: &Arguments) -> Result<Suite> {
    let selector = arguments.backend.trim().to_lowercase();
    let (name, index) = selector.split_once(':').unwrap_or((&selector, "0"));
    let index =
        index.trim().parse().ok().with_context(|| format!("`{index}` is not a device's index"))?;
    let backends = gpu_runtime::backends()?;
    let backend =
        backends.iter().find(|backend| backend.name() == name.trim()).with_context(|| {
            let names: Vec<_> = backends.iter().map(|backend| backend.name()).collect();
            format!("there is no backend `{name}`. There are: {}", names.join(", "))
        })?;
    let suite = Suite::new(backend.clone(), Profile::built_in(backend.name())?)
        .device(index)
        .stress(arguments.stress);
    let suite = suite.filter(arguments.filter.as_deref().unwrap_or_default());
    Ok(arguments.jobs.into_iter().fold(suite, Suite::jobs))
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (suite, mut out) = (suite(arguments)?, std::io::stdout());
    if arguments.list {
        suite.names().iter().try_for_each(|name| writeln!(out, "{name}"))?;
        return Ok(ExitCode::SUCCESS);
    }
    // On stderr, and only if that is a terminal.
    let bar = ProgressBar::new(suite.names().len() as u64)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?);
    let report = suite.run(|case| {
        bar.set_message(case.name.clone());
        bar.inc(1);
    });
    bar.finish_and_clear();
    let report = report?;
    // Neither failure may cost the other report.
    let printed = match arguments.json {
        true => writeln!(out, "{}", report.to_json()),
        false => print(&mut out, &report),
    };
    if let Some(path) = &arguments.junit {
        std::fs::write(path, report.to_junit())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    printed?;
    Ok(if report.count(Status::Failed) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(out: &mut impl Write, report: &Report) -> std::io::Result<()> {
    for case in &report.cases {
        let (name, reason) = (&case.name, case.reason.as_deref().unwrap_or_default());
        match case.status {
            Status::Passed => writeln!(
                out,
                "{}  {name} ({:.1} s)",
                style("ok    ").green(),
                case.duration.as_secs_f32()
            ),
            Status::Skipped => writeln!(out, "{}  {name}: {reason}", style("skip  ").yellow()),
            Status::ExpectedFailure => {
                writeln!(out, "{}  {name}: {reason}", style("xfail ").yellow())
            }
            _ => writeln!(
                out,
                "{}  {name}\n        {}",
                style("FAILED").red().bold(),
                reason.replace('\n', "\n        ")
            ),
        }?;
    }
    let hardware = if report.simulated { " (a simulated driver, not hardware)" } else { "" };
    let [passed, failed, skipped, expected] =
        [Status::Passed, Status::Failed, Status::Skipped, Status::ExpectedFailure]
            .map(|it| report.count(it));
    writeln!(out, "\n{} on {}{hardware}", report.backend, report.device)?;
    write!(out, "{passed} passed, {failed} failed, {skipped} skipped")?;
    if expected > 0 { writeln!(out, ", {expected} expected to fail") } else { writeln!(out) }
}
