//! Launches as a server makes them: they read weights that another stream wrote.
//!
//! Every output is cleared before the work that is checked, so an earlier round's result cannot pass.

use anyhow::Result;
use gpu_runtime::{ArgumentList, Buffer, Grid, Kernel, Stream};

use crate::bench::{Bench, floats};
use crate::driver::{Driver, Lane, RawKernel, cu};
use crate::launch::{LAUNCHES, LEN, check};
use crate::measure::{Contest, Figures, THREADS, time_each, time_together};

/// `vector_add` and its two inputs, on our side.
struct Model {
    add: Kernel,
    weights: [Buffer<f32>; 2],
    /// It stays alive, so that the runtime cannot forget that another stream wrote the weights.
    _loader: Stream,
}

impl Model {
    fn load(bench: &Bench) -> Result<Self> {
        let loader = bench.device.stream()?;
        let weights = [loader.upload(&floats(1, LEN))?, loader.upload(&floats(2, LEN))?];
        loader.synchronize()?;
        Ok(Self { add: bench.module.kernel("vector_add")?, weights, _loader: loader })
    }

    #[inline]
    fn launch(&self, stream: &Stream, sums: &mut Buffer<f32>) -> Result<()> {
        let [a, b] = &self.weights;
        // SAFETY: every buffer in this file has `LEN` elements.
        Ok(unsafe { stream.launch(&self.add, Grid::cover(LEN, 256), (a, b, sums, LEN as u32)) }?)
    }

    #[inline]
    fn launch_by_list(&self, stream: &Stream, sums: &mut Buffer<f32>) -> Result<()> {
        let ([a, b], mut arguments) = (&self.weights, ArgumentList::new());
        arguments.push(a).push(b).push(sums).push(LEN as u32);
        // SAFETY: every buffer in this file has `LEN` elements.
        Ok(unsafe { stream.launch(&self.add, Grid::cover(LEN, 256), arguments) }?)
    }
}

/// The same on the driver's side. The weights are complete, so no launch needs an event.
#[derive(Clone, Copy)]
struct RawModel {
    add: RawKernel,
    weights: [u64; 2],
}

impl RawModel {
    fn load(driver: &Driver) -> Result<Self> {
        let loader = driver.lane.sibling()?;
        let weights = [loader.upload(&floats(1, LEN))?, loader.upload(&floats(2, LEN))?];
        loader.synchronize()?;
        Ok(Self { add: driver.kernels.raw("vector_add")?, weights })
    }

    #[inline]
    fn launch(self, lane: Lane, sums: u64) -> Result<()> {
        lane.launch(self.add, LEN / 256, 256, [self.weights[0], self.weights[1], sums, LEN as u64])
    }
}

/// Telling two sides apart by 1% takes many rounds. With no baseline, a few will do.
fn rounds(bench: &Bench) -> usize {
    if bench.driver.is_some() { 301 } else { 9 }
}

fn clear(lane: Lane, sums: u64) -> Result<()> {
    cu!(cuMemsetD32Async(sums, 0, LEN, lane.stream()));
    lane.synchronize()
}

fn on_one_stream(
    bench: &Bench,
    launch: impl Fn(&Model, &Stream, &mut Buffer<f32>) -> Result<()>,
) -> Result<Figures> {
    let (model, stream) = (Model::load(bench)?, &bench.stream);
    let mut sums = stream.alloc(LEN)?;
    let mut contest = Contest::new(|| {
        stream.fill(&mut sums, 0.0).and_then(|()| stream.synchronize())?;
        let time =
            time_each(LAUNCHES, || launch(&model, stream, &mut sums), || bench.synchronize())?;
        check(stream.download(&sums)?.wait()?).map(|()| time)
    });
    if let Some(driver) = &bench.driver {
        let (model, lane, sums) =
            (RawModel::load(driver)?, driver.lane, driver.lane.alloc(4 * LEN)?);
        contest.against("driver", move || {
            clear(lane, sums)?;
            let time = time_each(LAUNCHES, || model.launch(lane, sums), || lane.synchronize())?;
            check(lane.download(sums, LEN)?).map(|()| time)
        });
    }
    contest.run(rounds(bench))
}

