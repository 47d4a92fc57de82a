//! cuBLAS and NCCL, through cudarc, on our streams and buffers.

use anyhow::{Result, anyhow, ensure};
use cudarc::cublas::result as blas;
use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::sys::cublasSetWorkspace_v2;
use cudarc::driver::CudaContext;
use cudarc::nccl::result as nccl;
use cudarc::nccl::sys::{ncclDataType_t, ncclRedOp_t};
use gpu_runtime::{Buffer, Stream};

const N: usize = 256;
const WORKSPACE_BYTES: usize = 32 << 20;

/// Small whole numbers, so that every product is exact.
fn matrix(seed: usize) -> Vec<f32> {
    (0..N * N).map(|at| ((at * 7 + seed) % 11) as f32 - 5.0).collect()
}

/// The product of two matrices stored by columns.
fn product(a: &[f32], b: &[f32]) -> Vec<f32> {
    (0..N * N).map(|at| (0..N).map(|k| a[k * N + at % N] * b[at / N * N + k]).sum()).collect()
}

pub fn gemm(stream: &Stream) -> Result<()> {
    // cuBLAS works in the thread's current context, which this makes the primary one.
    let _context = CudaContext::new(0)?;
    let (handle, other) = (blas::create_handle()?, stream.device().stream()?);
    let multiply = |a: &Buffer<f32>, b: &Buffer<f32>| -> Result<_> {
        let (mut c, n) = (stream.alloc::<f32>(N * N)?, N as i32);
        // Without one, cuBLAS allocates during a capture.
        let mut workspace = stream.alloc::<u8>(WORKSPACE_BYTES)?;
        // SAFETY: all three are N by N, and the work goes to the scope's stream.
        unsafe {
            stream.foreign((a, b, &mut c, &mut workspace), |scope| {
                let [a, b, c] = [0, 1, 2].map(|at| scope.addresses()[at].as_ptr());
                blas::set_stream(handle, scope.stream().as_ptr().cast())?;
                cublasSetWorkspace_v2(handle, scope.addresses()[3].as_ptr(), WORKSPACE_BYTES)
                    .result()?;
                blas::sgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &1.0, a, n, b, n, &0.0, c, n)
            })??;
        }
        Ok(c)
    };
    let (mut a, b) = (other.upload(&matrix(1))?, other.upload(&matrix(2))?);
    ensure!(
        other.download(&multiply(&a, &b)?)?.wait()? == product(&matrix(1), &matrix(2)),
        "wrong when run eagerly"
    );

    let (graph, c) = stream.device().capture(|| multiply(&a, &b))?;
    other.write(&matrix(3), &mut a)?;
    stream.replay(&graph)?;
    ensure!(other.download(&c)?.wait()? == product(&matrix(3), &matrix(2)), "wrong when replayed");
    Ok(())
}

pub fn all_reduce(stream: &Stream) -> Result<()> {
    let _context = CudaContext::new(0)?;
    let (other, failed) = (stream.device().stream()?, |error| anyhow!("NCCL: {error:?}"));
    let (input, mut output) = (other.upload(&matrix(4))?, other.alloc_filled(N * N, 0.0f32)?);
    let mut communicator = std::ptr::null_mut();
    // SAFETY: both buffers have N * N elements, and the work goes to the scope's stream.
    unsafe {
        nccl::comm_init_rank(&mut communicator, 1, nccl::get_uniqueid().map_err(failed)?, 0)
            .map_err(failed)?;
        let reduced = stream.foreign((&input, &mut output), |scope| {
            let [input, output] = [0, 1].map(|at| scope.addresses()[at].as_ptr());
            let (float, sum) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
            nccl::all_reduce(
                input,
                output,
                N * N,
                float,
                sum,
                communicator,
                scope.stream().as_ptr().cast(),
            )
        });
        reduced?.map_err(failed)?;
        ensure!(other.download(&output)?.wait()? == matrix(4), "the sum over one rank is wrong");
        nccl::comm_destroy(communicator).map_err(failed)?;
    }
    Ok(())
}
