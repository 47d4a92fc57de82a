//! A producer passes frames to a consumer process through a ring of device buffers. No frame ever
//! touches host memory: only handles and frame numbers cross the socket.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use gpu_runtime::{Buffer, Channel, Device, Grid, IpcEvent};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const SOURCE: &str = "
__global__ void draw(unsigned* frame, unsigned number) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    frame[i] = number * 1000003u + i;
}
__global__ void inspect(const unsigned* frame, unsigned number, unsigned* wrong) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (frame[i] != number * 1000003u + i) atomicAdd(wrong, 1u);
}";
const PIXELS: usize = 640 * 480;
const SLOTS: usize = 3;
const FRAMES: usize = 60;
const PATIENCE: Duration = Duration::from_secs(60);

/// One place in the ring. Each process records one of its events, and waits for the other.
struct Slot {
    frame: Buffer<u32>,
    drawn: IpcEvent,
    inspected: IpcEvent,
}

fn produce(device: &Device, channel: &mut Channel) -> Result {
    let (stream, draw) = (device.stream()?, device.compile(SOURCE)?.kernel("draw")?);
    let (mut ring, mut exports) = (Vec::new(), Vec::new());
    for _ in 0..SLOTS {
        let (frame, drawn) = (device.alloc_exportable(PIXELS)?, device.create_ipc_event()?);
        let export = frame.export()?;
        channel.send(export.handle())?;
        channel.send(&drawn.export()?)?;
        // SAFETY: the consumer is this program, and keeps its events until the last message.
        let inspected = unsafe { device.import_event(&channel.receive()?)? };
        ring.push(Slot { frame, drawn, inspected });
        exports.push(export);
    }
    for number in 0..FRAMES + SLOTS {
        let slot = &mut ring[number % SLOTS];
        if number >= SLOTS {
            // The consumer has enqueued its use of this slot. The device waits for it; we need not.
            channel.receive::<u64>()?;
            stream.wait_ipc(&slot.inspected)?;
        }
        if number < FRAMES {
            // SAFETY: there is a thread for each pixel, and no more.
            unsafe {
                stream.launch(&draw, Grid::cover(PIXELS, 256), (&mut slot.frame, number as u32))?
            };
            stream.record_ipc(&slot.drawn)?;
            channel.send(&(number as u64))?;
        }
    }
    stream.synchronize()?;
    channel.send(&0u64)?;
    let wrong = channel.receive::<u64>()?;
    assert_eq!(wrong, 0, "pixels were wrong");
    println!("{device}: {FRAMES} frames reached the other process intact");
    Ok(())
}

fn consume(device: &Device, channel: &mut Channel) -> Result {
    let (stream, inspect) = (device.stream()?, device.compile(SOURCE)?.kernel("inspect")?);
    let mut ring = Vec::new();
    for _ in 0..SLOTS {
        // SAFETY: the producer is this program, and the events order our use of its memory.
        let (frame, drawn) = unsafe {
            (device.import_memory(&channel.receive()?)?, device.import_event(&channel.receive()?)?)
        };
        let inspected = device.create_ipc_event()?;
        channel.send(&inspected.export()?)?;
        ring.push(Slot { frame, drawn, inspected });
    }
    let mut wrong = stream.alloc_filled(1, 0u32)?;
    for _ in 0..FRAMES {
        let number = channel.receive::<u64>()?;
        let slot = &ring[number as usize % SLOTS];
        stream.wait_ipc(&slot.drawn)?;
        // SAFETY: there is a thread for each pixel, and no more.
        unsafe {
            stream.launch(
                &inspect,
                Grid::cover(PIXELS, 256),
                (&slot.frame, number as u32, &mut wrong),
            )?
        };
        stream.record_ipc(&slot.inspected)?;
        channel.send(&number)?;
    }
    let wrong = stream.download(&wrong)?.wait()?[0];
    channel.receive::<u64>()?;
    Ok(channel.send(&u64::from(wrong))?)
}

fn main() -> Result {
    let device = Device::open("auto")?;
    if std::env::args().nth(1).as_deref() == Some("consume") {
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        return consume(&device, &mut Channel::new(socket, PATIENCE)?);
    }
    let (near, far) = UnixStream::pair()?;
    let mut consumer =
        Command::new(std::env::current_exe()?).arg("consume").stdin(OwnedFd::from(far)).spawn()?;
    let produced = produce(&device, &mut Channel::new(near, PATIENCE)?);
    let status = consumer.wait()?;
    produced.and(if status.success() {
        Ok(())
    } else {
        Err(format!("the consumer ended with {status}").into())
    })
}
