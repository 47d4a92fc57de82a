//! Runs on the device that `GPU_DEVICE` names, or else on the best one.
//!
//! CPU ranks are threads. GPU ranks are processes, which share the one card by claiming to be different
//! machines, and talk over the loopback interface only. `GPU_TEST_RANKS` is their number.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gpu_collective::{Communicator, Element, Group, Id, Reduction};
use gpu_runtime::{Buffer, Device, Error, ErrorKind, Pod, Result, Stream, bf16, f16};

const LONG: Duration = Duration::from_secs(120);
/// Long enough for ranks that do come.
const SHORT: Duration = Duration::from_secs(8);
const LEN: usize = 10_001;

fn is_host() -> bool {
    Device::open("auto").unwrap().info().is_host
}

fn rank_count() -> usize {
    std::env::var("GPU_TEST_RANKS").map_or(if is_host() { 3 } else { 2 }, |it| it.parse().unwrap())
}

fn short() -> Duration {
    if is_host() { Duration::from_millis(500) } else { SHORT }
}

/// Runs `body` as each of `present` ranks. A process runs the calling test again to get here.
fn on_ranks(present: usize, body: impl Fn(&Device, &Id, usize) + Sync) {
    let device = Device::open("auto").unwrap();
    if device.info().is_host {
        let (id, device, body) = (&Id::new(&device).unwrap(), &device, &body);
        return std::thread::scope(|scope| {
            (0..present).for_each(|rank| drop(scope.spawn(move || body(device, id, rank))))
        });
    }
    let start = |rank: usize| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
        command.env("GPU_TEST_RANK", rank.to_string()).env("NCCL_HOSTID", format!("host-{rank}"));
        command
            .env("NCCL_SOCKET_IFNAME", "lo")
            .env("NCCL_IB_DISABLE", "1")
            .env("NCCL_RAS_ENABLE", "0");
        command.stdin(Stdio::piped()).spawn().unwrap()
    };
    let others = match std::env::var("GPU_TEST_RANK").map(|it| it.parse().unwrap()) {
        Err(_) => vec![start(0)],
        Ok(0) => {
            let (id, mut others) =
                (Id::new(&device).unwrap(), Vec::from_iter((1..present).map(start)));
            others
                .iter_mut()
                .for_each(|it| it.stdin.take().unwrap().write_all(&id.to_bytes()).unwrap());
            body(&device, &id, 0);
            others
        }
        Ok(rank) => {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes).unwrap();
            return body(&device, &Id::from_bytes(&bytes).unwrap(), rank);
        }
    };
    others.into_iter().for_each(|mut it| assert!(it.wait().unwrap().success()));
}

fn joined(timeout: Duration, body: impl Fn(Communicator, Stream) + Sync) {
    on_ranks(rank_count(), |device, id, rank| {
        body(
            Communicator::join(device, id, rank, rank_count(), timeout).unwrap(),
            device.stream().unwrap(),
        )
    });
}

/// What `call` leaves in a new buffer, as another stream sees it.
fn result<T: Pod + Send + Sync>(
    stream: &Stream,
    len: usize,
    call: impl FnOnce(&mut Buffer<T>) -> Result<()>,
) -> Vec<T> {
    let mut output = stream.alloc(len).unwrap();
    call(&mut output).unwrap();
    stream.device().stream().unwrap().download(&output).unwrap().wait().unwrap()
}

fn number(rank: usize, at: usize) -> u8 {
    ((rank * 7 + at * (rank + 1)) % 5) as u8
}

#[test]
fn reductions_are_right_for_each_type() {
    fn check<T: Element + Send + Sync + PartialEq>(
        it: &Communicator,
        stream: &Stream,
        of: fn(u8) -> T,
    ) {
        let (ranks, rank) = (it.ranks(), it.rank());
        let input = stream
            .upload(&Vec::from_iter((0..ranks * LEN).map(|at| of(number(rank, at)))))
            .unwrap();
        for (how, fold) in [
            (Reduction::Sum, u8::wrapping_add as fn(u8, u8) -> u8),
            (Reduction::Product, u8::wrapping_mul),
            (Reduction::Min, u8::min),
            (Reduction::Max, u8::max),
        ] {
            let expected = (0..ranks * LEN)
                .map(|at| of((0..ranks).map(|rank| number(rank, at)).reduce(fold).unwrap()));
            let expected: Vec<_> = expected.collect();
            let all =
                result(stream, ranks * LEN, |output| it.on(stream).all_reduce(how, &input, output));
            let in_place = result(stream, ranks * LEN, |output| {
                stream.copy(&input, &mut *output)?;
                it.on(stream).all_reduce_in_place(how, output)
            });
            let own =
                result(stream, LEN, |output| it.on(stream).reduce_scatter(how, &input, output));
            let is_right =
                all == expected && in_place == expected && own == expected[rank * LEN..][..LEN];
            assert!(is_right, "{how:?} of {}", std::any::type_name::<T>());
        }
    }
    joined(LONG, |it, stream| {
        check(&it, &stream, |it| it as i8);
        check(&it, &stream, u8::from);
        check(&it, &stream, i32::from);
        check(&it, &stream, u32::from);
        check(&it, &stream, i64::from);
        check(&it, &stream, u64::from);
        check(&it, &stream, f16::from);
        check(&it, &stream, bf16::from);
        check(&it, &stream, f32::from);
        check(&it, &stream, f64::from);
    });
}

