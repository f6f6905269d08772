import torch
from gputopo.torch import load_file, offload, prefetch, save_file, to

device = "cuda" if torch.cuda.is_available() else "cpu"


def build():
    return torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(16)))


model = to(build(), device)  # in place of model.to(device)
loader = torch.utils.data.DataLoader(torch.randn(64, 1024), batch_size=16)
for batch in prefetch(loader, device):  # in place of batch.to(device)
    expected = model(batch)

save_file(model.state_dict(), "model.safetensors")  # in place of safetensors' two
model.load_state_dict(load_file("model.safetensors", device))

offload(model, "32MiB", device)  # inference with room for half of it
assert torch.equal(model(batch), expected)

from gputopo.torch import empty_weights

with empty_weights():
    model = build()
offload(model, "32MiB", device, checkpoint="model.safetensors", host_budget="16MiB")
assert torch.equal(model(batch), expected)

import numpy as np
import gputopo

node = gputopo.topology()  # prints as a table, and draws itself in a notebook
rank = gputopo.bind()  # moves the process near its rank's GPU, which becomes the default device
print(len(node.gpus), rank.cpus, gputopo.limits()["pinned"].available)

host = gputopo.pinned_empty((1000, 1000), np.float32)
host[:] = 1
buffer = gputopo.upload(host)
tensor = torch.from_dlpack(buffer)  # the same memory; likewise for CuPy and JAX
gputopo.write_file("ones", tensor, durable=True)
assert gputopo.download(gputopo.read_file("ones", buffer)).all()

field = gputopo.Region.open("field", (2000, 3000), write=True, tile=(500, 1000))
field[0] = 1  # indexing copies from and to NumPy arrays
for row in range(0, 2000, 500):
    with field.acquire(np.s_[row : row + 500, :1000], "rw") as view:
        torch.from_dlpack(view).add_(1)

saving = field.checkpoint("field.saved")  # the program may go on meanwhile
saving.wait()
field.flush()
assert field[0, 0] == 2
