//! A source with so many kernels that it is compiled, and loaded, a few at a time.

use gpu_runtime::{Grid, Source};

use super::program::Program;
use crate::case::{Outcome, assert_fails};
use crate::subject::{Subject, contents};

const TEXT: &str = r#"
#define KERNEL(name, value) __global__ void name(const int* in, int* out) { *out = value; }
#define TEN(n) KERNEL(add##n##0, *in + n##0) KERNEL(add##n##1, *in + n##1) \
    KERNEL(add##n##2, *in + n##2) KERNEL(add##n##3, *in + n##3) KERNEL(add##n##4, *in + n##4) \
    KERNEL(add##n##5, *in + n##5) KERNEL(add##n##6, *in + n##6) KERNEL(add##n##7, *in + n##7) \
    KERNEL(add##n##8, *in + n##8) KERNEL(add##n##9, *in + n##9)
TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10)

namespace tally { __device__ int total = 5; }
__device__ int& running() { return tally::total; }
KERNEL(accumulate, tally::total += *in)
KERNEL(report, running())

template <int N> KERNEL(times, *in * N)
namespace twice {
__device__ int value(int x) { return 2 * x; }
static KERNEL(value, value(*in))
}

void launch(const int* in, int* out) { times<2 + 2><<<1, 1>>>(in, out); }
"#;

pub(super) fn a_large_source_acts_as_one_module(t: &Subject) -> Outcome {
    let broken = format!("{TEXT}KERNEL(unused, undeclared)");
    assert_fails!(t.device.compile(broken), Compile, "undeclared");
    let program = Program::new(t, Source::new(TEXT).instantiate("times<3>"))?;
    let (module, stream) = (&program.module, &program.stream);
    assert_eq!(module.kernels().len(), 105);
    assert!(module.kernels().iter().all(|it| it.to_string().ends_with("(*const i32, *mut i32)")));

    // A kernel may first be asked for in a capture, and by several threads at once.
    let (input, mut output) = (stream.upload(&[1])?, stream.alloc_filled(1, 0)?);
    let (graph, ()) = t.device.capture(|| {
        let [first, second] = std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(|| module.kernel("add57"))).map(|it| it.join().unwrap())
        });
        assert_eq!(first?, second?);
        let kernel = module.kernel("add109")?;
        // SAFETY: it reads one number and writes one.
        unsafe { stream.launch(&kernel, Grid::new(1, 1), (&input, &mut output)) }
    })?;
    stream.replay(&graph)?;
    assert_eq!(contents(stream, &output)?, [110]);

    stream.write(&[30], &mut module.global("tally::total")?)?;
    for (kernel, expected) in [
        ("accumulate", 37),
        ("add57", 64),
        ("times<3>", 21),
        ("times<4>", 28),
        ("twice::value", 14),
        ("report", 37),
    ] {
        assert_eq!(
            program.run::<i32, i32>(kernel, Grid::new(1, 1), &[7], 1)?,
            [expected],
            "{kernel}"
        );
    }
    assert_eq!(contents(stream, &module.global::<i32>("tally::total")?)?, [37]);
    Ok(())
}
