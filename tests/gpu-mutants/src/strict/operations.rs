//! What must hold for a launch, a copy and a fill.

use gpu_core::{Capability, DevicePtr, Dim3, Fill, Launch, MemoryKind, Transfer, Transfer2d};

use super::blocks::Span;
use super::{Checked, Ledger, require};
use crate::token::Token;

fn axes(extent: Dim3) -> [u32; 3] {
    [extent.x, extent.y, extent.z]
}

/// Checks what needs no ledger. `launch` names the backend's own kernel, not its wrapper.
pub(super) fn check_launch(kernel: &Token, launch: &Launch<'_>) -> Checked {
    let (&Launch { grid, block, shared_memory, .. }, info) = (launch, &kernel.home.info);
    require!(grid.volume() > 0 && block.volume() > 0, NotZero, "{grid:?} of {block:?}");
    let (device, own) = (info.limits, launch.kernel.limits());
    let fits_on = |axis: usize| {
        let (blocks, threads) = (axes(grid)[axis], axes(block)[axis]);
        blocks <= axes(device.grid)[axis]
            && threads <= axes(device.block)[axis]
            && u64::from(blocks) * u64::from(threads) <= device.threads_per_axis
    };
    let fits = (0..3).all(fits_on)
        && block.volume() <= device.threads_per_block.min(own.threads_per_block).into()
        && shared_memory <= own.dynamic_shared_memory;
    require!(fits, LaunchLimits, "{grid:?} of {block:?}, with {shared_memory} shared bytes");
    if launch.cooperative {
        kernel.check_claims(Capability::CooperativeLaunch)?;
        let each = launch.kernel.resident_blocks(block.volume() as u32, shared_memory).unwrap_or(0);
        let most = u64::from(each) * u64::from(info.multiprocessors);
        require!(grid.volume() <= most, ResidentGrid, "{grid:?} is more than {most} blocks");
    }
    if let Some(parameters) = launch.kernel.parameters() {
        let given: Vec<_> = launch.arguments.iter().map(|it| it.len()).collect();
        let taken: Vec<_> = parameters.iter().map(|it| it.size).collect();
        require!(given == taken, FittingArguments, "their sizes are {given:?}, not {taken:?}");
    }
    Ok(())
}

fn ends(transfer: &Transfer) -> [Span; 2] {
    let &Transfer { source, destination, bytes, source_kind, destination_kind, .. } = transfer;
    [
        Span { start: source, bytes, kind: source_kind, writes: false },
        Span { start: destination, bytes, kind: destination_kind, writes: true },
    ]
}

fn check_apart(transfers: &[Transfer]) -> Checked {
    let mut spans: Vec<_> = transfers.iter().flat_map(ends).collect();
    spans.sort_by_key(|span| span.start);
    // How far the sources so far reach, and how far the destinations do.
    let mut reaches = [0, 0];
    for span in spans {
        let (own, other) = (usize::from(span.writes), usize::from(!span.writes));
        require!(reaches[other] <= span.start.0, NoOverlap, "they meet at {:?}", span.start);
        reaches[own] = reaches[own].max(span.range().end);
    }
    Ok(())
}

impl Ledger {
    pub(crate) fn launch(
        &mut self,
        stream: &Token,
        kernel: &Token,
        launch: &Launch<'_>,
    ) -> Checked {
        stream.check_owns(kernel)?;
        check_launch(kernel, launch)?;
        self.run_kernel(stream, kernel.id, launch.arguments)
    }

    pub(super) fn run_kernel(
        &mut self,
        stream: &Token,
        kernel: u64,
        arguments: &[&[u8]],
    ) -> Checked {
        let now = self.tick(stream)?;
        for word in arguments.iter().flat_map(|argument| argument.as_chunks().0) {
            self.pass_word(stream, u64::from_ne_bytes(*word), now)?;
        }
        self.note_use(kernel, now);
        Ok(())
    }

    pub(crate) fn copy(&mut self, stream: &Token, transfers: &[Transfer]) -> Checked {
        require!(!transfers.is_empty(), NotZero, "there is nothing to copy");
        check_apart(transfers)?;
        let now = self.tick(stream)?;
        transfers.iter().flat_map(ends).try_for_each(|span| self.access(stream, span, now))
    }

    pub(crate) fn copy_2d(&mut self, stream: &Token, transfer: Transfer2d) -> Checked {
        let (pitch, row) =
            (transfer.source_pitch.min(transfer.destination_pitch), transfer.row.bytes);
        require!(pitch >= row, WidePitch, "a pitch of {pitch} for rows of {row}");
        self.copy(stream, &transfer.each_row().collect::<Vec<_>>())
    }

    pub(crate) fn copy_from_peer(
        &mut self,
        stream: &Token,
        peer: &Token,
        transfer: Transfer,
    ) -> Checked {
        self.check_connected(stream, peer)?;
        let (now, [source, destination]) = (self.tick(stream)?, ends(&transfer));
        self.access(peer, source, now)?;
        self.access(stream, destination, now)
    }

    pub(crate) fn fill(&mut self, stream: &Token, fill: Fill) -> Checked {
        let (start, size) = (fill.destination, fill.pattern.size());
        require!(start.0.is_multiple_of(size as u64), AlignedFill, "{size} bytes at {start:?}");
        let (bytes, now) = (fill.count.saturating_mul(size), self.tick(stream)?);
        self.access(stream, Span { start, bytes, kind: fill.kind, writes: true }, now)
    }

    pub(crate) fn write(&mut self, stream: &Token, start: DevicePtr, bytes: usize) -> Checked {
        let limit = stream.home.info.limits.inline_write_bytes;
        require!(bytes <= limit, SmallWrite, "{bytes} bytes are more than {limit}");
        let now = self.tick(stream)?;
        self.access(stream, Span { start, bytes, kind: MemoryKind::Unknown, writes: true }, now)
    }
}
