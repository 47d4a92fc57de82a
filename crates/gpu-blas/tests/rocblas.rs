//! What can be shown of rocBLAS with no AMD GPU. `cargo xtask check-libraries` runs it.
//!
//! The simulated driver cannot run rocBLAS's kernels. So the products go into a graph that is never
//! replayed, which still takes them through its argument checks, its log and its choice of a kernel.

use gpu_blas::{Blas, Element, Gemm, Precision};
use gpu_runtime::{Device, Result, bf16, f16};

fn check<T: Element>(blas: &Blas, gemm: Gemm, expected: &[&str]) -> Result<()> {
    let stream = Device::open("rocm")?.stream()?;
    let (a, b, mut c) = (stream.alloc::<T>(9000)?, stream.alloc(9000)?, stream.alloc(9000)?);
    stream.device().capture(|| blas.gemm(&stream, gemm, &a, &b, &mut c))?;
    let log = std::fs::read_to_string(std::env::var_os("ROCBLAS_LOG_BENCH_PATH").unwrap()).unwrap();
    let line = format!("{} ", log.lines().last().unwrap());
    assert!(expected.iter().all(|part| line.contains(&format!(" {part} "))), "{gemm:?}: {line}");
    Ok(())
}

#[test]
#[ignore = "needs rocBLAS, and its log"]
fn rocblas_is_asked_for_the_transposed_product() -> Result<()> {
    let blas = Blas::new(&Device::open("rocm")?)?;
    let gemm = Gemm::new(3, 5, 7);
    let full = gemm.transpose_a().leading_dimensions([11, 12, 13]).batch(2, [100, 200, 300]);
    let expected = [
        "--transposeA N --transposeB T -m 5 -n 3 -k 7 --alpha 1.5",
        "--a_type f32_r --lda 12 --stride_a 200",
        "--ldb 11 --stride_b 100 --beta 0.25",
        "--ldc 13 --stride_c 300",
        "--ldd 13 --stride_d 300 --batch_count 2 --compute_type f32_r",
    ];
    check::<f32>(&blas, full.alpha(1.5).beta(0.25), &expected)?;
    check::<f32>(
        &blas,
        gemm.transpose_b().precision(Precision::Tf32),
        &["--transposeA T", "--lda 7"],
    )?;
    check::<f64>(&blas, gemm.alpha(3.0), &["--alpha 3", "--d_type f64_r", "--compute_type f64_r"])?;
    check::<bf16>(&blas, gemm, &["--alpha 1", "--b_type bf16_r", "--compute_type f32_r"])?;
    check::<f16>(&blas, gemm, &["--a_type f16_r", "--compute_type f32_r"])?;
    check::<f16>(
        &blas,
        gemm.precision(Precision::Half).alpha(2.0),
        &["--alpha 2", "--compute_type f16_r"],
    )?;
    check::<f32>(&blas, Gemm::new(3, 5, 0).beta(2.0), &["-k 0", "--beta 2"])
}
