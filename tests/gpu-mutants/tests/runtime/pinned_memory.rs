//! However far a stream falls behind, copies pin a bounded amount of memory.

use std::sync::Arc;
use std::time::Duration;

use gpu_mutants::Plan;
use gpu_runtime::{Buffer, Capability, Stream};

use crate::rig::{DEADLINE, hold, open};

const LIMIT: usize = 4 << 20;
/// Of several size classes, up to the largest that a download takes whole.
const SIZES: [usize; 5] = [LIMIT / 4, LIMIT / 8, LIMIT / 16, LIMIT / 20, LIMIT / 40];

fn stream_that_stages() -> (Arc<Plan>, Stream) {
    let plan = Plan::lacking(&[Capability::HostAddressable]);
    let device = open(&plan);
    let mut limits = device.transfer_limits();
    limits.pinned_bytes = LIMIT;
    device.set_transfer_limits(limits).unwrap();
    (plan, device.stream().unwrap())
}

/// A byte and a size for each of copies that come to ten times the limit.
fn rounds() -> impl Iterator<Item = (u8, usize)> {
    (0..100).zip(SIZES.into_iter().cycle())
}

fn download_filled(
    stream: &Stream,
    buffer: &mut Buffer<u8>,
    (byte, size): (u8, usize),
) -> gpu_runtime::Completion<Vec<u8>> {
    stream.fill(&mut *buffer, byte).unwrap();
    stream.download(buffer.slice(..size).unwrap()).unwrap()
}

#[track_caller]
fn assert_bounded(plan: &Plan) {
    let peak = plan.peak_pinned_bytes();
    assert!((LIMIT / 4..=2 * LIMIT).contains(&peak), "{peak} bytes with a limit of {LIMIT}");
}

#[test]
fn unclaimed_downloads_are_bounded_and_right() {
    let (plan, stream) = stream_that_stages();
    let (mut buffer, held) = (stream.alloc(LIMIT).unwrap(), hold(&stream, DEADLINE));
    let downloads: Vec<_> = rounds().map(|it| download_filled(&stream, &mut buffer, it)).collect();
    assert!(!downloads[0].is_complete().unwrap(), "a download waited for the stream");
    drop(held);
    for (download, (byte, size)) in downloads.into_iter().zip(rounds()) {
        assert!(download.wait().unwrap() == vec![byte; size], "download {byte} is wrong");
    }
    assert_bounded(&plan);
}

#[test]
fn abandoned_downloads_are_bounded_and_give_their_share_back() {
    let (plan, stream) = stream_that_stages();
    let (mut buffer, held) = (stream.alloc(LIMIT).unwrap(), hold(&stream, DEADLINE));
    rounds().for_each(|round| drop(download_filled(&stream, &mut buffer, round)));
    drop(held);
    stream.device().synchronize().unwrap();
    assert_bounded(&plan);

    // Only a download that finds no share left needs a host function.
    plan.refuse(&["Stream::host_function"]);
    for round in rounds().take(20) {
        assert_eq!(download_filled(&stream, &mut buffer, round).wait().unwrap()[0], round.0);
    }
}

#[test]
fn large_unclaimed_downloads_leave_room_for_small_ones() {
    let (plan, stream) = stream_that_stages();
    let mut buffer = stream.alloc(LIMIT).unwrap();
    let _unclaimed = [1, 2].map(|byte| download_filled(&stream, &mut buffer, (byte, LIMIT / 4)));
    plan.refuse(&["Stream::host_function"]);
    assert_eq!(download_filled(&stream, &mut buffer, (3, 4)).wait().unwrap(), [3; 4]);
    assert!(stream.download(buffer.slice(..LIMIT / 4).unwrap()).is_err());
}

#[test]
fn threads_that_download_on_one_stream_get_their_own_data() {
    let (_, stream) = stream_that_stages();
    std::thread::scope(|scope| {
        for byte in 0..3u8 {
            let (stream, expected) = (&stream, vec![byte; LIMIT]);
            scope.spawn(move || {
                let buffer = stream.upload(&expected).unwrap();
                let downloads: Vec<_> = (0..8).map(|_| stream.download(&buffer).unwrap()).collect();
                assert!(downloads.into_iter().all(|it| it.wait().unwrap() == expected));
            });
        }
    });
}

#[test]
fn uploads_of_mixed_sizes_wait_for_their_stream() {
    let (plan, stream) = stream_that_stages();
    let mut buffers: Vec<_> = rounds().map(|(_, size)| stream.alloc(size).unwrap()).collect();
    std::thread::scope(|scope| {
        let _held = hold(&stream, DEADLINE);
        let writer = scope.spawn(|| {
            for (buffer, (byte, size)) in buffers.iter_mut().zip(rounds()) {
                stream.write(&vec![byte; size], buffer).unwrap();
            }
        });
        while plan.peak_pinned_bytes() < LIMIT / 2 && !writer.is_finished() {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(300));
        assert_bounded(&plan);
    });
    for (buffer, (byte, size)) in buffers.iter().zip(rounds()) {
        assert!(stream.download(buffer).unwrap().wait().unwrap() == vec![byte; size]);
    }
}
