"""Runs one training step of ResNet-18 on 64 images for each line of input, and prints its milliseconds."""

import sys
import time

import torch
import torchvision

model = torchvision.models.resnet18().cuda()
optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
images, labels = torch.randn(64, 3, 224, 224, device="cuda"), torch.randint(1000, (64,), device="cuda")
for _ in sys.stdin:
    start = time.perf_counter()
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimiser.step()
    torch.cuda.synchronize()
    print(f"{(time.perf_counter() - start) * 1e3:.3f} ms", flush=True)
