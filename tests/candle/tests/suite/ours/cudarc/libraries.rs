use anyhow::Result;
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, Gemv, GemvConfig};
use cudarc::curand::CudaRng;
use cudarc::driver::CudaContext;
use cudarc::nccl::{Comm, ReduceOp};

#[test]
fn products_are_in_column_order_with_leading_dimensions() -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let blas = CudaBlas::new(stream.clone())?;
    // The columns (1, 2) and (3, 4), with a gap between them.
    let a = stream.clone_htod(&[1f32, 2.0, 99.0, 3.0, 4.0])?;
    let (b, mut c) = (stream.clone_htod(&[1f32, 0.0, 1.0, 1.0])?, stream.clone_htod(&[1f32; 4])?);
    let config = GemmConfig {
        transa: CUBLAS_OP_N,
        transb: CUBLAS_OP_T,
        m: 2,
        n: 2,
        k: 2,
        alpha: 2.0,
        lda: 3,
        ldb: 2,
        beta: 10.0,
        ldc: 2,
    };
    unsafe { blas.gemm(config, &a, &b, &mut c)? };
    assert_eq!(stream.clone_dtoh(&c)?, [18.0, 22.0, 16.0, 18.0]);

    let vector = GemvConfig {
        trans: CUBLAS_OP_T,
        m: 2,
        n: 2,
        alpha: 1.0,
        lda: 3,
        incx: 2,
        beta: 0.0,
        incy: 3,
    };
    unsafe { blas.gemv(vector, &a, &b, &mut c)? };
    assert_eq!(stream.clone_dtoh(&c)?, [3.0, 22.0, 16.0, 7.0]);
    assert!(unsafe { blas.gemm(GemmConfig { lda: 4, ..config }, &a, &b, &mut c) }.is_err());
    Ok(())
}

#[test]
fn a_seed_gives_its_numbers_again_and_each_fill_goes_on() -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let (mut random, mut x) = (CudaRng::new(7, stream.clone())?, stream.alloc_zeros::<f32>(4096)?);
    let mut draw = |random: &CudaRng| {
        random.fill_with_normal(&mut x, 3.0, 0.5)?;
        anyhow::Ok(stream.clone_dtoh(&x)?)
    };
    let (first, second) = (draw(&random)?, draw(&random)?);
    random.set_seed(7)?;
    random.set_offset(0)?;
    assert!(first != second && first == draw(&random)?);
    assert!((first.iter().sum::<f32>() / 4096.0 - 3.0).abs() < 0.05);
    Ok(())
}

#[test]
fn a_world_of_one_reduces_to_its_own_values() -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let comm = Comm::from_devices(vec![stream.clone()])?.remove(0);
    let (x, mut y) = (stream.clone_htod(&[1f32, 2.0])?, stream.alloc_zeros::<f32>(2)?);
    comm.all_reduce(&x, &mut y, &ReduceOp::Sum)?;
    assert_eq!(stream.clone_dtoh(&y)?, [1.0, 2.0]);
    assert!(comm.all_reduce(&x, &mut y, &ReduceOp::Avg).is_err());
    Ok(())
}
