//! The host and the device take turns on one buffer, with no copies and no explicit waits.

use gpu_runtime::{Capability, Device, Grid, Location, ManagedOptions};

const SOURCE: &str = "
__global__ void square(unsigned* values, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] *= values[i];
}";
const LEN: usize = 1 << 16;

fn main() -> gpu_runtime::Result<()> {
    let device = Device::open("auto")?;
    let stream = device.stream()?;
    let square = device.compile(SOURCE)?.kernel("square")?;

    let mut values = device.alloc_managed::<u32>(LEN, ManagedOptions::global())?;
    values.write()?.iter_mut().zip(0..).for_each(|(value, index)| *value = index);
    stream.prefetch(&values, Location::Device)?;
    // SAFETY: the buffer has `LEN` elements.
    unsafe { stream.launch(&square, Grid::cover(LEN, 256), (&mut values, LEN as u32))? };
    stream.prefetch(&values, Location::Host)?;

    // This waits for the kernel, and for nothing else on the device.
    assert!(values.read()?.iter().zip(0..).all(|(&value, index)| value == index * index));
    println!("{device}: {LEN} squares are correct");
    println!("pages migrate: {}", device.has(Capability::ManagedPageMigration));
    Ok(())
}
