//! Images that nvcc built.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpu_runtime::{ErrorKind, Grid, Stream};

fn nvcc(format: &str, architecture: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("suite.cu"), gpu_kernels::SUITE)?;
    let mut nvcc = Command::new("nvcc");
    nvcc.current_dir(&folder).args([format, "-arch", architecture, "-o", "image", "suite.cu"]);
    ensure!(nvcc.status().context("cannot run nvcc")?.success(), "nvcc failed");
    Ok(std::fs::read(folder.path().join("image"))?)
}

pub fn prebuilt_formats_load(stream: &Stream) -> Result<()> {
    let device = stream.device();
    for format in ["--ptx", "--cubin", "--fatbin"] {
        let mut values = stream.upload(&[5u32; 3])?;
        // SAFETY: nvcc made the image, the buffer has three elements, and the first launch is refused.
        unsafe {
            let kernel = device
                .load_image(&nvcc(format, &device.info().architecture)?)?
                .kernel("add_index")?;
            let wrong = stream.launch(&kernel, Grid::new(1, 3), (&mut values, 3u64));
            ensure!(
                wrong.is_err_and(|it| it.kind() == ErrorKind::ArgumentMismatch),
                "{format}: a wrong size passed"
            );
            stream.launch(&kernel, Grid::new(1, 3), (&mut values, 3u32))?;
        }
        ensure!(stream.download(&values)?.wait()? == [5, 6, 7], "{format}: wrong result");
    }
    Ok(())
}

pub fn unsuitable_images_say_why(stream: &Stream) -> Result<()> {
    let info = stream.device().info();
    let other = if info.architecture == "sm_75" { "sm_90" } else { "sm_75" };
    let future = b".version 99.0\n.target sm_75\n.address_size 64\n".to_vec();
    for (image, causes) in [
        (nvcc("--cubin", other)?, vec![&*info.architecture]),
        (future, vec!["PTX 99.0", &info.driver_version]),
    ] {
        // SAFETY: both are well formed.
        let error = unsafe { stream.device().load_image(&image) }.err().context("it loaded")?;
        ensure!(
            error.kind() == ErrorKind::InvalidImage
                && causes.iter().all(|it| error.message().contains(it)),
            "{error:?}"
        );
    }
    Ok(())
}
