apiVersion: v2
name: gpu-operator
description: A small chart with the shape of the GPU Operator's, for tests
version: v26.7.0
