//! Seeded random programs on several threads and streams, compared with a sequential model.
//!
//! Each buffer carries the values that it would hold if every operation ran at once when enqueued.
//! Threads share streams, hand buffers to each other, and read one buffer together.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use gpu_runtime::{Buffer, Completion, Graph, PinnedBuffer, Stream};
use parking_lot::{Mutex, RwLock};

use super::future::Bell;
use crate::case::{Case, Outcome, assert_same, case, words};
use crate::subject::{Mixer, Subject, contents, mixed};

pub(super) const CASES: &[Case] = &[case!(programs_match_a_sequential_model)];

const THREADS: u64 = 3;
const STREAMS: usize = 4;
const BUFFERS: usize = 6;
const LONGEST: usize = 6000;

struct Modelled {
    buffer: Buffer<u32>,
    model: Vec<u32>,
}

struct World<'a> {
    subject: &'a Subject,
    mixer: Mixer,
    streams: [Mutex<Stream>; STREAMS],
    mailbox: Mutex<Modelled>,
    common: RwLock<Modelled>,
}

struct Program<'a> {
    world: &'a World<'a>,
    random: Rng,
    slots: Vec<Modelled>,
    pinned: PinnedBuffer<u32>,
    /// A graph that mixes the first of the pair into the second, with its salt. They are no slot's.
    graph: Option<(Graph, [Modelled; 2], u32)>,
    downloads: Vec<(Completion<Vec<u32>>, Vec<u32>)>,
    leaks: u32,
}

fn mix_model(output: &mut [u32], input: &[u32], salt: u32) {
    output.iter_mut().zip(input).for_each(|(output, &input)| *output = mixed(*output, input, salt));
}

impl Modelled {
    fn new(stream: &Stream, random: &mut Rng) -> Outcome<Self> {
        let longest = if random.bool() { 70 } else { LONGEST };
        let (len, value) = (random.usize(2..longest), random.u32(..));
        Ok(match random.bool() {
            true => Self { buffer: stream.alloc_filled(len, value)?, model: vec![value; len] },
            false => {
                let model = words(value.into(), len);
                Self { buffer: stream.upload(&model)?, model }
            }
        })
    }

    fn mix_from(&mut self, input: &Self, mixer: &Mixer, stream: &Stream, salt: u32) -> Outcome {
        mix_model(&mut self.model, &input.model, salt);
        Ok(mixer.mix(stream, &input.buffer, &mut self.buffer, salt)?)
    }
}

