//! Runs on the device that `GPU_DEVICE` names, or else on the best one. Each engine has a module.

use fastrand::Rng;
use gpu_blas::{Blas, Element, Engine, Gemm, Precision};
use gpu_runtime::{Device, ErrorKind, Stream, bf16, f16};

trait Number: Element + Into<f64> {
    /// The relative error of one rounding.
    const EPSILON: f64;
    fn of(value: f64) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $of:expr;)*) => {$(
        impl Number for $type {
            const EPSILON: f64 = 1.0 / (1u64 << <$type>::MANTISSA_DIGITS) as f64;
            fn of(value: f64) -> Self {
                $of(value)
            }
        }
    )*};
}
numbers! { f16: f16::from_f64; bf16: bf16::from_f64; f32: |it| it as f32; f64: f64::from; }

fn rig(engine: Engine) -> (Stream, Blas) {
    let device = Device::open("auto").unwrap();
    (device.stream().unwrap(), Blas::with_engine(&device, engine).unwrap())
}

/// A batch of matrices at an offset in a buffer, with NaN in every other place.
struct Operand<T> {
    data: Vec<T>,
    offset: usize,
    leading: usize,
    stride: usize,
    is_transposed: bool,
}

impl<T: Number> Operand<T> {
    fn random(random: &mut Rng, [batch, rows, columns]: [usize; 3], is_result: bool) -> Self {
        let is_transposed = !is_result && random.bool();
        let (lines, width) = if is_transposed { (columns, rows) } else { (rows, columns) };
        // Half of them are aligned, for the kernels' wide loads.
        let is_aligned = random.bool();
        let mut padded =
            |len: usize| if is_aligned { len.next_multiple_of(8) } else { len + random.usize(..3) };
        let (offset, width, gap) = (padded(0), padded(width), padded(0));
        let (leading, stride) = match random.u8(..4) {
            0 => (width * batch.max(1), width),
            1 if !is_result => (width, 0),
            _ => (width, lines * width + gap),
        };
        let data = vec![T::of(f64::NAN); offset + batch * stride + lines * leading];
        let mut it = Self { data, offset, leading, stride, is_transposed };
        for [item, row, column] in places([batch, rows, columns]) {
            let at = it.place(item, row, column);
            it.data[at] = T::of(random.f64() * 2.0 - 1.0);
        }
        it
    }

    fn place(&self, item: usize, row: usize, column: usize) -> usize {
        let (line, at) = if self.is_transposed { (column, row) } else { (row, column) };
        self.offset + item * self.stride + line * self.leading + at
    }

    fn get(&self, item: usize, row: usize, column: usize) -> f64 {
        self.data[self.place(item, row, column)].into()
    }
}

fn places([batch, rows, columns]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..batch * rows * columns)
        .map(move |at| [at / (rows * columns), at / columns % rows, at % columns])
}

/// `sum_error` is the relative error that one step of a sum may have.
fn random_products<T: Number>(engine: Engine, precision: Precision, sum_error: f64, rounds: u64) {
    let (stream, blas) = rig(engine);
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        let mut size = |choices: &[usize]| choices[random.usize(..choices.len())];
        let (m, n) = (size(&[0, 1, 1, 2, 3, 8, 9, 70]), size(&[0, 1, 5, 33, 33, 66]));
        let k = size(if m < 9 { &[0, 1, 7, 64, 300, 2300, 4300] } else { &[0, 1, 17, 40] });
        let (batch, alpha, beta) =
            (size(&[0, 1, 1, 1, 1, 2, 3, 3]), size(&[0, 2, 2, 2, 3]), size(&[0, 0, 1, 2]));
        let (alpha, beta) = (alpha as f64 / 2.0, beta as f64 / 2.0);
        let mut a = Operand::<T>::random(random, [batch, m, k], false);
        let b = Operand::<T>::random(random, [batch, k, n], false);
        let mut c = Operand::<T>::random(random, [batch, m, n], true);
        for (operand, scale) in [(&mut a, alpha), (&mut c, beta)] {
            if scale == 0.0 {
                operand.data.fill(T::of(f64::NAN));
            }
        }
        let mut gemm = Gemm::new(m, n, k).alpha(alpha).beta(beta).precision(precision);
        gemm = gemm
            .leading_dimensions([a.leading, b.leading, c.leading])
            .batch(batch, [a.stride, b.stride, c.stride]);
        gemm = if a.is_transposed { gemm.transpose_a() } else { gemm };
        gemm = if b.is_transposed { gemm.transpose_b() } else { gemm };

        let [on_a, on_b, mut on_c] = [&a, &b, &c].map(|it| stream.upload(&it.data).unwrap());
        let (from_a, from_b) = (on_a.slice(a.offset..).unwrap(), on_b.slice(b.offset..).unwrap());
        blas.gemm(&stream, gemm, from_a, from_b, on_c.slice_mut(c.offset..).unwrap()).unwrap();
        let mut found = stream.download(&on_c).unwrap().wait().unwrap();
        for [item, row, column] in places([batch, m, n]) {
            let terms = (0..k)
                .filter(|_| alpha != 0.0)
                .map(|at| alpha * a.get(item, row, at) * b.get(item, at, column));
            let terms = terms.chain((beta != 0.0).then(|| beta * c.get(item, row, column)));
            let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), it| (sum + it, size + it.abs()));
            let value: f64 =
                std::mem::replace(&mut found[c.place(item, row, column)], T::of(f64::NAN)).into();
            // The last term is for halves, which are subnormal below 2^-14.
            let tolerance =
                2.0 * T::EPSILON * sum.abs() + 4.0 * sum_error * size + T::EPSILON * 1e-3;
            assert!(
                (value - sum).abs() <= tolerance,
                "seed {seed}: {value} is not {sum} in {gemm:?}"
            );
        }
        assert!(found.iter().all(|&it| it.into().is_nan()), "seed {seed}: {gemm:?} wrote in a gap");
    }
}

