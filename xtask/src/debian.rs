//! Packages from Debian's newest suites, unpacked into a folder of our own.
//!
//! The machine's apt does the downloading and checks the signatures, with its usual mirror and
//! proxy. It is given an empty database, so it fetches every dependency down to the C library, and
//! it changes nothing outside the folder. That needs no root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// The first is preferred, and takes its dependencies from the second.
const SUITES: [&str; 2] = ["experimental", "unstable"];

/// The hooks and the extra downloads that the machine's own settings may ask for.
const CLEARED: [&str; 7] = [
    "APT::Update::Pre-Invoke",
    "APT::Update::Post-Invoke",
    "APT::Update::Post-Invoke-Success",
    "APT::Update::Post-Invoke-Stats",
    "AptCli::Hooks",
    "Acquire::IndexTargets::deb::DEP-11",
    "Acquire::IndexTargets::deb::Contents-deb",
];

/// Makes `root`, which then holds `packages` and all that they depend on. It appears whole or not
/// at all.
pub(crate) fn unpack(packages: &[&str], root: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(root.with_file_name(""))?;
    let settings = configure(scratch.path(), &mirror()?)?;
    let apt = |arguments: &[&str]| {
        process::output(Command::new("apt-get").arg("-qqc").arg(&settings).args(arguments))
    };
    apt(&["update", "-o", "APT::Update::Error-Mode=any"])
        .with_context(|| format!("the machine's Debian mirror must serve {SUITES:?}"))?;
    apt(&[&["install", "--yes", "--download-only"], packages].concat())?;

    let files = scratch.path().join("files");
    for entry in fs::read_dir(scratch.path().join("archives"))? {
        let package = entry?.path();
        if package.extension().is_some_and(|extension| extension == "deb") {
            process::output(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&files))?;
        }
    }
    Ok(fs::rename(files, root)?)
}

/// Where this machine gets Debian itself.
fn mirror() -> Result<String> {
    const NEEDS: &str = "this needs a Debian machine, whose apt has a source for its own release";
    ensure!(Path::new(KEYRING).exists(), "{NEEDS}: {KEYRING} is missing");
    let mut apt = Command::new("apt-get");
    apt.args(["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]);
    let sources = process::output(apt.arg("Component: main")).context(NEEDS)?;
    let system = fs::read_to_string("/etc/os-release").context(NEEDS)?;
    own_source(&system, &sources).map(String::from).context(NEEDS)
}

/// Of `sources`, each a suite and an address, the one for the release that `system` describes.
fn own_source<'a>(system: &str, sources: &'a str) -> Option<&'a str> {
    const ALIASES: [&str; 5] = ["oldstable", "stable", "testing", "unstable", "sid"];
    let field =
        |name| system.lines().find_map(|line| Some(line.strip_prefix(name)?.trim_matches('"')));
    field("ID=").filter(|&id| id == "debian")?;
    // Other vendors call their suites `stable` too, so the release's own name comes first.
    field("VERSION_CODENAME=").into_iter().chain(ALIASES).find_map(|suite| {
        sources.lines().find_map(|line| line.strip_prefix(suite)?.strip_prefix(' '))
    })
}

/// Writes settings that keep apt inside `folder`, and gives their file.
fn configure(folder: &Path, mirror: &str) -> Result<PathBuf> {
    for empty in ["lists/partial", "archives/partial", "none"] {
        fs::create_dir_all(folder.join(empty))?;
    }
    let source = |suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
    fs::write(folder.join("sources.list"), SUITES.map(source).concat())?;
    fs::write(folder.join("status"), "")?;

    let places = [
        ("State", ""),
        ("State::lists", "lists"),
        ("State::status", "status"),
        ("Cache", ""),
        ("Cache::archives", "archives"),
        ("Log", ""),
        ("Etc::sourcelist", "sources.list"),
        ("Etc::sourceparts", "none"),
        ("Etc::preferences", "preferences"),
        ("Etc::preferencesparts", "none"),
    ];
    let place = |(key, name)| format!("Dir::{key} \"{}\";\n", folder.join(name).display());
    let text = [
        CLEARED.map(|key| format!("#clear {key};\n")).concat(),
        places.map(place).concat(),
        format!("APT::Default-Release \"{}\";\n", SUITES[0]),
        "APT::Install-Recommends \"false\";\nAcquire::Languages \"none\";\n".into(),
    ];
    let file = folder.join("apt.conf");
    fs::write(&file, text.concat())?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_that_of_the_machines_own_release() {
        let sources = "stable file:/vendor\ntrixie-security file:/security\ntrixie file:/debian\n";
        let system = |id, name| format!("VERSION_ID=\"13\"\nVERSION_CODENAME={name}\nID={id}\n");
        assert_eq!(own_source(&system("debian", "trixie"), sources), Some("file:/debian"));
        assert_eq!(own_source(&system("debian", "forky"), "sid file:/new"), Some("file:/new"));
        assert_eq!(own_source(&system("debian", "forky"), "trixie file:/old"), None);
        assert_eq!(own_source(&system("ubuntu", "noble"), sources), None);
    }
}