impl Program<'_> {
    fn stream(&mut self) -> Stream {
        self.world.streams[self.random.usize(..STREAMS)].lock().clone()
    }

    fn step(&mut self) -> Outcome {
        let (stream, other, world) = (self.stream(), self.stream(), self.world);
        let (random, mixer) = (&mut self.random, &world.mixer);
        random.shuffle(&mut self.slots);
        let [a, b, ..] = &mut self.slots[..] else { return Err("too few buffers".into()) };
        let (salt, len) = (random.u32(..), a.model.len().min(b.model.len()));
        let start = random.usize(..len);
        let part = start..random.usize(start..=len);
        match random.u32(..100) {
            0..25 => a.mix_from(b, mixer, &stream, salt)?,
            25..32 => {
                mixer.mix(
                    &stream,
                    b.buffer.slice(..part.len())?,
                    a.buffer.slice_mut(part.clone())?,
                    salt,
                )?;
                mix_model(&mut a.model[part], &b.model, salt);
            }
            32..39 => {
                stream.copy(b.buffer.slice(part.clone())?, a.buffer.slice_mut(part.clone())?)?;
                a.model[part.clone()].copy_from_slice(&b.model[part]);
            }
            39..42 => {
                a.model[part.clone()].fill(salt);
                stream.write(&a.model[part.clone()], a.buffer.slice_mut(part)?)?;
            }
            42..54 => *a = Modelled::new(&stream, random)?,
            54..62 => self.downloads.push((stream.download(&a.buffer)?, a.model.clone())),
            62..65 => {
                let mut pinned = self.pinned.slice_mut(..len)?;
                stream.copy(b.buffer.slice(..len)?, &mut pinned)?;
                other.copy(&pinned, a.buffer.slice_mut(..len)?)?;
                a.model[..len].copy_from_slice(&b.model[..len]);
                if random.u8(..4) == 0 {
                    assert_same(&self.pinned.read()?[..len], &b.model[..len]);
                    self.pinned.write()?.fill(0);
                }
            }
            65..69 => std::mem::swap(a, &mut world.mailbox.lock()),
            69..76 => a.mix_from(&world.common.read(), mixer, &stream, salt)?,
            76..78 => world.common.write().mix_from(a, mixer, &stream, salt)?,
            78..80 if a.model.len() > 3 => {
                let at = random.usize(2..a.model.len() - 1);
                *b = Modelled { buffer: a.buffer.split_off(at)?, model: a.model.split_off(at) };
            }
            80..82 => stream.wait_event(&other.record()?)?,
            82 => stream.synchronize()?,
            83 => drop(stream.host_function(move || {
                std::thread::sleep(Duration::from_micros(u64::from(salt % 300)))
            })?),
            84 if salt % 4 == 0 => {
                *world.streams[random.usize(..STREAMS)].lock() = world.subject.device.stream()?
            }
            85 => {
                let [input, mut output] =
                    [Modelled::new(&stream, random)?, Modelled::new(&other, random)?];
                let (graph, ()) = world.subject.device.capture(|| {
                    let mut temporary = other.alloc(input.buffer.len())?;
                    other.copy(&input.buffer, &mut temporary)?;
                    mixer.mix(&stream, &temporary, &mut output.buffer, salt)
                })?;
                self.graph = Some((graph, [input, output], salt));
            }
            86..92 => {
                if let Some((graph, [input, output], captured)) = &mut self.graph {
                    input.mix_from(b, mixer, &other, salt)?;
                    stream.replay(graph)?;
                    mix_model(&mut output.model, &input.model, *captured);
                    a.mix_from(output, mixer, &other, salt)?;
                }
            }
            92..94 => {
                let _ = Arc::<Bell>::default().poll(pin!(stream.download(&a.buffer)?));
            }
            94 if self.leaks < 20 => {
                self.leaks += 1;
                std::mem::forget(stream.download(&a.buffer)?);
                std::mem::forget(std::mem::replace(a, Modelled::new(&stream, random)?).buffer);
            }
            _ => {}
        }
        self.settle(8)
    }

    /// Checks the oldest downloads until at most `keep` are left.
    fn settle(&mut self, keep: usize) -> Outcome {
        while self.downloads.len() > keep {
            let (download, expected) = self.downloads.remove(0);
            assert_same(
                &if self.random.bool() { download.wait()? } else { pollster::block_on(download)? },
                &expected,
            );
        }
        Ok(())
    }
}

fn run(world: &World<'_>, seed: u64, steps: u64) -> Outcome {
    let (mut random, stream) = (Rng::with_seed(seed), world.subject.device.stream()?);
    let slots =
        (0..BUFFERS).map(|_| Modelled::new(&stream, &mut random)).collect::<Outcome<_>>()?;
    let pinned = world.subject.device.alloc_pinned(LONGEST)?;
    let mut program =
        Program { world, random, slots, pinned, graph: None, downloads: Vec::new(), leaks: 0 };
    (0..steps).try_for_each(|step| {
        program.step().map_err(|error| format!("seed {seed}, step {step}: {error}"))
    })?;
    program.settle(0)?;
    program.slots.iter().try_for_each(|slot| {
        contents(&stream, &slot.buffer).map(|it| assert_same(&it, &slot.model))
    })?;
    Ok(())
}

fn programs_match_a_sequential_model(t: &Subject) -> Outcome {
    let (streams, mut random) = (t.streams::<STREAMS>()?, Rng::with_seed(0));
    let world = World {
        subject: t,
        mixer: t.mixer()?,
        mailbox: Mutex::new(Modelled::new(&streams[0], &mut random)?),
        common: RwLock::new(Modelled::new(&streams[1], &mut random)?),
        streams: streams.map(Mutex::new),
    };
    // A step that draws no operation does nothing, and about one in twelve does.
    let steps = t.scale(3_000, 1_200_000) / THREADS;
    std::thread::scope(|scope| {
        let world = &world;
        let threads: Vec<_> =
            (1..=THREADS).map(|seed| scope.spawn(move || run(world, seed, steps))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a program went wrong"))
    })
}
