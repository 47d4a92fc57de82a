//! An application's view of the backend.

mod suite_kernels;

use std::sync::Arc;

use gpu_runtime::{Bundle, Device, ErrorKind, Grid};
use toy_backend::ToyBackend;

#[test]
fn once_registered_it_opens_by_name_and_runs_the_safe_api() -> gpu_runtime::Result<()> {
    assert_eq!(Device::open("toy").unwrap_err().kind(), ErrorKind::UnknownDevice);
    gpu_runtime::register(Arc::new(ToyBackend::new(suite_kernels::KERNELS)))?;
    let device = Device::open("toy:0")?;
    assert_eq!(device.compile("").unwrap_err().kind(), ErrorKind::CompilerUnavailable);

    let stream = device.stream()?;
    let mut values = stream.upload(&[10u32, 20, 30])?;
    // SAFETY: the image is this device's own, and the buffer has 3 elements.
    unsafe {
        let module = device.load_bundle(&Bundle::new(vec![suite_kernels::image()]))?;
        stream.launch(&module.kernel("add_index")?, Grid::cover(3, 32), (&mut values, 3u32))?;
    }
    assert_eq!(stream.download(&values)?.wait()?, [10, 21, 32]);
    Ok(())
}
