//! An IPC event in each direction with a PyTorch process.
//!
//! PyTorch's stream waits for our event and then records its own. So while our stream is held at a
//! latch, both events must be pending in both processes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpu_runtime::{ErrorKind, EventHandle, Stream};

const DEADLINE: Duration = Duration::from_secs(20);

pub fn exchange_events(stream: &Stream) -> Result<()> {
    let device = stream.device();
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("pytorch.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().context("cannot run python3")?;
    let mut input = python.stdin.take().context("no pipe")?;
    let mut output = BufReader::new(python.stdout.take().context("no pipe")?).lines();
    let mut ask = |line: &str| -> Result<String> {
        writeln!(input, "{line}")?;
        Ok(output.next().context("PyTorch has exited")??)
    };

    let ours = device.create_ipc_event()?;
    let hex = ask(&ours
        .export()?
        .vendor_bytes()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<String>())?;
    let bytes = (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16))
        .collect::<Result<Vec<_>, _>>()?;
    // SAFETY: the script keeps its event until its input closes.
    let theirs =
        unsafe { device.import_event(&EventHandle::from_vendor(device, python.id(), &bytes)?)? };

    let (latch, opened) = std::sync::mpsc::channel::<()>();
    stream.host_function(move || opened.recv_timeout(DEADLINE))?;
    stream.record_ipc(&ours)?;
    ensure!(ask("recorded")? == "False", "PyTorch saw our event complete early");
    let early = theirs.completion()?.wait_timeout(Duration::from_millis(100));
    ensure!(
        early.is_err_and(|it| it.kind() == ErrorKind::Timeout),
        "we saw PyTorch's event complete early"
    );
    drop(latch);
    ensure!(ask("opened")? == "True", "PyTorch never saw our event complete");
    theirs.completion()?.wait_timeout(DEADLINE)?;
    drop(theirs);
    device.synchronize()?;
    drop(input);
    ensure!(python.wait()?.success(), "the script failed");
    Ok(())
}
