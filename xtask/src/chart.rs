//! `cargo xtask chart`: the benchmarks' JSON as a bar chart.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

#[derive(Args)]
pub(crate) struct Arguments {
    /// What `cargo xtask bench --json` printed.
    #[arg(default_value = "docs/performance.json")]
    json: PathBuf,
    /// Where the SVG goes.
    #[arg(long, short, default_value = "docs/performance.svg")]
    output: PathBuf,
}

const LABELS: f64 = 200.0;
/// The length of a bar that equals the driver.
const UNIT: f64 = 400.0;
const ROW: usize = 22;

pub(crate) fn run(Arguments { json, output }: &Arguments) -> Result<()> {
    let text =
        std::fs::read_to_string(json).with_context(|| format!("cannot read {}", json.display()))?;
    let report: Value = serde_json::from_str(&text).context("the report is not JSON")?;
    let ratio = |row: &Value| {
        Some((
            row["name"].as_str()?.to_owned(),
            row["ours"].as_f64()? / row["baselines"]["driver"].as_f64()?,
        ))
    };
    let rows: Vec<_> =
        report["results"].as_array().into_iter().flatten().filter_map(ratio).collect();
    ensure!(!rows.is_empty(), "the report has no row with a driver baseline");

    let longest = rows.iter().map(|row| row.1).fold(1.0, f64::max);
    let (width, height, line) =
        (LABELS + UNIT * longest + 70.0, 70 + ROW * rows.len(), LABELS + UNIT);
    let device = report["device"].as_str().unwrap_or_default().replace(['<', '&'], "");
    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height}" font-family="sans-serif" font-size="13">"#
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="12" y="22" font-weight="bold">Ratio to raw driver calls on {device} (shorter is better)</text>"#
    )?;
    writeln!(svg, r##"<path d="M{line} 36V{}" stroke="#999"/>"##, height - 26)?;
    writeln!(
        svg,
        r##"<text x="{line}" y="{}" text-anchor="middle" fill="#666">driver</text>"##,
        height - 10
    )?;
    for (at, (name, ratio)) in rows.iter().enumerate() {
        let (top, length) = (40 + ROW * at, (UNIT * ratio).max(1.0));
        writeln!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#,
            LABELS - 8.0,
            top + 12
        )?;
        writeln!(
            svg,
            r##"<rect x="{LABELS}" y="{top}" width="{length:.1}" height="15" fill="#2a6fb0"/>"##
        )?;
        writeln!(
            svg,
            r#"<text x="{:.1}" y="{}">{ratio:.3}</text>"#,
            LABELS + length + 6.0,
            top + 12
        )?;
    }
    std::fs::write(output, svg + "</svg>\n")
        .with_context(|| format!("cannot write {}", output.display()))
}
