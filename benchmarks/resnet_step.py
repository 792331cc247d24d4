"""Prints the seconds that one training step of ResNet-18 takes, after warm-up. benchmarks/check.py runs it."""

import sys
import time

import torch
import torchvision

model = torchvision.models.resnet18().cuda()
optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
images, labels = torch.randn(64, 3, 224, 224, device="cuda"), torch.randint(1000, (64,), device="cuda")


def steps(count):
    start = time.perf_counter()
    for _ in range(count):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


steps(2)
print(steps(int(sys.argv[1])))
