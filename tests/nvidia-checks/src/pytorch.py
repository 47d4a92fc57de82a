"""The PyTorch side of the event exchange. It speaks in lines on stdin and stdout."""

import sys

import torch

torch.cuda.init()
theirs = torch.cuda.Event.from_ipc_handle(0, bytes.fromhex(input()))
ours = torch.cuda.Event(interprocess=True)
ours.record()
print(ours.ipc_handle().hex(), flush=True)

input()  # Their event is now recorded behind a gate.
torch.cuda.current_stream().wait_event(theirs)
ours.record()
print(theirs.query(), flush=True)

input()  # The gate is open.
theirs.synchronize()
print(theirs.query(), flush=True)
sys.stdin.read()
