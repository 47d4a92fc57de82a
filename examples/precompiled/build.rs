//! Compiles `square.cu` for each of `KERNEL_TARGETS`, such as `cpu,sm_90,gfx942`.

use std::{env, fs};

use gpu_runtime::{Bundle, Source, compiler, compiler_for};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=square.cu");
    println!("cargo::rerun-if-env-changed=KERNEL_TARGETS");
    let source = Source::from_file("square.cu")?;
    let targets = env::var("KERNEL_TARGETS").unwrap_or("cpu".into());
    let images = targets.split(',').map(|name| compiler::compile(&*compiler_for(name)?, &source));
    let bundle = Bundle::new(images.collect::<Result<_, _>>()?);
    Ok(fs::write(env::var("OUT_DIR")? + "/square.bundle", bundle.to_bytes()?)?)
}
