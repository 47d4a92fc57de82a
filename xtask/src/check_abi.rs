//! `cargo xtask check-abi`: our declarations against AMD's headers.
//!
//! Each size, offset, constant and signature becomes a static assertion for the C compiler. Each is
//! then made wrong on purpose, and the compiler must reject them all.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hip_runtime_sys::{self as hip, Hip, hiprtc};
use hsa_sys::abi::Type;
use hsa_sys::{Hsa, HsaSignals, HsaVirtualMemory};

use crate::downloads;

type Signature = (&'static str, &'static [&'static str], &'static str);

/// What one of our modules declares.
pub(crate) struct Declarations<'a>(pub &'a [Type], pub &'a [(&'a str, i64)], pub &'a [Signature]);

const HIP: Declarations = Declarations(hip::TYPES, hip::CONSTANTS, Hip::SIGNATURES);
const HIPRTC: Declarations =
    Declarations(hiprtc::TYPES, hiprtc::CONSTANTS, hiprtc::Hiprtc::SIGNATURES);
const HSA: Declarations = Declarations(hsa_sys::TYPES, hsa_sys::CONSTANTS, Hsa::SIGNATURES);
const HSA_SIGNALS: Declarations = Declarations(&[], &[], HsaSignals::SIGNATURES);
const HSA_VIRTUAL_MEMORY: Declarations = Declarations(&[], &[], HsaVirtualMemory::SIGNATURES);

/// One thing that we declare, as a C expression that must be true, and a near miss that must not.
struct Claim {
    kind: &'static str,
    subject: String,
    right: String,
    wrong: String,
}

pub(crate) fn run() -> Result<()> {
    let (hip6, hip7) = (downloads::hip_headers("3.4.0")?, downloads::hip_headers("3.9.0")?);
    let hsa = downloads::conda_rocm()?.join("include");
    let version = |major| format!("#if HIP_VERSION_MAJOR != {major}\n#error another HIP\n#endif\n");
    let header = "#include <hip/hip_runtime_api.h>\ntypedef enum hipLimit_t hipLimit_t;\n";
    let runtime = |major| format!("{header}{}", version(major));
    // This header is C but for its linkage. Its one function of ours is called only on HIP 6.
    let extension =
        std::fs::read_to_string(hip6.join("hip/hip_ext.h"))?.replace("extern \"C\"", "");
    check("HIP 6", &[&hip6], &(runtime(6) + &extension), &HIP)?;
    let on_7: Vec<_> =
        HIP.2.iter().copied().filter(|f| f.0 != "hipExtModuleLaunchKernel").collect();
    check("HIP 7", &[&hip7], &runtime(7), &Declarations(HIP.0, HIP.1, &on_7))?;
    check("hiprtc 6", &[&hip6], "#include <hip/hiprtc.h>\n", &HIPRTC)?;
    let include = "#include <hsa/hsa_ext_amd.h>\n";
    check("HSA", &[&hsa], include, &HSA)?;
    check("HSA signal API", &[&hsa], include, &HSA_SIGNALS)?;
    check("HSA virtual memory API", &[&hsa], include, &HSA_VIRTUAL_MEMORY)
}

pub(crate) fn check(
    title: &str,
    headers: &[&Path],
    preamble: &str,
    declarations: &Declarations,
) -> Result<()> {
    let claims = claims(declarations)?;
    let right: Vec<_> = claims.iter().map(|claim| &claim.right).collect();
    let failed = rejected(headers, preamble, &right)?;
    let describe =
        |&index: &usize| format!("\n  {} of {}", claims[index].kind, claims[index].subject);
    let list = |indices: &BTreeSet<_>| indices.iter().map(describe).collect::<String>();
    ensure!(failed.is_empty(), "{title}'s headers disagree with our{}", list(&failed));

    let wrong: Vec<_> = claims.iter().map(|claim| &claim.wrong).collect();
    let missed = &(0..claims.len()).collect() - &rejected(headers, preamble, &wrong)?;
    ensure!(missed.is_empty(), "the check against {title} accepts a wrong{}", list(&missed));
    println!("{title}: {} declarations match, and a wrong version of each is caught", claims.len());
    Ok(())
}

/// The indices of the expressions that are false, or name something that the headers lack.
fn rejected(headers: &[&Path], preamble: &str, expressions: &[&String]) -> Result<BTreeSet<usize>> {
    let mut source =
        format!("#include <stddef.h>\n#include <stdint.h>\n{preamble}#line 1 \"claims\"\n");
    for expression in expressions {
        writeln!(source, "_Static_assert({expression}, \"\");")?;
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile()?;
    std::fs::write(&file, source)?;
    let mut cc = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    cc.args(["-fsyntax-only", "-w", "-ferror-limit=0"].iter().take(if is_clang(&cc) {
        3
    } else {
        2
    }));
    for folder in headers {
        cc.arg("-I").arg(folder);
    }
    cc.arg("-D__HIP_PLATFORM_AMD__").arg(file.path()).env("LC_ALL", "C");
    let output = cc.output().context("cannot run the C compiler; set CC")?;
    let log = String::from_utf8_lossy(&output.stderr);
    let index = |line: &str| line.strip_prefix("claims:")?.split(':').next()?.parse::<usize>().ok();
    let indices: BTreeSet<_> = log.lines().filter_map(index).map(|line| line - 1).collect();
    ensure!(output.status.success() == indices.is_empty(), "the headers do not compile:\n{log}");
    Ok(indices)
}

/// Clang stops after 20 errors unless told otherwise, by an option that GCC refuses.
fn is_clang(compiler: &Command) -> bool {
    let version = Command::new(compiler.get_program()).arg("--version").output();
    version.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains("clang"))
}