pub fn launch_shared(bench: &Bench) -> Result<Figures> {
    on_one_stream(bench, Model::launch)
}

pub fn launch_list(bench: &Bench) -> Result<Figures> {
    on_one_stream(bench, Model::launch_by_list)
}

/// Each side's threads clear their outputs before the clock starts, which also pays for whatever
/// the driver sets up on a thread's first call.
pub fn launch_8_threads(bench: &Bench) -> Result<Figures> {
    const EACH: usize = LAUNCHES / 2;
    let model = Model::load(bench)?;
    let worker = |_| bench.device.stream().and_then(|stream| Ok((stream.alloc(LEN)?, stream)));
    let mut workers = (0..THREADS).map(worker).collect::<Result<Vec<_>, _>>()?;
    let mut contest = Contest::new(|| {
        let time = time_together(
            &mut workers,
            EACH,
            |(sums, stream)| Ok(stream.fill(sums, 0.0).and_then(|()| stream.synchronize())?),
            |(sums, stream)| model.launch(stream, sums),
            |(_, stream)| Ok(stream.synchronize()?),
        )?;
        workers.iter().try_for_each(|(sums, stream)| check(stream.download(sums)?.wait()?))?;
        Ok(time)
    });
    if let Some(driver) = &bench.driver {
        let model = RawModel::load(driver)?;
        let worker = |_| driver.lane.sibling().and_then(|lane| Ok((lane.alloc(4 * LEN)?, lane)));
        let mut workers = (0..THREADS).map(worker).collect::<Result<Vec<_>>>()?;
        contest.against("driver", move || {
            let time = time_together(
                &mut workers,
                EACH,
                |&mut (sums, lane)| {
                    driver.context.bind_to_thread()?;
                    clear(lane, sums)
                },
                |&mut (sums, lane)| model.launch(lane, sums),
                |(_, lane)| lane.synchronize(),
            )?;
            workers.iter().try_for_each(|&(sums, lane)| check(lane.download(sums, LEN)?))?;
            Ok(time)
        });
    }
    contest.run(rounds(bench))
}

/// Makes a stream, allocates, launches, waits and drops all. After each sample one more request,
/// which is not timed, reads its result back.
pub fn stream_per_request(bench: &Bench) -> Result<Figures> {
    const REQUESTS: usize = 200;
    let model = Model::load(bench)?;
    let request = |is_checked: bool| {
        let stream = bench.device.stream()?;
        let mut sums = if is_checked { stream.alloc_filled(LEN, 0.0) } else { stream.alloc(LEN) }?;
        model.launch(&stream, &mut sums)?;
        stream.synchronize()?;
        if is_checked { check(stream.download(&sums)?.wait()?) } else { Ok(()) }
    };
    let mut contest = Contest::new(|| {
        // Synchronising the device counts the releases that our drops have left for later.
        let time = time_each(REQUESTS, || request(false), || Ok(bench.device.synchronize()?))?;
        request(true).map(|()| time)
    });
    if let Some(driver) = &bench.driver {
        let model = RawModel::load(driver)?;
        let request = move |is_checked: bool| {
            let lane = driver.lane.sibling()?;
            let sums = lane.alloc(4 * LEN)?;
            if is_checked {
                clear(lane, sums)?;
            }
            model.launch(lane, sums)?;
            lane.synchronize()?;
            if is_checked {
                check(lane.download(sums, LEN)?)?;
            }
            lane.free(sums)?;
            lane.destroy()
        };
        contest.against("driver", move || {
            let time =
                time_each(REQUESTS, || request(false), || Ok(driver.context.synchronize()?))?;
            request(true).map(|()| time)
        });
    }
    contest.run(rounds(bench))
}
