//! An all-reduce between two processes, beside NCCL called directly.
//!
//! They share one card by claiming to be different machines, and talk over the loopback interface.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use cudarc::nccl::result as nccl;
use cudarc::nccl::sys::{ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use gpu_collective::{Communicator, Id, Reduction};

use crate::bench::Bench;
use crate::measure::{Contest, Figures, time_each};

const LEN: usize = (4 << 20) / 4;

fn start(bench: &Bench, rank: usize) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--device", &bench.device.to_string(), "--rank", &rank.to_string()]);
    command.env("NCCL_HOSTID", format!("host-{rank}")).env("NCCL_SOCKET_IFNAME", "lo");
    command.env("NCCL_IB_DISABLE", "1").env("NCCL_RAS_ENABLE", "0");
    Ok(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?)
}

pub fn all_reduce(bench: &Bench) -> Result<Figures> {
    let output = start(bench, 0)?.wait_with_output()?;
    ensure!(output.status.success(), "rank 0 failed");
    let text = String::from_utf8_lossy(&output.stdout);
    // NCCL may print before it.
    let [ours, theirs] =
        serde_json::from_str(text.lines().last().context("rank 0 gave no times")?)?;
    Ok(Figures { ours, baselines: [("nccl", theirs)].into() })
}

/// Our time and NCCL's, as one of the ranks. Rank 0 starts the other.
pub fn as_rank(bench: &Bench, rank: usize) -> Result<[f64; 2]> {
    let (mut ids, mut other) = ([[0; 128]; 2], None);
    if rank == 0 {
        ids = [Id::new(&bench.device)?.to_bytes(), Id::new(&bench.device)?.to_bytes()];
        other
            .insert(start(bench, 1)?)
            .stdin
            .take()
            .context("no pipe")?
            .write_all(ids.as_flattened())?;
    } else {
        std::io::stdin().read_exact(ids.as_flattened_mut())?;
    }
    let (stream, lane) =
        (&bench.stream, bench.driver.as_ref().context("the baseline needs CUDA")?.lane);
    let ours = Communicator::join(
        &bench.device,
        &Id::from_bytes(&ids[0])?,
        rank,
        2,
        Duration::from_secs(60),
    )?;
    let (mut theirs, failed) = (std::ptr::null_mut(), |error| anyhow!("NCCL: {error:?}"));
    let id = ncclUniqueId { internal: ids[1].map(|byte| byte as _) };
    // SAFETY: the pointer is to a local.
    unsafe { nccl::comm_init_rank(&mut theirs, 2, id, rank as i32) }.map_err(failed)?;

    let input = vec![rank as f32 + 1.0; LEN];
    let (x, mut y) = (stream.upload(&input)?, stream.alloc::<f32>(LEN)?);
    let (from, to) = (lane.upload(&input)?, lane.alloc(4 * LEN)?);
    let mut contest = Contest::new(|| {
        time_each(
            5,
            || Ok(ours.on(stream).all_reduce(Reduction::Sum, &x, &mut y)?),
            || bench.synchronize(),
        )
    });
    contest.against("nccl", || {
        let (float, sum) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
        // SAFETY: both buffers have `LEN` elements.
        let reduce = || unsafe {
            nccl::all_reduce(from as _, to as _, LEN, float, sum, theirs, lane.stream().cast())
        };
        time_each(5, || reduce().map(drop).map_err(failed), || lane.synchronize())
    });
    let figures = contest.run(41)?;
    ensure!(stream.download(&y)?.wait()? == vec![3.0; LEN], "the sum is wrong");
    ensure!(
        other.map(|it| it.wait_with_output()).transpose()?.is_none_or(|it| it.status.success()),
        "rank 1 failed"
    );
    Ok([figures.ours, figures.baselines["nccl"]])
}