fn follows_other_streams_and_replays(engine: Engine) {
    let (stream, blas) = rig(engine);
    let (device, square) = (stream.device(), Gemm::new(16, 16, 16));
    let other = device.stream().unwrap();
    let mut x = other.alloc_filled(256, 1.0f32).unwrap();
    // The first product of this `Blas` is in the capture.
    let (graph, cube) = device
        .capture(|| {
            let (mut squared, mut cube) = (stream.alloc(256)?, stream.alloc(256)?);
            blas.gemm(&stream, square, &x, &x, &mut squared)?;
            blas.gemm(&other, square, &squared, &x, &mut cube).map(|()| cube)
        })
        .unwrap();
    for value in [2.0, 3.0] {
        other.host_function(|| std::thread::sleep(std::time::Duration::from_millis(20))).unwrap();
        other.fill(&mut x, value).unwrap();
        let mut eager = stream.alloc(256).unwrap();
        blas.gemm(&stream, square, &x, &x, &mut eager).unwrap();
        stream.replay(&graph).unwrap();
        assert_eq!(other.download(&eager).unwrap().wait().unwrap(), [16.0 * value * value; 256]);
        assert_eq!(other.download(&cube).unwrap().wait().unwrap(), [256.0 * value.powi(3); 256]);
    }
}

fn threads_share_one(engine: Engine) {
    let (first, blas) = rig(engine);
    std::thread::scope(|scope| {
        for value in [1.0f32, 2.0, 3.0, 4.0] {
            let (stream, blas) = (first.device().stream().unwrap(), &blas);
            scope.spawn(move || {
                let x = stream.alloc_filled(64 * 64, value).unwrap();
                let mut sum = stream.alloc_filled(64 * 64, 0.0).unwrap();
                for _ in 0..10 {
                    blas.gemm(&stream, Gemm::new(64, 64, 64).beta(1.0), &x, &x, &mut sum).unwrap();
                }
                assert_eq!(
                    stream.download(&sum).unwrap().wait().unwrap(),
                    [640.0 * value * value; 64 * 64]
                );
            });
        }
    });
}

macro_rules! engines {
    ($($module:ident: $engine:expr;)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn random_shapes_match_an_f64_reference() {
                random_products::<f16>($engine, Precision::Full, f32::EPSILON.into(), 60);
                random_products::<bf16>($engine, Precision::Full, f32::EPSILON.into(), 60);
                random_products::<f32>($engine, Precision::Full, f32::EPSILON.into(), 150);
                random_products::<f64>($engine, Precision::Full, f64::EPSILON, 60);
            }

            #[test]
            fn less_precision_is_still_near() {
                random_products::<f16>($engine, Precision::Half, 2e-3, 30);
                random_products::<f32>($engine, Precision::Tf32, 1e-3, 30);
            }

            #[test]
            fn a_product_follows_other_streams_and_is_replayed() {
                follows_other_streams_and_replays($engine);
            }

            #[test]
            fn threads_share_one_blas() {
                threads_share_one($engine);
            }
        }
    )*};
}
engines! { library: Engine::Library; portable: Engine::Portable; }

#[test]
fn a_bad_shape_is_named_and_changes_nothing() {
    let (stream, blas) = rig(Engine::Portable);
    let (x, mut y) =
        (stream.alloc_filled(12, 1.0f32).unwrap(), stream.alloc_filled(12, 7.0).unwrap());
    let small = Gemm::new(2, 2, 2);
    for (gemm, kind, part) in [
        (Gemm::new(2, 2, 7), ErrorKind::OutOfBounds, "`a` needs 14"),
        (Gemm::new(4, 4, 1), ErrorKind::OutOfBounds, "`c` needs 16"),
        (small.batch(3, [0, usize::MAX, 4]), ErrorKind::OutOfBounds, "`b` needs"),
        (small.leading_dimensions([2, 1, 2]), ErrorKind::InvalidArgument, "rows of `b`"),
        (small.batch(2, [0, 0, 3]), ErrorKind::InvalidArgument, "stride of 3"),
        (small.precision(Precision::Half), ErrorKind::InvalidArgument, "Half"),
        (Gemm::new(1 << 31, 0, 0), ErrorKind::Overflow, "m is"),
        (small.leading_dimensions([usize::MAX; 3]), ErrorKind::Overflow, "leading"),
    ] {
        let error = blas.gemm(&stream, gemm, &x, &x, &mut y).unwrap_err();
        assert!(error.kind() == kind && error.message().contains(part), "{gemm:?}: {error}");
    }
    assert_eq!(stream.download(&y).unwrap().wait().unwrap(), [7.0; 12]);
}
