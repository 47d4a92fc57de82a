use gpu_compiler::Source;
use gpu_core::ErrorKind;

use crate::counting::compile;

fn assert_refused(source: impl Into<Source>, kind: ErrorKind, parts: &[&str]) {
    let error = compile(source).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.message().contains(part)), "{error}");
    assert!(
        !error.message().contains("__gpu_header") && !error.message().contains("<kernel list>"),
        "{error}"
    );
}

#[test]
fn the_log_has_the_users_files_and_lines() {
    let source = Source::new("#include \"own.h\"\n\n__global__ void k(Unknown x) { oops; }")
        .named("mine.cu")
        .header("own.h", "\nint broken = missing;")
        .define("N", 1);
    assert_refused(source, ErrorKind::Compile, &["mine.cu:3:", "Unknown", "own.h:2:", "missing"]);
    let needs_it = "#include \"absent.h\"\n__global__ void k(Absent x) {}";
    assert_refused(needs_it, ErrorKind::Compile, &["kernel.cu:2:", "absent.h"]);
    assert_refused(Source::new("").instantiate("absent<int>"), ErrorKind::Compile, &["absent"]);
}

#[test]
fn a_construct_of_one_vendor_is_named() {
    for (line, construct) in [
        (r#"asm volatile("mov.u32 %0, %%smid;" : "=r"(*x));"#, "inline PTX"),
        (r#"float y; asm("sqrt.rz.f32 %0, %1;" : "=f"(y) : "f"(1.f)); *x = y;"#, "inline PTX"),
        ("cudaTextureObject_t t; *x = tex1Dfetch<int>(t, 0);", "textures"),
        ("*x = __builtin_amdgcn_readfirstlane(*x);", "AMD built-ins"),
    ] {
        let source = format!("__global__ void k(int* x) {{\n{line}\n}}");
        assert_refused(source, ErrorKind::Compile, &["kernel.cu:2", ": only", construct]);
    }
}

#[test]
fn malformed_input_is_refused_before_any_compiler_sees_it() {
    let empty = || Source::new("");
    assert_refused(empty().define("1st", 1), ErrorKind::InvalidArgument, &["1st"]);
    assert_refused(empty().define("A", "1\n#error"), ErrorKind::InvalidArgument, &["`A`"]);
    assert_refused(empty().option("-O\0"), ErrorKind::InvalidArgument, &["option"]);
    assert_refused("a\0b", ErrorKind::Compile, &["NUL"]);
    let missing = Source::from_file("absent.cu").unwrap_err();
    assert!(
        missing.kind() == ErrorKind::Io && missing.message().contains("absent.cu"),
        "{missing}"
    );
    assert_eq!(Source::from_file("/dev/zero").unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn mangled_source_never_panics() {
    struct Refusing;
    // SAFETY: it makes no code.
    unsafe impl gpu_core::Compiler for Refusing {
        fn architecture(&self) -> &str {
            "none"
        }
        fn identity(&self) -> Option<String> {
            None
        }
        fn compile(&self, _: &gpu_core::CompileRequest) -> gpu_core::Result<gpu_core::Compiled> {
            Err(gpu_core::Error::new(ErrorKind::Compile, "asm"))
        }
    }
    let pieces = "#define |#include |#undef |\n|\n|\\|\"|'|R\"|/*|*/|//|(|)|{|}|<|>|,|;|##|...| |M|M(|h|\u{e9}|\
                  asm|namespace |__global__ |template |::|1";
    let (pieces, mut random) = (pieces.split('|').collect::<Vec<_>>(), fastrand::Rng::with_seed(7));
    for _ in 0..5000 {
        let mut text = || {
            (0..random.usize(..40))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect::<String>()
        };
        let source = Source::new(text()).header("h", text());
        assert_eq!(
            gpu_compiler::compile(&Refusing, &source).unwrap_err().kind(),
            ErrorKind::Compile
        );
    }
}
