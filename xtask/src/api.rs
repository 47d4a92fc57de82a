//! `cargo xtask check-api`: the published crates' public API against the listings in `api/`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::{cargo, process};

/// Only rustdoc is let use unstable options. Setting the variable for cargo would rebuild every
/// dependency.
const RUSTDOC: &str = "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Rewrites the listings to what the API is now.
    #[arg(long)]
    bless: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let workspace = cargo::Workspace::read()?;
    let libraries =
        || workspace.published.iter().filter_map(|it| Some((&it.name, it.library.as_ref()?)));
    let rustdoc = workspace.target.join("rustdoc-unstable");
    fs::create_dir_all(&workspace.target)?;
    fs::write(&rustdoc, RUSTDOC)?;
    fs::set_permissions(&rustdoc, fs::Permissions::from_mode(0o755))?;
    let mut doc = cargo::command();
    doc.env("RUSTDOC", rustdoc).env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json");
    doc.args(["doc", "--quiet", "--no-deps", "--lib", "--all-features"]);
    process::output(doc.args(libraries().flat_map(|(package, _)| ["--package", package])))?;

    let (folder, mut changes) = (cargo::root().join("api"), String::new());
    for (package, library) in libraries() {
        let api = public_api::Builder::from_rustdoc_json(
            workspace.target.join(format!("doc/{library}.json")),
        )
        .omit_blanket_impls(true)
        .build()
        .context("cannot read rustdoc's JSON; a newer Rust may need a newer `public-api` crate")?;
        let lines = api.items().map(|item| item.to_string()).filter(|line| is_promise(line));
        let (listing, path) = (
            lines.map(|line| line + "\n").collect::<String>(),
            folder.join(format!("{package}.txt")),
        );
        if arguments.bless {
            fs::create_dir_all(&folder)?;
            fs::write(path, &listing)?;
        } else {
            changes +=
                &difference(package, &fs::read_to_string(path).unwrap_or_default(), &listing);
        }
        println!("{package}: {} public items", listing.lines().count());
    }
    ensure!(
        changes.is_empty(),
        "the public API has changed. A `-` line breaks users. If all this is meant, run \
         `cargo xtask check-api --bless`\n{changes}"
    );
    Ok(())
}

/// Whether stable code can depend on the line. The compiler's own marker traits come and go.
fn is_promise(line: &str) -> bool {
    let unstable = ["Freeze", "UnsafeUnpin", "StructuralPartialEq"];
    !unstable.iter().any(|marker| line.contains(&format!("core::marker::{marker} for")))
}

fn difference(package: &str, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|listing| listing.lines().collect::<BTreeSet<_>>());
    let removed = old.difference(&new).map(|line| format!("- {package}: {line}\n"));
    removed.chain(new.difference(&old).map(|line| format!("+ {package}: {line}\n"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_item_shows_as_removed_and_added_and_order_does_not_count() {
        assert_eq!(difference("p", "a\nb(u8)\n", "b(u16)\na\n"), "- p: b(u8)\n+ p: b(u16)\n");
        assert_eq!(difference("p", "a\nb\n", "b\na\n"), "");
    }
}
