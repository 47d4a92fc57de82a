//! `cargo xtask check-layers`: each module of `gpu-runtime` uses only those that are listed below it.
//!
//! Reading imports would miss a call to a method that a higher module adds to a lower one's type. So
//! this compiles the lowest module alone, then the lowest two, and so on, each time under a root that
//! has nothing else. That root exports nothing, so an import through the crate's root fails too.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::{cargo, process};

const PACKAGE: &str = "gpu-runtime";
const START: &str = "// Layers, lowest first.";
const END: &str = "// End of layers.";

pub(crate) fn run() -> Result<()> {
    let folder = cargo::root().join("crates").join(PACKAGE).join("src");
    let count = check(&folder, &dependency_flags()?)?;
    println!("ok: {count} layers depend one way");
    Ok(())
}

/// A top-level module, and the text that declares it with its attributes.
struct Layer {
    name: String,
    declaration: String,
}

fn declarations(text: &str) -> Vec<Layer> {
    let (mut layers, mut declaration) = (Vec::new(), String::new());
    for line in text.lines().map(|line| line.split("//").next().unwrap_or_default().trim()) {
        declaration += &format!("{line}\n");
        if let Some(item) = line.strip_suffix(';') {
            let (declaration, mut words) =
                (std::mem::take(&mut declaration), item.split_whitespace().rev());
            if let (Some(name), Some("mod")) = (words.next(), words.next()) {
                layers.push(Layer { name: name.into(), declaration });
            }
        }
    }
    layers
}

fn layers(root: &str) -> Result<Vec<Layer>> {
    let missing = |marker| format!("lib.rs lacks the line `{marker}`");
    let (before, rest) = root.split_once(START).with_context(|| missing(START))?;
    let (list, after) = rest.split_once(END).with_context(|| missing(END))?;
    // A module outside the list would escape the check. Only tests may.
    for Layer { name, declaration } in [before, after].into_iter().flat_map(declarations) {
        let is_test = ["cfg(test)", "cfg(all(test"].iter().any(|it| declaration.contains(it));
        ensure!(is_test, "`{name}` is not between `{START}` and `{END}`");
    }
    let layers = declarations(list);
    ensure!(!layers.is_empty(), "lib.rs lists no layers");
    Ok(layers)
}

/// Checks the crate whose `lib.rs` is in `folder`, and gives how many layers it has.
fn check(folder: &Path, flags: &[String]) -> Result<usize> {
    let layers = layers(&std::fs::read_to_string(folder.join("lib.rs"))?)?;
    let (scratch, mut root) = (tempfile::tempdir()?, String::new());
    for Layer { name, declaration } in &layers {
        root += declaration;
        // A root that comes from standard input finds its modules in the current folder, exactly as
        // `lib.rs` does. With `#[path]`, a file's own submodules would be looked for elsewhere.
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args([
            "-",
            "--edition=2024",
            "--crate-type=lib",
            "--emit=metadata",
            "--cap-lints=allow",
        ]);
        rustc.args(flags).arg("--out-dir").arg(scratch.path()).current_dir(folder);
        let mut rustc = rustc
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run rustc")?;
        rustc.stdin.take().context("rustc has no input")?.write_all(root.as_bytes())?;
        let output = rustc.wait_with_output()?;
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            bail!("{errors}\n`{name}` uses a higher layer, or imports through the crate's root");
        }
    }
    Ok(layers.len())
}

/// What tells rustc of the package's dependencies and features, with every feature on.
fn dependency_flags() -> Result<Vec<String>> {
    let mut check = cargo::command();
    check.args(["check", "--quiet", "--all-features", "--package", PACKAGE]);
    check.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let messages = process::output(&mut check)?;
    let artifacts: Vec<Value> =
        messages.lines().filter_map(|it| serde_json::from_str(it).ok()).collect();
    let metadata = process::output(cargo::command().args([
        "metadata",
        "--format-version=1",
        "--all-features",
    ]))?;
    flags_from(&artifacts, &serde_json::from_str(&metadata)?)
        .context("cannot understand cargo's output")
}

fn flags_from(artifacts: &[Value], metadata: &Value) -> Option<Vec<String>> {
    let own = artifacts.iter().rfind(|it| it["target"]["name"] == PACKAGE.replace('-', "_"))?;
    let folder = Path::new(own["filenames"][0].as_str()?).parent()?;
    let mut flags = vec![format!("-Ldependency={}", folder.display())];
    flags.extend(own["features"].as_array()?.iter().map(|it| format!("--cfg=feature={it}")));

    let node =
        metadata["resolve"]["nodes"].as_array()?.iter().find(|it| it["id"] == own["package_id"])?;
    for dependency in node["deps"].as_array()? {
        // A library that a build script also uses is built twice. The checked one has only metadata.
        let file =
            artifacts.iter().filter(|it| it["package_id"] == dependency["pkg"]).find_map(|it| {
                let file = it["filenames"][0].as_str()?;
                (file.ends_with(".rmeta") || it["target"]["kind"][0] == "proc-macro")
                    .then_some(file)
            });
        let name = dependency["name"].as_str()?;
        flags.extend(file.map(|file| format!("--extern={name}={file}")));
    }
    Some(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a crate of three layers, whose middle one also holds `extra`.
    fn check_with(extra: &str, outside: &str) -> Result<usize> {
        let folder = tempfile::tempdir()?;
        let root = format!(
            "{START}\nmod low; // The base.\n\n#[cfg(feature = \"on\")]\nmod middle;\nmod high;\n{END}\n\
             #[cfg(test)]\nmod model;\n{outside}\npub use low::Low;\n"
        );
        std::fs::create_dir(folder.path().join("low"))?;
        for (file, text) in [
            ("lib.rs", &*root),
            ("low.rs", "mod part; pub use part::Low;"),
            ("low/part.rs", "pub struct Low;"),
            ("middle.rs", &format!("use crate::low::Low; {extra}")),
            ("high.rs", "pub struct High; impl crate::low::Low { pub fn rise(&self) {} }"),
        ] {
            std::fs::write(folder.path().join(file), text)?;
        }
        check(folder.path(), &[r#"--cfg=feature="on""#.into()])
    }

    #[test]
    fn layers_that_depend_downwards_pass() {
        assert_eq!(check_with("", "").unwrap(), 3);
    }

    #[test]
    fn the_first_layer_that_reaches_upwards_is_named() {
        for extra in ["use crate::high::High;", "fn f() { Low.rise() }", "type Same = crate::Low;"]
        {
            let error = check_with(extra, "").unwrap_err().to_string();
            assert!(error.contains("`middle` uses a higher layer"), "{extra}: {error}");
        }
    }

    #[test]
    fn a_module_outside_the_list_is_refused() {
        let error = check_with("", "mod stray;").unwrap_err().to_string();
        assert!(error.contains("`stray` is not between"), "{error}");
    }
}
