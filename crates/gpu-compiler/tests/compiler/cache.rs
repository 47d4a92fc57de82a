use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gpu_compiler::{DiskCache, Source, WarpWidth};

use crate::counting::{Counting, signatures};

fn source(name: &str) -> Source {
    Source::new(format!("extern \"C\" __global__ void {name}() {{}}"))
}

fn files(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|file| file.unwrap().path()).collect()
}

#[test]
fn everything_that_affects_the_code_is_in_the_key() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, mut compiler) =
        (DiskCache::new(dir.path().join("cache"), 1 << 30), Counting::new("cpu"));
    fs::write(dir.path().join("outer.h"), "#include \"inner.h\"").unwrap();
    fs::write(dir.path().join("inner.h"), "typedef int T;").unwrap();
    let base = Source::new(
        "#include <outer.h>\n__global__ void k(T) {}\ntemplate <int> __global__ void t() {}",
    )
    .include_dir(dir.path());
    let misses_once = |compiler: &Counting, source: &Source| {
        let first = cache.compile(compiler, source).unwrap();
        assert_eq!(cache.compile(compiler, source).unwrap(), first);
        assert_eq!(compiler.take_runs(), 1, "{source:?}");
        signatures(&first)
    };
    assert_eq!(misses_once(&compiler, &base), ["k(i32)"]);
    misses_once(&compiler, &base.clone().define("A", 1));
    misses_once(&compiler, &base.clone().option("-O1"));
    misses_once(&compiler, &base.clone().instantiate("t<1>"));
    misses_once(&Counting::new("cpu-warp64"), &base);
    misses_once(&Counting::new("cpu-warp64"), &base.clone().warp_width(WarpWidth::Lanes32));
    compiler.identity = "2.0";
    misses_once(&compiler, &base);
    fs::write(dir.path().join("inner.h"), "typedef long T;").unwrap();
    assert_eq!(misses_once(&compiler, &base), ["k(i64)"]);
}

#[test]
fn a_header_that_a_macro_names_is_never_stale_and_is_cached_if_it_can_be_followed() {
    for (definition, runs_again) in [("H <t.h>", 0), ("QUOTE(x) #x\n#define H QUOTE(t.h)", 1)] {
        let dir = tempfile::tempdir().unwrap();
        let (cache, compiler) = (DiskCache::new(dir.path(), 1 << 30), Counting::new("cpu"));
        let source =
            Source::new(format!("#define {definition}\n#include H\n__global__ void k(T) {{}}"))
                .include_dir(dir.path().join("first"))
                .include_dir(dir.path());
        fs::create_dir(dir.path().join("first")).unwrap();
        for (file, kind, signature) in
            [("t.h", "int", "k(i32)"), ("t.h", "long", "k(i64)"), ("first/t.h", "char", "k(i8)")]
        {
            fs::write(dir.path().join(file), format!("typedef {kind} T;")).unwrap();
            assert_eq!(signatures(&cache.compile(&compiler, &source).unwrap()), [signature]);
        }
        compiler.take_runs();
        cache.compile(&compiler, &source).unwrap();
        assert_eq!(compiler.take_runs(), runs_again, "{definition}");
    }
}

#[test]
fn a_header_that_the_compiler_finds_by_itself_counts_by_its_contents() {
    let dir = tempfile::Builder::new().prefix("a b#$").tempdir().unwrap();
    let (cache, mut compiler) = (DiskCache::new(dir.path(), 1 << 30), Counting::new("cpu"));
    compiler.options.push(format!("-isystem{}", dir.path().display()));
    let source = Source::new("#include <stdfix.h>\n__global__ void k(T) {}");
    for (kind, signature, runs) in
        [("int ", "k(i32)", 1), ("int ", "k(i32)", 0), ("long", "k(i64)", 1)]
    {
        fs::write(dir.path().join("stdfix.h"), format!("typedef {kind} T;")).unwrap();
        assert_eq!(signatures(&cache.compile(&compiler, &source).unwrap()), [signature]);
        assert_eq!(compiler.take_runs(), runs, "{kind}");
    }
}