#[test]
fn data_is_gathered_broadcast_and_passed_round_a_ring() {
    joined(LONG, |it, stream| {
        let (ranks, rank, other) = (it.ranks(), it.rank(), stream.device().stream().unwrap());
        for len in [LEN, 0] {
            let of =
                |rank: usize| Vec::from_iter((0..len).map(|at| [number(rank, at), rank as u8, 9]));
            // The input comes late, and from another stream.
            other.host_function(|| std::thread::sleep(Duration::from_millis(30))).unwrap();
            let input = other.upload(&of(rank)).unwrap();
            let gathered =
                result(&stream, ranks * len, |output| it.on(&stream).all_gather(&input, output));
            assert!(gathered == Vec::from_iter((0..ranks).flat_map(of)));
            let broadcast = result(&stream, len, |output| {
                stream.copy(&input, &mut *output)?;
                it.on(&stream).broadcast(ranks - 1, output)
            });
            assert!(broadcast == of(ranks - 1));
            let passed: Vec<[u8; 3]> = result(&stream, len, |output| {
                let mut group = Group::new();
                group.on(&it, &stream).receive((rank + ranks - 1) % ranks, output)?;
                group.on(&it, &stream).send((rank + 1) % ranks, &input)?;
                group.submit()
            });
            assert!(passed == of((rank + ranks - 1) % ranks));
        }
    });
}

#[test]
fn a_bad_call_is_refused_and_the_communicator_goes_on() {
    joined(LONG, |it, stream| {
        let (x, mut y) = (stream.upload(&[1u32; 7]).unwrap(), stream.alloc::<u32>(5).unwrap());
        let captured = stream.device().capture(|| it.on(&stream).broadcast(0, &mut y)).map(drop);
        for (outcome, kind) in [
            (captured, ErrorKind::NotCapturable),
            (it.on(&stream).all_reduce(Reduction::Sum, &x, &mut y), ErrorKind::LengthMismatch),
            (it.on(&stream).reduce_scatter(Reduction::Sum, &x, &mut y), ErrorKind::LengthMismatch),
            (it.on(&stream).all_gather(&x, &mut y), ErrorKind::LengthMismatch),
            (it.on(&stream).send(it.ranks(), &x), ErrorKind::InvalidArgument),
        ] {
            assert_eq!(outcome.unwrap_err().kind(), kind);
        }
        let sum =
            result(&stream, 7, |output| it.on(&stream).all_reduce(Reduction::Sum, &x, output));
        assert_eq!(sum, [it.ranks() as u32; 7]);
    });
}

#[test]
fn a_rank_that_never_joins_is_a_time_out() {
    on_ranks(1, |device, id, rank| {
        let (start, timeout) = (Instant::now(), short() / 4);
        let error = Communicator::join(device, id, rank, 2, timeout).unwrap_err();
        assert!(error.kind() == ErrorKind::Timeout && start.elapsed() >= timeout, "{error}");
        assert_eq!(device.stream().unwrap().upload(&[1]).unwrap().len(), 1);
    });
}

/// Rank 0's error in an all-reduce that rank 1 leaves by `leaving`. With `is_warm`, they have made one before.
fn error_when(is_warm: bool, leaving: fn(Communicator), check: fn(&Error)) {
    on_ranks(2, |device, id, rank| {
        let (it, stream) =
            (Communicator::join(device, id, rank, 2, short()).unwrap(), device.stream().unwrap());
        let mut x = stream.upload(&[1u32; LEN]).unwrap();
        let mut sum = || {
            it.on(&stream)
                .all_reduce_in_place(Reduction::Sum, &mut x)
                .and_then(|()| stream.download(&x)?.wait())
        };
        if is_warm {
            assert_eq!(sum().unwrap(), [2; LEN]);
        }
        if rank == 1 {
            return leaving(it);
        }
        let error = sum().unwrap_err();
        check(&error);
        assert_eq!(sum().unwrap_err().kind(), error.kind());
    });
}

