use std::fs;

use gpu_compiler::Source;

use crate::counting::{compile, signatures};

#[test]
fn files_compile_as_editors_save_them_in_folders_with_odd_names() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("my \"kernels\" $HOME; \u{e9}");
    fs::create_dir_all(dir.join("sub dir")).unwrap();
    let main = b"\xef\xbb\xbf#include \"sub dir\\a.h\" // caf\xe9\r\n#include <b.h>\r\n\
                 #define K \\\r\n__global__\r\nK void k(A, B) {} // no newline";
    fs::write(dir.join("main file.cu"), main).unwrap();
    fs::write(dir.join("sub dir/a.h"), "\u{feff}#include \"../b.h\"\r\ntypedef float A;").unwrap();
    fs::write(dir.join("b.h"), "#pragma once\renum B : short {};").unwrap();
    let source = Source::from_file(dir.join("main file.cu")).unwrap().include_dir(&dir);
    assert_eq!(signatures(&compile(source).unwrap()), ["k(f32, struct of 2 bytes)"]);
}

#[test]
fn headers_in_memory_come_before_files_and_may_include_each_other() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.h"), "#error the file was read").unwrap();
    fs::write(dir.path().join("named.h"), "typedef long C;").unwrap();
    let source = Source::new(
        "#include \"a.h\"\n#include ON_DISK\n#include IN_MEMORY\n__global__ void k(B, C, D, T) {}",
    )
    .include_dir(dir.path())
    .header("a.h", "#pragma once\n#include \"lib/b.h\"")
    .header("lib/b.h", "#pragma once\n#include \"../a.h\"\ntypedef int B;")
    .header("d.h", "typedef bool D;")
    .define("ON_DISK", "<named.h>")
    .define("IN_MEMORY", "\"d.h\"")
    .define("T", "unsigned short");
    assert_eq!(signatures(&compile(source).unwrap()), ["k(i32, i64, bool, u16)"]);
}
