//! Our parsers under libFuzzer. `cargo xtask fuzz` builds this with `--cfg fuzzing`, and runs it for
//! each parser. Built plainly, it writes each parser's seeds into a folder of that name.
#![cfg_attr(fuzzing, no_main)]

mod parsers;

use parsers::PARSERS;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static CHOSEN: std::sync::LazyLock<&parsers::Parser> = std::sync::LazyLock::new(|| {
        let name = std::env::var("GPU_FUZZ_PARSER").expect("GPU_FUZZ_PARSER names a parser");
        PARSERS.iter().find(|parser| parser.name == name).expect("there is no such parser")
    });
    (CHOSEN.parse)(bytes);
});

#[cfg_attr(fuzzing, expect(dead_code))]
fn main() -> std::io::Result<()> {
    for parser in PARSERS {
        std::fs::create_dir_all(parser.name)?;
        for (at, seed) in parser.seeds.iter().enumerate() {
            // A seed that is refused would leave the fuzzer at the parser's first check.
            assert!((parser.parse)(seed), "seed {at} of {} is refused", parser.name);
            std::fs::write(format!("{}/seed-{at}", parser.name), seed)?;
        }
    }
    Ok(())
}
