import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import wavefeed as wf

EXAMPLE = Path(__file__).parents[2] / "examples/train_torchrun.py"

pytestmark = pytest.mark.slow


def batches_by_rank(processes, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [f"--nproc-per-node={processes}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launcher, EXAMPLE, "--batch-seconds=1.5", *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=300,
    )
    return [re.findall(rf"^rank {rank}: loss \S+ on (.*)", done.stdout, re.MULTILINE) for rank in range(processes)]


def test_two_ranks_share_an_epoch_out_and_one_or_three_finish_it(clips, tmp_path):
    stream = [" ".join(batch["ids"]) for batch in wf.Loader(wf.Speech(clips, text=None), batch_seconds=1.5)]
    clips.pack(tmp_path / "pack")
    assert batches_by_rank(2, tmp_path / "pack", tmp_path / "2.pt", "--stop-after=2") == [stream[0:4:2], stream[1:4:2]]
    rest = stream[4:]
    assert len(rest) % 3, "The last step should need fillers"
    for processes in (1, 3):
        checkpoint = shutil.copy(tmp_path / "2.pt", tmp_path / f"{processes}.pt")
        filled = rest + ["a filler"] * (-len(rest) % processes)
        assert batches_by_rank(processes, tmp_path / "pack", checkpoint) == [
            filled[rank::processes] for rank in range(processes)
        ]