fn claims(&Declarations(types, constants, signatures): &Declarations) -> Result<Vec<Claim>> {
    let number = |kind, subject: &str, expression: String, value: i64| Claim {
        kind,
        subject: subject.into(),
        right: format!("{expression} == {value}"),
        wrong: format!("{expression} == {}", value + 1),
    };
    let same_type = |kind, subject: &str, value: String, right: String, wrong: String| {
        let is = |c_type| format!("__builtin_types_compatible_p(__typeof__({value}), {c_type})");
        Claim { kind, subject: subject.into(), right: is(right), wrong: is(wrong) }
    };
    let mut claims = Vec::new();
    for &Type { name, size, alignment, fields, .. } in types {
        claims.push(number("size", name, format!("sizeof({name})"), size as i64));
        claims.push(number("alignment", name, format!("_Alignof({name})"), alignment as i64));
        for &(field, rust, offset) in fields.iter().filter(|field| !field.0.starts_with('_')) {
            let field = field.trim_start_matches("r#");
            let (subject, c) = (format!("{name}.{field}"), c_type(rust)?);
            claims.push(number(
                "offset",
                &subject,
                format!("offsetof({name}, {field})"),
                offset as i64,
            ));
            let (value, wrong) = (format!("(({name}*)0)->{field}"), format!("__typeof__({c})*"));
            claims.push(same_type("type", &subject, value, c, wrong));
        }
    }
    for &(name, value) in types.iter().flat_map(|declared| declared.constants).chain(constants) {
        claims.push(number("value", name, format!("(long long)({name})"), value));
    }
    for &(name, parameters, result) in signatures {
        let right = c_function(parameters, result)?;
        let wrong = c_function(parameters, &format!("*mut {result}"))?;
        claims.push(same_type("signature", name, format!("&{name}"), right, wrong));
    }
    Ok(claims)
}

fn c_function(parameters: &[&str], result: &str) -> Result<String> {
    let parameters = parameters.iter().map(|rust| c_type(rust)).collect::<Result<Vec<_>>>()?;
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    Ok(format!("{} (*)({parameters})", c_type(result)?))
}

/// The C for a Rust type as it is written in our declarations.
fn c_type(rust: &str) -> Result<String> {
    let rust = rust.split_whitespace().collect::<Vec<_>>().join(" ");
    let unknown = || format!("cannot translate the type `{rust}`");
    if let Some(target) = rust.strip_prefix("*mut ") {
        return Ok(format!("{}*", c_type(target)?));
    }
    if let Some(target) = rust.strip_prefix("*const ") {
        return Ok(format!("{} const*", c_type(target)?));
    }
    if let Some(array) = rust.strip_prefix('[') {
        let (element, length) = array.split_once(';').with_context(unknown)?;
        return Ok(format!("{}[{}", c_type(element)?, length.trim()));
    }
    if let Some(function) = rust.strip_prefix("unsafe extern \"C\" fn(") {
        let (parameters, result) = function.split_once(')').with_context(unknown)?;
        let parameters: Vec<_> = parameters.split_terminator(',').collect();
        return c_function(&parameters, result.split_once("->").map_or("c_void", |parts| parts.1));
    }
    let name = match rust.as_str() {
        "c_void" => "void",
        "c_char" => "char",
        "c_uchar" => "unsigned char",
        "c_ushort" => "unsigned short",
        "c_int" => "int",
        "c_uint" => "unsigned",
        "c_ulonglong" => "unsigned long long",
        "i64" => "int64_t",
        "u32" => "uint32_t",
        "u64" => "uint64_t",
        "usize" => "size_t",
        "f32" => "float",
        same_in_c => same_in_c,
    };
    Ok(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_that_differs_from_the_header_is_named() {
        const POINT: Type = Type {
            name: "point",
            size: 8,
            alignment: 4,
            fields: &[("x", "c_int", 0), ("y", "f32", 4)],
            constants: &[("ORIGIN", 0)],
        };
        let ours = Declarations(&[POINT], &[], &[("walk", &["*const point", "usize"], "c_int")]);
        let header = "typedef struct { int x; float y; } point; enum { ORIGIN };\n\
                      int walk(const point*, size_t);\n";
        check("it", &[], header, &ours).unwrap();
        for (from, to, named) in [
            ("float y;", "float y, z;", "size of point"),
            ("int x; float y;", "float y; int x;", "offset of point.y"),
            ("float y", "int y", "type of point.y"),
            ("ORIGIN", "ORIGIN = 2", "value of ORIGIN"),
            ("size_t", "unsigned", "signature of walk"),
            ("walk", "run", "signature of walk"),
        ] {
            let error = check("it", &[], &header.replace(from, to), &ours).unwrap_err();
            assert!(error.to_string().contains(named), "{error}");
        }
    }
}
