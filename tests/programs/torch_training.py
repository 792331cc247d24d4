"""An ordinary training loop with two waits: an unpinned .to() and a .item() in every step.

Arguments: `pinned` and `no-item` remove them. `profile FILE` runs it all under torch.profiler.
`large` gives the GPU more to do than the host. It has no annotations, and prints the loop's time.
"""

import sys
import time

import torch

STEPS, BATCH, WIDTH = 60, 8192 if "large" in sys.argv else 2048, 2048
pinned, reads_loss = "pinned" in sys.argv, "no-item" not in sys.argv


def train(model, optimiser, batches, steps):
    losses = []
    for step in range(steps):
        batch = batches[step % len(batches)].to("cuda", non_blocking=pinned)
        loss = model(batch).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item() if reads_loss else loss.detach())


def prepare():
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = True
    layers = [torch.nn.Linear(256, WIDTH)]
    for _ in range(4):
        layers += [torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)]
    model = torch.nn.Sequential(*layers).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    batches = [torch.randn(BATCH, 256, pin_memory=pinned) for _ in range(4)]
    train(model, optimiser, batches, 3)
    return model, optimiser, batches


def loop_milliseconds(model, optimiser, batches):
    torch.cuda.synchronize()
    start = time.perf_counter()
    train(model, optimiser, batches, STEPS)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


if __name__ == "__main__" and "profile" in sys.argv:
    with torch.profiler.profile(with_stack=True) as profiler:
        print(f"{loop_milliseconds(*prepare()):.3f} ms")
    profiler.export_chrome_trace(sys.argv[-1])
elif __name__ == "__main__":
    print(f"{loop_milliseconds(*prepare()):.3f} ms")
