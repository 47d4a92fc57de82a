//! Runs the kernel that `build.rs` compiled, on the device named by the first argument.

use gpu_runtime::{Bundle, Device, Grid};

const BUNDLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/square.bundle"));

fn main() -> gpu_runtime::Result<()> {
    let device = Device::open(&std::env::args().nth(1).unwrap_or("cpu".into()))?;
    let stream = device.stream()?;
    // SAFETY: our own build made the bundle.
    let square = unsafe { device.load_bundle(&Bundle::from_bytes(BUNDLE)?) }?.kernel("square")?;
    let mut x = stream.upload(&[1.0f32, 2.0, 3.0])?;
    // SAFETY: `x` has 3 elements.
    unsafe { stream.launch(&square, Grid::cover(3, 256), (&mut x, 3u32))? };
    println!("{:?}", stream.download(&x)?.wait()?);
    Ok(())
}
