use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gpu_core::{ErrorKind, Priority, RawHandle};

use crate::rig::{Rig, hold};

#[test]
fn enqueueing_waits_once_the_queue_is_full() {
    let (rig, enqueued) = (Rig::new(|_| {}), AtomicUsize::new(0));
    let latch = hold(&*rig.stream);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..100_000 {
                rig.stream.host_function(Box::new(|| {})).unwrap();
                enqueued.fetch_add(1, SeqCst);
            }
        });
        let deadline = Instant::now() + Duration::from_secs(15);
        while enqueued.load(SeqCst) < 65_535 && Instant::now() < deadline {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(20));
        assert_eq!(enqueued.load(SeqCst), 65_535);
        drop(latch);
    });
    rig.stream.synchronize().unwrap();
}

#[test]
fn a_stream_waiting_on_a_killed_exporter_fails_and_spares_its_device() {
    const NAME: &str = "streams::a_stream_waiting_on_a_killed_exporter_fails_and_spares_its_device";
    let rig = Rig::new(|_| {});
    if std::env::var_os("IS_EXPORTER").is_some() {
        let (event, _latch) = (rig.device.create_ipc_event().unwrap(), hold(&*rig.stream));
        rig.stream.record(&*event).unwrap();
        let bytes: Vec<_> = event.export().unwrap().iter().map(u8::to_string).collect();
        eprintln!("{}", bytes.join(" "));
        return rig.stream.synchronize().unwrap();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([NAME, "--exact", "--nocapture"]).env("IS_EXPORTER", "1");
    let mut exporter = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(exporter.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let handle: Vec<u8> = line.split(' ').map(|byte| byte.parse().unwrap()).collect();
    // SAFETY: the handle is this backend's.
    let import = || unsafe { rig.device.import_event(&handle) };
    let event = import().unwrap();
    assert!(!event.is_complete().unwrap());
    rig.stream.wait(&*event).unwrap();
    exporter.kill().unwrap();
    assert_eq!(rig.stream.synchronize().unwrap_err().kind(), ErrorKind::PeerLost);
    exporter.wait().unwrap();
    assert_eq!(import().err().unwrap().kind(), ErrorKind::PeerLost);
    rig.device.create_stream(Priority::Normal).unwrap().synchronize().unwrap();
}

#[test]
fn the_vendors_names_for_default_streams_are_refused() {
    let device = Rig::new(|_| {}).device;
    for number in [0, 1, 2] {
        let handle = RawHandle::from_ptr(std::ptr::without_provenance::<u8>(number));
        // SAFETY: the backend must refuse it without using it.
        let results = unsafe { [device.borrow_stream(handle), device.adopt_stream(handle)] };
        assert_eq!(results.map(|it| it.err().unwrap().kind()), [ErrorKind::InvalidArgument; 2]);
    }
}
