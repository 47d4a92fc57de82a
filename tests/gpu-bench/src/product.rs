//! Matrix products, beside cuBLAS and the `gemm` crate called directly.

use std::ffi::c_void;

use anyhow::{Context, Result, ensure};
use cudarc::cublas::sys::{self as cublas, cublasOperation_t};
use gpu_blas::{Blas, Engine, Gemm};
use gpu_runtime::bf16;

use crate::bench::{Bench, floats};
use crate::driver::{Lane, cu};
use crate::measure::{Contest, Figures, time, time_each};

/// Five times an H100's cache.
const COLD_BYTES: usize = 256 << 20;

/// Seeded numbers from -0.5 to 0.5.
fn halves(seed: u64, len: usize) -> Vec<bf16> {
    floats(seed, len).into_iter().map(|it| bf16::from_f32(it - 0.5)).collect()
}

/// A handle that is set up once, as ours is and with its stream already current.
fn cublas_on(lane: Lane) -> Result<cublas::cublasHandle_t> {
    const WORKSPACE_BYTES: usize = 32 << 20;
    let (handle, workspace) =
        (cudarc::cublas::result::create_handle()?, lane.alloc(WORKSPACE_BYTES)?);
    let mode = cublas::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    // SAFETY: the stream and the workspace last until the process ends.
    unsafe {
        cublas::cublasSetMathMode(handle, mode).result()?;
        cublas::cublasSetStream_v2(handle, lane.stream().cast()).result()?;
        cublas::cublasSetWorkspace_v2(handle, workspace as _, WORKSPACE_BYTES).result()?;
    }
    Ok(handle)
}

/// Times `count` products of `m` rows by `n` rows of weights. They take turns among `copies` of those.
fn contest(
    bench: &Bench,
    engine: Engine,
    [m, n, k]: [usize; 3],
    copies: usize,
    count: usize,
) -> Result<Figures> {
    let (stream, blas) = (&bench.stream, Blas::with_engine(&bench.device, engine)?);
    let (x, weights) = (halves(1, m * k), halves(2, n * k).repeat(copies));
    let (a, b, mut c) =
        (stream.upload(&x)?, stream.upload(&weights)?, stream.alloc::<bf16>(m * n)?);
    let (gemm, turns) =
        (Gemm::new(m, n, k).transpose_b(), (0..copies).map(|at| at * n * k).cycle());
    let mut ours = turns.clone();
    let mut contest = Contest::new(|| {
        let mut multiply =
            || blas.gemm(stream, gemm, &a, b.slice(ours.next().unwrap_or(0)..)?, &mut c);
        time_each(count, || Ok(multiply()?), || bench.synchronize())
    });
    let mut baseline = None;
    if let Some(driver) = &bench.driver {
        let (lane, handle, mut turns) = (driver.lane, cublas_on(driver.lane)?, turns);
        let (a, b, c) = (lane.upload(&x)?, lane.upload(&weights)?, lane.alloc(2 * m * n)?);
        baseline = Some([a, b, c]);
        let ([m, n, k], kind) =
            ([m, n, k].map(|it| it as i32), cublas::cudaDataType_t::CUDA_R_16BF);
        let [one, zero] = [&1f32, &0f32].map(|it| std::ptr::from_ref(it).cast::<c_void>());
        contest.against("cublas", move || {
            #[rustfmt::skip]
            // SAFETY: the buffers have these shapes, and live until the contest ends.
            let multiply = || unsafe {
                let b = b + 2 * turns.next().unwrap_or(0) as u64;
                Ok(cublas::cublasGemmEx(
                    handle, cublasOperation_t::CUBLAS_OP_T, cublasOperation_t::CUBLAS_OP_N, n, m, k,
                    one, b as _, kind, k, a as _, kind, k, zero, c as _, kind, n,
                    cublas::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                    cublas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                ).result()?)
            };
            time_each(count, multiply, || lane.synchronize())
        });
    }
    let figures = contest.run(41)?;
    for address in baseline.into_iter().flatten() {
        cu!(cuMemFree_v2(address));
    }
    let last_row = stream.download(c.slice((m - 1) * n..)?)?.wait()?;
    for (found, column) in last_row.iter().zip(weights.chunks(k)) {
        let sum: f64 =
            x[(m - 1) * k..].iter().zip(column).map(|(a, b)| a.to_f64() * b.to_f64()).sum();
        ensure!((found.to_f64() - sum).abs() <= 0.01 * sum.abs().max(0.1), "the product is wrong");
    }
    Ok(figures)
}

pub fn large(bench: &Bench) -> Result<Figures> {
    contest(bench, Engine::Library, [4096; 3], 1, 10)
}

pub fn small(bench: &Bench) -> Result<Figures> {
    contest(bench, Engine::Library, [64; 3], 1, 1000)
}

/// Our own kernel for one row, on the shape where it does worst against cuBLAS.
pub fn gemv(bench: &Bench) -> Result<Figures> {
    let each = [[576, 576], [1536, 576], [4096, 4096], [14336, 4096]].map(|[n, k]| {
        contest(bench, Engine::Portable, [1, n, k], COLD_BYTES.div_ceil(2 * n * k), 400)
    });
    let ratio = |it: &Figures| it.ours / it.baselines.get("cublas").unwrap_or(&1.0);
    let each = each.into_iter().collect::<Result<Vec<_>>>()?;
    each.into_iter().max_by(|a, b| ratio(a).total_cmp(&ratio(b))).context("no shape ran")
}

pub fn on_the_host(bench: &Bench) -> Result<Figures> {
    const N: usize = 1024;
    let (stream, blas) = (&bench.stream, Blas::new(&bench.device)?);
    let (xs, ys, mut zs) = (floats(1, N * N), floats(2, N * N), vec![0f32; N * N]);
    let (x, y, mut z) = (stream.upload(&xs)?, stream.upload(&ys)?, stream.alloc(N * N)?);
    let mut contest = Contest::new(|| {
        time(5, || {
            Ok(blas.gemm(stream, Gemm::new(N, N, N), &x, &y, &mut z).and(stream.synchronize())?)
        })
    });
    contest.against("library", || {
        time(5, || {
            let (step, threads) = (N as isize, gemm::Parallelism::Rayon(0));
            #[rustfmt::skip]
            // SAFETY: all three are N by N.
            unsafe {
                gemm::gemm(
                    N, N, N, zs.as_mut_ptr(), 1, step, false, xs.as_ptr(), 1, step, ys.as_ptr(), 1, step,
                    0.0, 1.0, false, false, false, threads,
                );
            };
            Ok(())
        })
    });
    let figures = contest.run(21)?;
    ensure!(stream.download(&z)?.wait()? == zs, "the results differ");
    Ok(figures)
}