fn stalls(_: Communicator) {
    std::thread::sleep(short() * 3 / 2);
}

#[test]
fn a_peer_that_never_calls_is_a_time_out() {
    error_when(false, stalls, |error| assert_eq!(error.kind(), ErrorKind::Timeout, "{error}"));
}

#[test]
fn a_peer_that_stops_calling_is_a_time_out_and_no_result_is_read() {
    error_when(true, stalls, |error| assert_eq!(error.kind(), ErrorKind::Timeout, "{error}"));
}

#[test]
fn a_peer_that_dies_is_an_error() {
    let dies = |it: Communicator| {
        if !it.device().info().is_host {
            // The other rank's first all-reduce must have ended. The process then goes with no farewell.
            std::thread::sleep(Duration::from_millis(500));
            let _ = std::os::unix::process::CommandExt::exec(&mut Command::new("true"));
        }
    };
    error_when(true, dies, |error| {
        assert!([ErrorKind::PeerLost, ErrorKind::Timeout].contains(&error.kind()), "{error}")
    });
}

#[test]
fn one_thread_drives_several_cpu_devices_and_calls_that_differ_are_named() {
    let mut config = gpu_cpu::CpuConfig::default();
    config.devices = 2;
    let backend = std::sync::Arc::new(gpu_cpu::CpuBackend::with_config(config));
    let devices = [0, 1].map(|index| Device::from_backend(backend.clone(), index).unwrap());
    let ranks = Communicator::for_devices(&devices, LONG).unwrap();
    let streams = devices.each_ref().map(|it| it.stream().unwrap());
    let [mut x, mut y] = [0, 1].map(|rank| streams[rank].upload(&[rank as f32 + 1.0; 4]).unwrap());

    let mut group = Group::new();
    group.on(&ranks[0], &streams[0]).all_reduce_in_place(Reduction::Sum, &mut x).unwrap();
    group.on(&ranks[1], &streams[1]).all_reduce_in_place(Reduction::Sum, &mut y).unwrap();
    group.submit().unwrap();
    assert_eq!(streams[1].download(&y).unwrap().wait().unwrap(), [3.0; 4]);
    for (stream, buffer) in [(&streams[1], &x), (&streams[0], &y)] {
        assert_eq!(ranks[0].on(stream).send(1, buffer).unwrap_err().kind(), ErrorKind::WrongDevice);
    }

    ranks[0].on(&streams[0]).all_reduce_in_place(Reduction::Sum, &mut x).unwrap();
    let error =
        ranks[1].on(&streams[1]).all_reduce_in_place(Reduction::Sum, y.slice_mut(..3).unwrap());
    let message =
        "rank 1 makes an all-reduce (Sum) of 3 f32, where rank 0 made an all-reduce (Sum) of 4 f32";
    assert_eq!(error.unwrap_err().message(), message);
    let error = streams[0].synchronize().unwrap_err();
    assert!(error.kind() == ErrorKind::PeerLost && error.message().contains(message), "{error}");
}

#[test]
fn on_the_cpu_the_time_out_covers_the_whole_collective_and_costs_only_the_stream() {
    let device = Device::from_backend(std::sync::Arc::new(gpu_cpu::CpuBackend::new()), 0).unwrap();
    let ranks =
        Communicator::for_devices(&vec![device.clone(); 3], Duration::from_millis(900)).unwrap();
    let streams = [0, 600, 1400].map(|delay| {
        let stream = device.stream().unwrap();
        stream.host_function(move || std::thread::sleep(Duration::from_millis(delay))).unwrap();
        stream
    });
    for (rank, stream) in ranks.iter().zip(&streams) {
        let mut x = stream.alloc_filled(1, 1).unwrap();
        rank.on(stream).all_reduce_in_place(Reduction::Sum, &mut x).unwrap();
    }
    let outcomes = streams.each_ref().map(Stream::synchronize);
    assert_eq!(outcomes[0].as_ref().unwrap_err().kind(), ErrorKind::Timeout);
    device.synchronize().unwrap();
}

#[test]
fn cpu_ranks_do_not_join_once_one_has_given_up() {
    let device = Device::open("cpu").unwrap();
    let id = Id::new(&device).unwrap();
    let join =
        |rank, timeout| Communicator::join(&device, &id, rank, 3, timeout).unwrap_err().kind();
    std::thread::scope(|scope| {
        let patient = scope.spawn(|| join(1, LONG));
        assert_eq!(join(0, Duration::from_secs(1)), ErrorKind::Timeout);
        assert_eq!(patient.join().unwrap(), ErrorKind::PeerLost);
    });
}