#[test]
fn entries_are_private_and_any_that_is_damaged_or_exposed_is_rebuilt() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("cache");
    let (cache, compiler) = (DiskCache::new(&dir, 1 << 30), Counting::new("cpu"));
    cache.compile(&compiler, &source("other")).unwrap();
    let other = files(&dir).remove(0);
    cache.compile(&compiler, &source("k")).unwrap();
    let entry = files(&dir).into_iter().find(|file| *file != other).unwrap();
    assert_eq!(
        [&dir, &entry].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o700, 0o600]
    );
    compiler.take_runs();

    let (whole, mut random) = (fs::read(&entry).unwrap(), fastrand::Rng::with_seed(3));
    let rebuilds_once = || {
        for _ in 0..2 {
            assert_eq!(signatures(&cache.compile(&compiler, &source("k")).unwrap()), ["k()"]);
        }
        assert_eq!(compiler.take_runs(), 1);
    };
    let mut damaged =
        vec![Vec::new(), whole[..random.usize(..whole.len())].to_vec(), fs::read(other).unwrap()];
    for at in [0, 10, 24, 30, random.usize(..whole.len()), whole.len() - 1] {
        damaged.push(whole.clone());
        damaged.last_mut().unwrap()[at] ^= random.u8(1..);
    }
    for bytes in damaged {
        fs::write(&entry, bytes).unwrap();
        rebuilds_once();
    }
    fs::set_permissions(&entry, Permissions::from_mode(0o666)).unwrap();
    rebuilds_once();
    fs::File::options().write(true).open(&entry).unwrap().set_len(1 << 40).unwrap();
    rebuilds_once();
}

#[test]
fn the_entry_used_longest_ago_goes_first_and_other_files_stay() {
    let (dir, compiler) = (tempfile::tempdir().unwrap(), Counting::new("cpu"));
    DiskCache::new(dir.path(), 1 << 30).compile(&compiler, &source("a")).unwrap();
    let entry_bytes = files(dir.path())[0].metadata().unwrap().len();
    fs::write(dir.path().join("notes.txt"), vec![0; 1 << 20]).unwrap();
    compiler.take_runs();
    let cache = DiskCache::new(dir.path(), entry_bytes * 5 / 2);
    for (name, runs) in [("b", 1), ("a", 0), ("c", 1), ("a", 0), ("b", 1)] {
        cache.compile(&compiler, &source(name)).unwrap();
        assert_eq!((compiler.take_runs(), files(dir.path()).len()), (runs, 3), "{name}");
    }
}

#[test]
fn a_cache_that_is_off_too_small_or_unwritable_still_compiles() {
    let (dir, compiler) = (tempfile::tempdir().unwrap(), Counting::new("cpu"));
    let file = dir.path().join("file");
    fs::write(&file, "").unwrap();
    for cache in [
        DiskCache::new(dir.path(), 0),
        DiskCache::new(dir.path(), 9),
        DiskCache::new(file.join("d"), 1 << 30),
    ] {
        assert_eq!(signatures(&cache.compile(&compiler, &source("k")).unwrap()), ["k()"]);
        assert_eq!(files(dir.path()), std::slice::from_ref(&file));
    }
}

#[test]
fn a_read_only_cache_serves_what_it_has_and_compiles_the_rest() {
    let (dir, compiler) = (tempfile::tempdir().unwrap(), Counting::new("cpu"));
    let cache = DiskCache::new(dir.path(), 1 << 30);
    cache.compile(&compiler, &source("old")).unwrap();
    fs::set_permissions(dir.path(), Permissions::from_mode(0o500)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Root writes anywhere, unless the thread gives that up.
            let mut sets = rustix::thread::capabilities(None).unwrap();
            sets.effective -= rustix::thread::CapabilitySet::DAC_OVERRIDE;
            rustix::thread::set_capabilities(None, sets).unwrap();
            compiler.take_runs();
            for (name, runs) in [("old", 0), ("fresh", 1), ("fresh", 1)] {
                let image = cache.compile(&compiler, &source(name)).unwrap();
                assert_eq!((&*image.kernels()[0].name, compiler.take_runs()), (name, runs));
            }
        });
    });
    fs::set_permissions(dir.path(), Permissions::from_mode(0o700)).unwrap();
}
