"""A training loop that uploads the next batch on a side stream. An argument names a call to leave out."""

import sys

import torch

model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)).cuda()
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
batches = [torch.randn(512, 256).pin_memory() for _ in range(8)]
side = torch.cuda.Stream()


def upload(batch):
    with torch.cuda.stream(side):
        return batch.to("cuda", non_blocking=True)  # the upload


upcoming = upload(batches[0])
for following in batches[1:]:
    if "wait_stream" not in sys.argv:
        torch.cuda.current_stream().wait_stream(side)
    batch = upcoming
    if "record_stream" not in sys.argv:
        batch.record_stream(torch.cuda.current_stream())
    upcoming = upload(following)
    loss = model((batch - 1).tanh()).square().mean()  # the use
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(loss.item())
