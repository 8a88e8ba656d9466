apiVersion: v2
name: gpu-operator
description: The test bed's stand-in for NVIDIA's chart. It takes the same values, and installs nothing that runs.
version: v26.7.0
appVersion: v26.7.0
