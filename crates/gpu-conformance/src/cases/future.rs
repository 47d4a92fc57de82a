//! Futures, and what happens when they are cancelled or forgotten.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use gpu_runtime::Wait;

use crate::case::{Case, Outcome, assert_fails, assert_same, case};
use crate::census::Census;
use crate::latch::{Latch, assert_eventually, assert_stays_pending};
use crate::subject::{Subject, contents};

pub(super) const CASES: &[Case] = &[
    case!(wakes_only_when_the_work_is_done),
    case!(one_stream_does_not_delay_anothers),
    case!(timeout_loses_nothing),
    case!(streams_and_events_share_one_trait),
    case!(forgetting_only_leaks),
    case!(cancelling_is_safe_and_does_not_block),
    case!(ten_thousand_need_one_thread),
];

const LEN: usize = 1 << 20;

/// Counts its wake-ups.
#[derive(Default)]
pub(super) struct Bell(AtomicUsize);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Bell {
    pub(super) fn poll<F: Future>(self: &Arc<Self>, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }

    pub(super) fn rings(&self) -> usize {
        self.0.load(SeqCst)
    }
}

fn wakes_only_when_the_work_is_done(t: &Subject) -> Outcome {
    let (stream, old, new) = (t.device.stream()?, Arc::<Bell>::default(), Arc::<Bell>::default());
    let buffer = stream.alloc_filled(4, 7u32)?;
    let latch = Latch::shut(&stream)?;
    let mut download = pin!(stream.download(&buffer)?);
    assert!(old.poll(download.as_mut()).is_pending() && new.poll(download.as_mut()).is_pending());
    assert_stays_pending(|| Ok(new.rings() > 0));
    latch.open();
    assert_eventually("the latest waker is woken", || Ok(new.rings() == 1));
    assert_eq!(old.rings(), 0);
    assert!(matches!(new.poll(download), Poll::Ready(Ok(values)) if values == [7; 4]));
    Ok(())
}

fn one_stream_does_not_delay_anothers(t: &Subject) -> Outcome {
    let [latched, free] = t.streams()?;
    let (buffer, latch) = (free.alloc_filled(LEN, 1u32)?, Latch::shut(&latched)?);
    let mut stuck = pin!(latched.completion()?);
    assert!(Arc::<Bell>::default().poll(stuck.as_mut()).is_pending());
    for _ in 0..20 {
        assert_eq!(pollster::block_on(free.download(&buffer)?)?[LEN - 1], 1);
    }
    latch.open();
    Ok(pollster::block_on(stuck)?)
}

fn timeout_loses_nothing(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let (buffer, latch) = (stream.upload(&[3u8])?, Latch::shut(&stream)?);
    let mut download = stream.download(&buffer)?;
    assert_fails!(download.wait_timeout(Duration::from_millis(10)), Timeout);
    latch.open();
    assert_eq!(download.wait_timeout(Duration::MAX)?, [3]);
    assert_fails!(download.wait(), InvalidOperation, "taken");
    Ok(())
}

fn streams_and_events_share_one_trait(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let latch = Latch::shut(&stream)?;
    let things: [Box<dyn Wait>; 2] = [Box::new(stream.record()?), Box::new(stream)];
    let mut waits = things.each_ref().map(|thing| thing.wait_async());
    assert!(waits.iter_mut().all(|wait| Arc::<Bell>::default().poll(Pin::new(wait)).is_pending()));
    latch.open();
    Ok(waits.into_iter().try_for_each(pollster::block_on)?)
}

/// Abandons, through `abandon`, a pending download and a pending access to pinned memory, and then
/// drops and reuses all that they used.
fn check_abandoning(t: &Subject, abandon: fn(Pin<Box<dyn Future<Output = ()> + '_>>)) -> Outcome {
    let (stream, bell) = (t.device.stream()?, Arc::<Bell>::default());
    let (buffer, mut pinned, mut copy) =
        (stream.alloc_filled(LEN, 1u32)?, t.device.alloc_pinned(LEN)?, stream.alloc(LEN)?);
    let latch = Latch::shut(&stream)?;
    stream.copy(&buffer, &mut pinned)?;
    stream.copy(&pinned, &mut copy)?;
    let download = stream.download(&buffer)?;
    let futures: [Pin<Box<dyn Future<Output = ()>>>; 2] = [
        Box::pin(async { drop(download.await) }),
        Box::pin(async { drop(pinned.write_async().await) }),
    ];
    for mut future in futures {
        assert!(bell.poll(Pin::new(&mut future)).is_pending());
        abandon(future);
    }
    drop((buffer, pinned));
    let mut successors = [t.device.alloc_pinned::<u32>(LEN)?, t.device.alloc_pinned(LEN)?];
    successors.iter_mut().try_for_each(|it| it.write().map(|elements| elements.fill(2)))?;
    latch.open();
    assert_same(&contents(&stream, &copy)?, &vec![1; LEN]);
    for successor in &successors {
        assert_same(successor.read()?, &vec![2; LEN]);
    }
    Ok(())
}

fn forgetting_only_leaks(t: &Subject) -> Outcome {
    check_abandoning(t, |future| std::mem::forget(future))
}

fn cancelling_is_safe_and_does_not_block(t: &Subject) -> Outcome {
    check_abandoning(t, |future| drop(future))
}

fn ten_thousand_need_one_thread(t: &Subject) -> Outcome {
    let (streams, bell) = (t.streams::<2>()?, Arc::<Bell>::default());
    let latch = Latch::shut(&streams[0])?;
    streams[1].wait_event(&streams[0].record()?)?;
    // A driver's queue would not hold that many events behind a latch, so they share a hundred.
    let events = (0..100).map(|at| streams[at % 2].record()).collect::<Result<Vec<_>, _>>()?;
    let before = Census::take()?;
    let mut futures = events
        .iter()
        .cycle()
        .take(10_000)
        .map(|it| it.completion())
        .collect::<Result<Vec<_>, _>>()?;
    assert!(futures.iter_mut().all(|future| bell.poll(Pin::new(future)).is_pending()));
    assert!(Census::take()?.threads <= before.threads + streams.len());
    latch.open();
    assert_eventually("every future is woken", || Ok(bell.rings() == futures.len()));
    Ok(())
}
