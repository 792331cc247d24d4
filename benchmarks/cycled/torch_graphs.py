"""Runs a network eagerly and as a CUDA graph, and checks each result, until the input ends."""

import select
import sys

import torch

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8)).cuda()
batch = torch.randn(32, 64, device="cuda")


def gradient():
    return torch.autograd.grad(network(batch).square().mean(), network[0].weight)[0]


with torch.cuda.stream(torch.cuda.Stream()):
    gradient()
torch.cuda.synchronize()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    replayed = gradient()
while not select.select([sys.stdin], [], [], 0)[0]:
    batch.normal_()
    graph.replay()
    assert torch.allclose(replayed, gradient(), atol=1e-6)
