//! Streams that another library owns.

use gpu_core::RawHandle;

use crate::other_library::TheirStream;
use crate::*;

fn borrow(device: &dyn Device, theirs: &TheirStream) -> Box<dyn Stream> {
    // SAFETY: every test drops the result first.
    unsafe { device.borrow_stream(theirs.handle()) }.unwrap()
}

fn handle(number: usize) -> RawHandle {
    RawHandle::from_ptr(std::ptr::without_provenance::<u8>(number))
}

#[test]
fn dropping_the_stream_its_device_and_its_events_waits_for_nothing() {
    let (device, theirs) = (open(0).0, TheirStream::new());
    let (ours, observer) = (borrow(&*device, &theirs), open(0).0);
    let (dropped, kept) =
        (device.create_event(EventKind::Ordering), observer.create_event(EventKind::Ordering));
    let (dropped, kept, key) = (dropped.unwrap(), kept.unwrap(), latch(&*ours));
    ours.record(&*dropped).and(ours.record(&*kept)).unwrap();
    drop((device, ours, dropped));
    assert!(!kept.is_complete().unwrap());
    drop(key);
    kept.synchronize().unwrap();
}

#[test]
fn events_stay_usable_after_the_owner_has_destroyed_the_stream() {
    let ((device, other), theirs) = (open(0), TheirStream::new());
    let ours = borrow(&*device, &theirs);
    let [start, end] = [(); 2].map(|()| device.create_event(EventKind::Timing).unwrap());
    ours.record(&*start).unwrap();
    let key = latch(&*ours);
    ours.record(&*end).unwrap();
    drop(ours);
    drop((key, theirs));
    // This takes the place of HIP's freed stream, and makes it read as one that is capturing.
    let fill = |bytes: usize| vec![1_u32; bytes / 4];
    let heap: Vec<_> = (16..4096).step_by(16).flat_map(|bytes| [bytes; 8].map(fill)).collect();
    assert!(end.is_complete().unwrap());
    other.wait(&*end).and(other.synchronize()).unwrap();
    assert!(end.elapsed_since(&*start).unwrap() > Duration::ZERO);
    drop((start, end));
    assert!(heap.iter().flatten().all(|&word| word == 1));
}

#[test]
fn a_pending_event_can_be_queried_and_awaited_while_the_owner_captures() {
    let ((device, other), theirs) = (open(0), TheirStream::new());
    let (ours, event) =
        (borrow(&*device, &theirs), device.create_event(EventKind::Ordering).unwrap());
    let key = latch(&*ours);
    ours.record(&*event).unwrap();
    assert!(!ours.is_capturing().unwrap());
    assert!(theirs.capture(|| {
        assert!(ours.is_capturing().unwrap() && !other.is_capturing().unwrap());
        assert_eq!(ours.record(&*event).unwrap_err().kind(), ErrorKind::NotCapturable);
        assert!(!event.is_complete().unwrap());
        drop(key);
        other.wait(&*event).and(other.synchronize()).unwrap();
        assert!(event.is_complete().unwrap());
    }));
}

#[test]
fn an_abandoned_recording_does_not_complete_a_later_one() {
    let (device, streams) = (open(0).0, [(); 2].map(|()| TheirStream::new()));
    let [first, second] = streams.each_ref().map(|theirs| borrow(&*device, theirs));
    let [abandoned, later, done] =
        [(); 3].map(|()| device.create_event(EventKind::Ordering).unwrap());
    let first_key = latch(&*first);
    first.record(&*abandoned).and(first.record(&*done)).unwrap();
    drop(abandoned);
    // HIP runs one host function at a time, so this one must start after the first.
    second.wait(&*done).unwrap();
    let _second_key = latch(&*second);
    second.record(&*later).unwrap();
    drop(first_key);
    done.synchronize().unwrap();
    assert!(!later.is_complete().unwrap());
}

#[test]
fn the_null_stream_works_by_both_names_on_every_device() {
    for (index, number) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let device = open(index).0;
        // SAFETY: the null stream is always there.
        let stream = unsafe { device.borrow_stream(handle(number)) }.unwrap();
        let event = device.create_event(EventKind::Ordering).unwrap();
        stream.record(&*event).and(event.synchronize()).unwrap();
        assert_eq!(stream.raw(), handle(number));
    }
}

#[test]
fn the_per_thread_stream_is_refused() {
    let device = open(0).0;
    // SAFETY: it is a stream of every device.
    let results = unsafe { [device.borrow_stream(handle(2)), device.adopt_stream(handle(2))] };
    assert_eq!(results.map(|it| it.err().unwrap().kind()), [ErrorKind::InvalidArgument; 2]);
}
