//! Seeded traces of allocations.
//!
//! In an inference server's, two workers take steps in turn, each on its own stream. A step's batch drifts between 1 and 8,192
//! tokens, and differs from the last; its activations, up to 256 MiB, live for an operation or two
//! in each of 24 layers. Each step also makes small metadata, scratch of any size that lasts a few
//! steps, and often a request's KV cache that lasts up to 200. Inputs and logits cross from and to a
//! third stream.

use fastrand::Rng;

pub const STREAMS: usize = 3;
const COPIER: usize = 2;
const STEPS: usize = 400;
const LAYERS: usize = 24;

#[derive(Clone, Copy)]
pub enum Step {
    Allocate {
        slot: usize,
        stream: usize,
        bytes: usize,
    },
    /// A stream other than its own writes the slot's number into the buffer.
    Touch {
        slot: usize,
        stream: usize,
    },
    Free {
        slot: usize,
    },
    Synchronize {
        stream: usize,
    },
}

#[derive(Default)]
pub struct Trace {
    pub steps: Vec<Step>,
    pub slots: usize,
    pub allocations: usize,
    vacant: Vec<usize>,
}

impl Trace {
    /// On one stream, 1,024 live buffers of log-uniform sizes from 256 bytes to 64 MiB. Each step
    /// replaces one at random, so no size repeats and lifetimes are geometric.
    pub fn random() -> Self {
        let (mut trace, mut random) = (Self::default(), Rng::with_seed(12));
        let size = |random: &mut Rng| (8.0 + 18.0 * random.f64()).exp2() as usize;
        let mut live: Vec<_> = (0..1024).map(|_| trace.allocate(0, size(&mut random))).collect();
        for _ in 0..50_000 {
            let at = random.usize(..live.len());
            trace.free(live[at]);
            live[at] = trace.allocate(0, size(&mut random));
        }
        live.into_iter().for_each(|slot| trace.free(slot));
        trace
    }

    fn allocate(&mut self, stream: usize, bytes: usize) -> usize {
        let slot = self.vacant.pop().unwrap_or(self.slots);
        self.slots = self.slots.max(slot + 1);
        self.allocations += 1;
        self.steps.push(Step::Allocate { slot, stream, bytes: bytes.clamp(256, 256 << 20) });
        slot
    }

    fn free(&mut self, slot: usize) {
        self.steps.push(Step::Free { slot });
        self.vacant.push(slot);
    }

    /// Allocates an operation's result, and frees its input.
    fn apply(&mut self, stream: usize, input: usize, bytes: usize) -> usize {
        let output = self.allocate(stream, bytes);
        self.free(input);
        output
    }

    /// The trace, at `length` times its usual length.
    pub fn server(length: usize) -> Self {
        let (mut trace, mut random) = (Self::default(), Rng::with_seed(5));
        let mut lasting = Vec::new();
        let between = |random: &mut Rng, low: f64, high: f64| {
            (low + random.f64() * (high - low)).exp2() as usize
        };
        for step in 0..STEPS * length {
            let stream = step % 2;
            let load = 6.5 + 6.0 * (step as f64 / 37.0).sin() * (step as f64 / 301.0).cos();
            let tokens = between(&mut random, load - 1.0, load + 1.0).clamp(1, 8192);
            for _ in 0..4 {
                lasting.push((step, trace.allocate(stream, between(&mut random, 8.0, 16.0))));
            }
            lasting.push((
                step + random.usize(..6),
                trace.allocate(stream, between(&mut random, 8.0, 28.0)),
            ));
            if random.bool() {
                lasting.push((
                    step + random.usize(10..200),
                    trace.allocate(stream, between(&mut random, 20.0, 27.0)),
                ));
            }
            let input = trace.allocate(COPIER, tokens * 4);
            trace.steps.push(Step::Touch { slot: input, stream });
            let mut x = trace.apply(stream, input, tokens << 13);
            for _ in 0..LAYERS {
                for widths in [[8, 24, 8, 8], [8, 32, 16, 8]] {
                    let first = trace.allocate(stream, (tokens * widths[0]) << 10);
                    let last = widths[1..].iter().fold(first, |input, width| {
                        trace.apply(stream, input, (tokens * width) << 10)
                    });
                    x = trace.apply(stream, x, tokens << 13);
                    trace.free(last);
                }
            }
            let logits = trace.apply(stream, x, tokens.min(256) << 17);
            trace.steps.extend([
                Step::Touch { slot: logits, stream: COPIER },
                Step::Synchronize { stream: COPIER },
            ]);
            trace.free(logits);
            lasting
                .extract_if(.., |(until, _)| *until <= step)
                .for_each(|(_, slot)| trace.free(slot));
        }
        lasting.into_iter().for_each(|(_, slot)| trace.free(slot));
        trace.steps.extend((0..STREAMS).map(|stream| Step::Synchronize { stream }));
        trace
    }
}
